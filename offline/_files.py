"""Write files that quote users' messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from ._errors import FileFormatError


@contextmanager
def private_file(path: Path) -> Iterator[IO[str]]:
    """Open a file for writing that only its owner can read. It appears at `path` whole, or not at all."""
    if path.exists() and not path.is_file():
        raise FileFormatError(f"{path} is not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent, delete=False, encoding="utf-8", errors="backslashreplace") as file:
        draft = Path(file.name)
        try:
            yield file
            file.close()
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_private(path: Path, text: str) -> None:
    with private_file(path) as file:
        file.write(text)
