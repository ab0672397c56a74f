"""A run's folder: its log, and the settings that a resumed run must repeat."""

import json
from pathlib import Path
from typing import Any

from .._errors import FileFormatError
from .._files import write_private
from .._log import BoundaryLog


def open_run(out: Path, settings: dict[str, Any]) -> BoundaryLog:
    file, settings = out / "settings.json", json.loads(json.dumps({"format": 1, **settings}))
    if file.exists():
        stored = read_json(file)
        if changed := [key for key in settings | stored if settings.get(key) != stored.get(key)]:
            raise ValueError(
                f"{out} holds a run with other settings ({', '.join(changed)}): "
                "repeat them to resume it, or choose another folder"
            )
    elif taken := [name for name in ("log.db", "policy.toml", "prompt.md", "report.html") if (out / name).exists()]:
        raise ValueError(
            f"{out / taken[0]} is not from an earlier run, and would be overwritten: choose another folder"
        )
    else:
        out.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_private(file, json.dumps(settings, indent=2))
    return BoundaryLog(out / "log.db")


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise FileFormatError(f"{path}: not JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != 1:
        found = data.get("format") if isinstance(data, dict) else None
        raise FileFormatError(f"{path} has format {found}; this release reads format 1")
    return data
