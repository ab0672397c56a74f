"""Tell the application of a boundary: through its own hooks, and as an OpenTelemetry span."""

import asyncio
import inspect
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage

from pairctx.triggers._log import log

from .._errors import cause_of
from .._io import Operation, Routine, within
from .._messages import entries_of
from .._view import View
from .compaction import Compaction
from .records import BoundaryRecord

_SHARE_OF_TIME_LIMIT = 0.25  # both hooks and the summary must leave the agent's own call some of its node's time


@dataclass(frozen=True, kw_only=True)
class BoundaryNotice:
    """Tells a `before_boundary` or `after_boundary` hook about a boundary."""

    thread_id: str | None
    """This is the thread's id, if the call's config has one."""
    reason: str
    """This says why the view is compacted, such as "budget"."""
    policy_hash: str
    """This is the hash of the policy that compacts it."""
    folded: Sequence[BaseMessage]
    """These are the messages that are folded, verbatim: `never_keep` does not apply. Do not edit them."""
    tokens_before: int
    """This is the size of the view before the boundary."""
    tokens_after: int | None = None
    """This is the size of the view after the boundary. It is `None` until then."""
    summary: str | None = None
    """This is the text that stands for the folded turns. It is `None` before the boundary."""
    fallback: str | None = None
    """This says why `Extract()` stood in for the compressor, if it did."""


BoundaryHook = Callable[[BoundaryNotice], Any]


def notice_of(compaction: Compaction, after: View) -> BoundaryNotice:
    folded = entries_of(turn for turn in after.turns[compaction.view.cut : after.cut] if turn.role != "system")
    return BoundaryNotice(
        thread_id=compaction.request.thread_id,
        reason=compaction.decision.reason,
        policy_hash=compaction.policy.hash,
        folded=[entry.message for entry in folded],
        tokens_before=compaction.view.tokens,
    )


def call_hook(
    name: str, hook: BoundaryHook, notice: BoundaryNotice, timeout: float, time_limit: float | None
) -> Routine[None]:
    """A hook never stops the agent, not even with on_error="raise". `time_limit` is what a summary may take."""
    if time_limit:
        timeout = min(timeout, time_limit * _SHARE_OF_TIME_LIMIT)

    def call() -> None:
        result = hook(notice)
        if inspect.iscoroutine(result):
            asyncio.run(result)

    async def acall() -> None:
        # A plain function may block, and may return a coroutine, which belongs on the application's own loop.
        result = await Operation(partial(hook, notice)).aperform()
        if inspect.isawaitable(result):
            await result

    try:
        yield Operation(call, acall, timeout)
    except Exception as error:
        log(logging.WARNING, "pairctx.hook.failed", thread=notice.thread_id, hook=name, cause=cause_of(error))


def traced(compaction: Compaction, making: Routine[Any]) -> Routine[Any]:
    """Make the boundary inside a span. `making` gives the view after it and its record, or None."""
    trace = sys.modules.get("opentelemetry.trace")  # an application that traces has imported it
    if not trace:
        return (yield from making)
    span = trace.get_tracer("pairctx").start_span("compact", attributes=_attributes_before(compaction))
    # An exception's message may quote the conversation.
    as_current = partial(trace.use_span, span, record_exception=False, set_status_on_exception=False)
    try:
        made = yield from within(as_current, making)
        span.set_attributes(_attributes_after(made[1]) if made else {"pairctx.skipped": True})
        return made
    except Exception as error:
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(trace.StatusCode.ERROR)
        raise
    finally:
        span.end()


def _attributes_before(compaction: Compaction) -> dict[str, Any]:
    event = compaction.event
    return _without_nones(
        {
            "gen_ai.operation.name": "compact",
            "gen_ai.conversation.id": event["thread"],
            "pairctx.reason": event["reason"],
            "pairctx.policy_hash": event["policy_hash"],
            "pairctx.prompt_hash": event["prompt_hash"],
            "pairctx.tokens_before": event["tokens_before"],
        }
    )


def _attributes_after(boundary: BoundaryRecord) -> dict[str, Any]:
    """The usage is not under gen_ai.*, since the summariser's own span has that, and it would be counted twice."""
    return _without_nones(
        {
            "pairctx.boundary_id": boundary.id,
            "pairctx.tokens_after": boundary.tokens_after,
            "pairctx.fallback": boundary.fallback,
            "pairctx.summary.input_tokens": boundary.usage.input_tokens,
            "pairctx.summary.output_tokens": boundary.usage.output_tokens,
        }
    )


def _without_nones(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
