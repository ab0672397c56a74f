"""The `pairctx` command."""

import logging

import typer

from . import adapt, compare, log, policy, replay, report, simulate, train

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("simulate")(simulate.command)
app.command("replay")(replay.command)
app.command("adapt")(adapt.command)
app.command("train-trigger")(train.command)
app.command("compare")(compare.command)
app.command("report")(report.command)
app.add_typer(log.app, name="log")
app.add_typer(policy.app, name="policy")


@app.callback()
def main() -> None:
    """Context compaction for LangGraph agents."""
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    # LangChain logs the spend limit's refusal of a call as a callback's error.
    logging.getLogger("langchain_core.callbacks.manager").addFilter(
        lambda record: "Stopped(" not in record.getMessage()
    )
