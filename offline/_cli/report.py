"""pairctx report"""

from pathlib import Path
from typing import Annotated

import typer

from .._report import report
from . import options
from .terminal import print_json, say


@options.plain_errors()
def command(
    source: Annotated[str | None, typer.Argument(help="A run's folder, or a log. Default: --log.")] = None,
    log: options.Log = options.DEFAULT_LOG,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    as_json: options.AsJson = False,
    thread: Annotated[str | None, typer.Option(help="Report on this thread alone.")] = None,
) -> None:
    """Write one self-contained HTML file for a log or a run."""
    report(source or log, out, thread=thread)
    if as_json:
        print_json({"report": str(out)})
    else:
        say(f"Wrote {out}.")
