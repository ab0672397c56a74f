"""A policy's settings as a TOML file."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from pairctx.triggers import RiskModel
from pairctx.triggers._limits import (
    DEEPEST,
    MOST_NAMED_FILES,
    MOST_POLICY_BYTES,
    MOST_RANKING_BYTES,
    LimitError,
    is_deeper,
    parsing,
    read_limited,
    too_deep,
)

from .._compressors import Compressor, Extract, Prompt, Summarize
from .._errors import SettingsError
from .._literals import Ranking
from .kinds import KINDS, table_of
from .tables import Context, PolicyTable

_FORMAT = 1
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{DEEPEST}}}""")


class PolicyReader:
    """`model` is a chat model or a compressor, as `Compactor` takes."""

    def __init__(self, model: Any) -> None:
        self._given: Compressor | None = model if isinstance(model, Compressor | None) else Summarize(model)
        self.sources: dict[Path, object] = {}
        """Each file that was looked for, as it then stood."""
        self._files_named = 0

    def settings(self, path: Path, *, as_canary: bool) -> dict[str, Any]:
        """The file's arguments for a `Policy`. Those of its canary name that policy by its path."""
        self.sources[path] = fingerprint(path)
        data = _data_in(path)
        for key, value in data.items():  # first, since another format may have other keys
            if key.lower() == "format" and value != _FORMAT:
                raise SettingsError(f"the policy has format {value!r}; this release reads format {_FORMAT}")
        settings = PolicyTable.read(data, Context(self._given, partial(self._locate, path)))
        if as_canary and "canary" in settings:
            raise SettingsError("a canary's policy cannot have a canary of its own")
        settings.pop("format", None)
        tool_kinds = settings.pop("tools", {})
        return {"name": path.stem, "compressor": self._given or Extract(), "tool_kinds": tool_kinds, **settings}

    def _locate(self, policy: Path, name: str) -> Path:
        """Look beside the file that a symlink points to, so that a swap changes both at once, then beside the link."""
        self._files_named += 1
        if self._files_named > MOST_NAMED_FILES:
            raise LimitError(f"the policy names more than the limit of {MOST_NAMED_FILES} files")
        places = [policy.resolve().parent / name, policy.parent / name]
        self.sources |= {place: fingerprint(place) for place in places}
        return next(filter(Path.exists, places), places[-1])


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a policy file into a `SettingsError` that says which file it is."""
    try:
        yield
    except OSError as error:
        raise SettingsError(f"cannot read the policy file {path}: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"{path}: the policy is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None
    except ValueError as error:
        raise SettingsError(f"{path}: {error}") from None


def _data_in(path: Path) -> dict[str, Any]:
    text = read_limited(path, MOST_POLICY_BYTES).decode("utf-8-sig")
    if not _DEEP_KEY.search(text):  # tomllib's memory grows with the square of a dotted key's length
        with parsing(DEEPEST, "the policy"):
            data = tomllib.loads(text)
        if not is_deeper(data):
            return data
    raise too_deep(DEEPEST, "the policy")


def fingerprint(path: Path) -> object:
    """It goes by content, since a modification time can stay the same across an edit or a swapped symlink."""
    try:
        return path.resolve(), read_limited(path, MOST_RANKING_BYTES)  # the largest that a policy can name
    except (OSError, RuntimeError, ValueError):
        return None


def write(path: Path, settings: dict[str, Any]) -> None:
    """The policy file is written last, so that a service that follows it finds the others there."""

    def plain(value: Any) -> Any:
        if isinstance(value, Prompt | RiskModel | Ranking):
            file = beside(path, "prompt.md") if isinstance(value, Prompt) else path.with_name(_file_name(value))
            file.write_text(str(value), "utf-8")
            return file.name
        if isinstance(value, tuple):
            return list(map(plain, value))
        if type(value) in KINDS:
            return plain(table_of(value))
        if isinstance(value, Mapping):
            return {name: plain(setting) for name, setting in value.items()}
        if not isinstance(value, str | int | float):
            raise SettingsError(f"{value!r} is code of your own, which a policy file cannot hold")
        return value

    path.write_text(tomli_w.dumps({"format": _FORMAT, **plain(settings)}), "utf-8")


def beside(policy: Path, name: str) -> Path:
    """Where a file goes that belongs to this policy alone. Several policies may share a folder."""
    return policy.with_name(name if policy.stem == "policy" else f"{policy.stem}.{name}")


def _file_name(value: RiskModel | Ranking) -> str:
    return f"{'risk' if isinstance(value, RiskModel) else 'ranking'}-{value.hash}.json"
