"""pairctx policy"""

from pathlib import Path
from typing import Annotated, Any

import typer
from langchain_core.runnables import RunnablePassthrough

from pairctx.middleware import Policy, Summarize
from pairctx.middleware._compressors import last_link
from pairctx.middleware._policy import changed_settings, describe

from .options import AsJson, plain_errors
from .terminal import print_json, say

app = typer.Typer(no_args_is_help=True, help="Check policy files.")


@app.command()
@plain_errors()
def check(file: Annotated[Path, typer.Argument(help="The policy file to check.")], as_json: AsJson = False) -> None:
    """Validate a policy and the files that it names, before it is deployed."""
    policy = Policy.load(file, RunnablePassthrough())  # the model is the application's, and is not called here
    report = _report(policy)
    if policy._is_its_own_canary:
        say("warning: the canary is the same policy as its control, so there will be no verdict.", stderr=True)
    if as_json:
        print_json(report)
        return
    say(f"{file} is valid.")
    for key, value in report.items():
        if value:
            say(f"{key}: {value}")


def _report(policy: Policy) -> dict[str, Any]:
    needs_model = isinstance(last_link(policy.compressor), Summarize)
    canary: dict[str, Any] | None = None
    if policy.canary:
        canary = {"share": policy.canary.share, "draw": policy.canary.draw, **_report(policy.canary.policy)}
        needs_model = needs_model or canary["needs_model"]
    return {
        "name": policy.name,
        "policy_hash": policy.hash,
        "trigger": describe(policy.trigger),
        "compressor": describe(policy.compressor),
        "shares": changed_settings(policy.shares),
        "ranking": policy.ranking.hash if policy.ranking else None,
        "shadows": {name: describe(trigger) for name, trigger in policy.shadows.items()},
        "canary": canary,
        "paused": policy.paused,
        "withdrawn": list(policy.withdrawn),
        "needs_model": needs_model,
        "needs_window": policy._needs_window,
    }
