"""The `pairctx` command."""

import logging

import typer

from . import adapt, log, policy, replay, report, simulate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("simulate")(simulate.command)
app.command("replay")(replay.command)
app.command("adapt")(adapt.command)
app.command("report")(report.command)
app.add_typer(log.app, name="log")
app.add_typer(policy.app, name="policy")


@app.callback()
def main() -> None:
    """Context compaction for LangGraph agents."""
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
