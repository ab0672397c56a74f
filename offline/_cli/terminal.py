"""Print for people. Text from a transcript is shown as text, never as markup or terminal control codes."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn
from rich.table import Table

from pairctx.middleware._content import full_text
from pairctx.middleware._entries import as_message

from .._episodes import Score

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def console(*, stderr: bool = False) -> Console:
    width = None if sys.stdout.isatty() else 10_000  # a pipe has no edge to wrap at
    return Console(markup=False, emoji=False, highlight=False, stderr=stderr, width=width)


def printable(value: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value).replace("\r\n", "\n"))


def say(text: object = "", style: str | None = None, *, stderr: bool = False) -> None:
    console(stderr=stderr).print(printable(text), style=style, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_json_array(items: Iterable[Any]) -> None:
    """One item a line, as they come."""
    opening = "["
    for item in items:
        print(opening, json.dumps(item), sep="\n", end="")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for at, heading in enumerate(headings):
        numeric = any(isinstance(row[at], int | float) for row in rows)
        table.add_column(printable(heading), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)


def print_view(title: str, messages: Iterable[Any]) -> None:
    say(f"\n=== {title} ===", "bold")
    for message in map(as_message, messages):
        say(f"\n{message.type}:", "bold cyan")
        say(full_text(message))


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return "" if value is None else printable(value)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int, int], None]]:
    """On standard error, which also takes whatever a user's suite prints, so that --json stays JSON."""
    columns = (
        TextColumn("{task.description:9}"),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[spent]:,} tokens"),
    )
    tasks: dict[str, TaskID] = {}
    with redirect_stdout(sys.stderr), Progress(*columns, console=Console(stderr=True)) as bar:

        def show(phase: str, done: int, total: int, spent: int) -> None:
            if phase not in tasks:
                tasks[phase] = bar.add_task(phase, spent=spent)
            bar.update(tasks[phase], completed=done, total=total, spent=spent)

        yield show


def print_scores(scores: Sequence[Score]) -> None:
    k, rows = scores[0].runs, []
    for score in scores:
        gap = score.against_first.get("pass_hat")
        against = gap and f"{gap.mean:+.2f} [{gap.interval[0]:+.2f}, {gap.interval[1]:+.2f}], p = {gap.p:.3f}"
        accuracy = f"{score.accuracy:.2f} ± {score.accuracy_sd:.2f}"
        sizes = round(score.peak_input), round(score.total_tokens)
        noise = f"{against}, within noise" if gap and gap.is_noise else against
        rows.append([score.name, accuracy, score.pass_hat[-1], score.pass_at[-1], score.steps, *sizes, noise])
    print_table(
        [
            "Policy",
            "Accuracy",
            f"Pass^{k}",
            f"Pass@{k}",
            "Steps",
            "Peak input",
            "Tokens",
            f"Pass^{k} against the first",
        ],
        rows,
    )
