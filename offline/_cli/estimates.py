"""Print what a command would cost."""

from dataclasses import asdict

from .._adapt import Estimate
from .terminal import print_json, print_table, say


def print_estimate(estimate: Estimate, *, as_json: bool) -> None:
    if as_json:
        print_json({**asdict(estimate), "total": estimate.total})
        return
    print_table(["Phase", "Tokens"], [*estimate.tokens.items(), ("in all", estimate.total)])
    if estimate.dollars is None:
        say("\nFor the cost in money, name each model as provider:model. Its price must be known.")
    else:
        say(f"\nAbout ${estimate.dollars:,.2f} at list prices, with no cache.")
    continuations = f"{estimate.continuations:,} continuations, " if estimate.continuations else ""
    say(f"A rough estimate. It assumes {continuations}{estimate.assumptions}.")
    print_warnings(estimate)


def print_warnings(estimate: Estimate) -> None:
    for warning in estimate.warnings:
        say(f"warning: {warning}", stderr=True)
