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

from pairctx.middleware._messages import as_message, full_text

from .._episodes import Score

# Control codes other than tab and newline, marks that change the direction of text, and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPE_WIDTH = 10_000  # a pipe has no edge to wrap at


def console(*, stderr: bool = False) -> Console:
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    return Console(markup=False, emoji=False, highlight=False, stderr=stderr, width=width)


def printable(value: object) -> str:
    """Return the value as text, with each character that a terminal would act on written as its escape."""
    text = str(value).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: ascii(match[0]).strip("'"), text)


def say(text: object = "", style: str | None = None, *, stderr: bool = False) -> None:
    console(stderr=stderr).print(printable(text), style=style, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_json_array(items: Iterable[Any]) -> None:
    """Print a JSON array with one item to a line, as the items come."""
    is_empty = True
    for item in items:
        separator = "[" if is_empty else ","
        print(f"{separator}\n{json.dumps(item)}", end="")
        is_empty = False
    print("[]" if is_empty else "\n]")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], *, left_columns: int | None = None) -> None:
    """Numbers are set to the right. So is every column after the first `left_columns`, if that is given."""
    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for column, heading in enumerate(headings):
        numeric = any(isinstance(row[column], int | float) for row in rows)
        if left_columns is not None:
            numeric = column >= left_columns
        table.add_column(printable(heading), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)


def print_view(title: str, messages: Iterable[Any]) -> None:
    say(f"\n=== {title} ===", style="bold")
    for message in map(as_message, messages):
        say(f"\n{message.type}:", style="bold cyan")
        say(full_text(message))


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:z,.2f}"
    return printable(value)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int, int], None]]:
    """Show a bar for each phase on standard error.

    Whatever a user's suite prints meanwhile goes there too, so that the output of --json stays JSON.
    """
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
    runs = scores[0].runs
    headings = [
        "Policy",
        "Accuracy",
        f"Pass^{runs}",
        f"Pass@{runs}",
        "Steps",
        "Peak input",
        "Tokens",
        f"Pass^{runs} against the first",
    ]
    print_table(headings, map(_score_row, scores))


def _score_row(score: Score) -> list[Any]:
    return [
        score.name,
        f"{score.accuracy:.2f} ± {score.accuracy_sd:.2f}",
        score.pass_hat[-1],
        score.pass_at[-1],
        score.steps,
        round(score.peak_input),
        round(score.total_tokens),
        _against_first(score),
    ]


def _against_first(score: Score) -> str | None:
    gap = score.against_first.get("pass_hat")
    if gap is None:
        return None
    low, high = gap.interval
    text = f"{gap.mean:+.2f} [{low:+.2f}, {high:+.2f}], p = {gap.p:.3f}"
    return f"{text}, within noise" if gap.is_noise else text
