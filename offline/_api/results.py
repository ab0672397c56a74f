"""Write an adaptation's results to its folder, without losing any that are there."""

import json
import logging
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from pairctx.middleware import Policy
from pairctx.triggers._log import log as emit

from .._adapt import Adaptation
from .._files import write_private
from .._report import report

_UNPROVEN = ("unproven.toml", "unproven.prompt.md")
_DEPLOYABLE = ("policy.toml", "prompt.md", *_UNPROVEN)
_RESULTS = (*_DEPLOYABLE, "risk*.json", "ranking-*.json", "evidence.json", "adaptation.json", "report.html")


def write_results(out: Path, result: Adaptation, start: Policy, winner: Policy) -> None:
    """A finished run may end otherwise when it is resumed: by another rule of acceptance, or in a later release."""
    if _would_replace_a_policy(out, result, start, winner):
        notice = f"This folder held other results, which are kept in {_set_aside(out).name}."
        emit(logging.WARNING, "pairctx.adapt.results_replaced", advice=notice)
        result.verdict += f" {notice}"

    evidence = {"format": 1, **result.model_dump(include={"rules", "evidence"})}
    if result.unproven:
        evidence["unproven_rules"] = [rule.model_dump() for rule in result.selection[result.winner].rules]
    write_private(out / "evidence.json", json.dumps(evidence, indent=2))
    write_private(out / "adaptation.json", json.dumps(result.model_dump(), indent=2))
    report(out, out / "report.html")
    _write_policies(out, result, start, winner)


def _write_policies(folder: Path, result: Adaptation, start: Policy, winner: Policy) -> None:
    if result.unproven:
        replace(winner, name=f"{winner.name}-unproven").save(folder / "unproven.toml")
    else:
        for name in _UNPROVEN:
            (folder / name).unlink(missing_ok=True)
    (folder / "prompt.md").write_text(result.prompt, "utf-8")
    deployable = winner if result.changed else start
    deployable.save(folder / "policy.toml")


def _would_replace_a_policy(out: Path, result: Adaptation, start: Policy, winner: Policy) -> bool:
    with TemporaryDirectory() as scratch:
        _write_policies(Path(scratch), result, start, winner)
        new = _policies_in(Path(scratch))
    return any(content != new.get(name) for name, content in _policies_in(out).items())


def _policies_in(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _DEPLOYABLE if (folder / name).exists()}


def _set_aside(out: Path) -> Path:
    """Copy the results to a new folder inside `out`, and return that."""
    folders = (out / f"earlier-{number}" for number in count(1))
    earlier = next(folder for folder in folders if not folder.exists())
    earlier.mkdir()
    for pattern in _RESULTS:
        for file in out.glob(pattern):
            shutil.copy2(file, earlier)
    return earlier
