"""What a thread's calls and summaries cost, with the provider's cache."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._log import BoundaryRow, CallRow, StepRow
from .._simulation import Bill


@dataclass
class Cost:
    tokens: float = 0
    """In plain input tokens, which needs no price list."""
    dollars: float | None = 0
    """It is None once any model has no known price."""
    estimated_calls: int = 0
    """Those for which the provider's own figures are not known."""

    def add(self, bill: Bill, model: str | None) -> None:
        self.tokens += bill.price
        dollars = bill.dollars(model)
        if dollars is None or self.dollars is None:
            self.dollars = None
        else:
            self.dollars += dollars


def cost_of(calls: Sequence[CallRow | StepRow], boundaries: Sequence[BoundaryRow]) -> Cost:
    cost = Cost()
    cached: dict[tuple[str | None, str | None], int] = {}  # a view only grows until the next boundary
    for call in calls:
        if isinstance(call, StepRow):
            tokens = call.input_tokens or call.tokens
            cost.add(_estimate(tokens, cached.get((None, call.boundary), 0), call.output_tokens or 0), model=None)
            cost.estimated_calls += 1
            cached[None, call.boundary] = tokens
        elif call.usage:
            cost.add(Bill(**call.usage), call.model)
        elif not call.error:
            cost.add(_estimate(call.request_tokens, cached.get((call.node, call.boundary), 0), 0), call.model)
            cost.estimated_calls += 1
            cached[call.node, call.boundary] = call.request_tokens
    for boundary in boundaries:
        if boundary.usage["calls"]:
            bill = Bill(input=boundary.usage["input_tokens"], output=boundary.usage["output_tokens"])
            cost.add(bill, boundary.compressor_model)
    return cost


def _estimate(tokens: int, last_request: int, output: int) -> Bill:
    read = min(tokens, last_request)
    return Bill(input=tokens, output=output, cache_read=read, cache_write=tokens - read)
