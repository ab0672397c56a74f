"""Print for people. Text from a transcript is shown as text, never as markup or terminal control codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from pairctx.middleware._content import full_text
from pairctx.middleware._entries import as_message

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
