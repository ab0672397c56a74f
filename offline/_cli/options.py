"""What the commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from pairctx.middleware._actions import ErrorPattern as Matching
from pairctx.middleware._actions import ErrorRule, is_error

from .._errors import Stopped
from .terminal import say

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Log = Annotated[str, typer.Option("--log", help="A SQLite file or a postgresql:// URL.", envvar="PAIRCTX_LOG")]
Model = Annotated[str | None, typer.Option(help="provider:model to summarise with.")]

SuiteSpec = Annotated[str | None, typer.Option("--suite", help="module:name or file.py:name of a suite.")]
AgentModel = Annotated[
    str | None, typer.Option(help="provider:model of the agent: for tape replay, or for a suite to take.")
]
ErrorPattern = Annotated[str | None, typer.Option(help="A result that matches this is an error. Default: ^Error")]
MaxTokens = Annotated[int | None, typer.Option(help="Stop before spending more than this.")]
Concurrency = Annotated[int, typer.Option(help="Episodes and continuations that run at once.")]
Timeout = Annotated[float, typer.Option(help="Seconds that one episode or continuation may take.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")]
Seed = Annotated[int, typer.Option(help="Breaks ties, and picks what is held out.")]
Runs = Annotated[int, typer.Option(help="Runs of each test task.")]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@contextmanager
def plain_errors() -> Iterator[None]:
    """Bad input ends in one line that names the cause, not in a traceback."""
    try:
        yield
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        say("interrupted; run the same command again to resume", stderr=True)
        raise typer.Exit(130) from None
    except (ValueError, OSError, Stopped) as error:
        say(f"error: {error}", stderr=True)
        raise typer.Exit(1) from None


def moment(text: str) -> datetime:
    """An ISO date or time, or an age such as 30d."""
    if age := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
        return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(f"{text!r} is neither an age, such as 30d or 12h, nor a date, such as 2024-04-09") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def error_rule(pattern: str | None) -> ErrorRule:
    return is_error if pattern is None else Matching(pattern)
