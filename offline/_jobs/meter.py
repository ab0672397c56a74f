"""Watch every model call of a piece of work: count it, hold it to the limits, and keep caches from answering it."""

import re
from collections import Counter as Tally
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.outputs import LLMResult
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from pairctx.middleware._content import to_json
from pairctx.middleware._entries import Entry
from pairctx.middleware._errors import is_overflow
from pairctx.middleware._frame import REPLY_LIMITS

from .._errors import Stopped
from .spend import Spend

T = TypeVar("T")
_ASSUMED_REPLY = 1_024
_ATTEMPTS = 6
_PASSING = re.compile(r"RateLimit|Timeout|Connect|Overloaded|ServerError|ModelAPIError|Throttl|Unavailable")
_DRAW = "pairctx_draw"


@dataclass(frozen=True)
class _Call:
    role: str
    counted: int
    reserved: int
    marked: list[BaseMessage]


class Meter(BaseCallbackHandler):
    run_inline = True

    def __init__(self, spend: Spend) -> None:
        self.tokens = Tally[str]()
        """By role: "agent", "compressor" or "other"."""
        self.peak_input = 0
        self.stopped: str | None = None
        self.errors: list[tuple[str, BaseException]] = []
        self._spend, self._calls = spend, dict[UUID, _Call]()
        self.raise_error = True

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        params, metadata = kwargs.get("invocation_params") or {}, kwargs.get("metadata") or {}
        schemas = [SystemMessage(to_json(params["tools"]))] if params.get("tools") else []
        counted = self._spend.counter.entries(map(Entry.read, [*messages[0], *schemas]))
        reply = next(filter(None, map(params.get, REPLY_LIMITS)), _ASSUMED_REPLY)
        reserved = None if self.stopped else self._spend.reserve(counted, reply)
        if reserved is None:
            self.stopped = self.stopped or "the spend limit"
            raise Stopped(self.stopped)
        role = (
            "compressor" if metadata.get("pairctx_compressor") else "agent" if "langgraph_node" in metadata else "other"
        )
        # A LangChain cache's key includes response_metadata, and no provider is sent it.
        marked = [message for message in messages[0][-3:] if not isinstance(message, SystemMessage)]
        for message in marked:
            message.response_metadata = {**message.response_metadata, _DRAW: str(run_id)}
        self._calls[run_id] = _Call(role, counted, reserved, marked)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if call := self._finish(run_id):
            reply = getattr(response.generations[0][0], "message", SystemMessage(""))
            usage = getattr(reply, "usage_metadata", None) or {}
            sent = usage.get("input_tokens") or call.counted
            spent = sent + (usage.get("output_tokens") or self._spend.counter.entries([Entry.read(reply)]))
            self._spend.settle(call.reserved, spent, sent / max(call.counted, 1))
            self.tokens[call.role] += spent
            self.peak_input = max(self.peak_input, sent if call.role == "agent" else 0)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if call := self._finish(run_id):
            self._spend.settle(call.reserved, 0)
            if not is_overflow(error):
                self.errors.append((call.role, error))

    def is_outage(self, error: BaseException) -> bool:
        """Whether a model or the network failed, which says nothing about the agent."""
        return is_passing(error) or any(error is failure or error.__cause__ is failure for _, failure in self.errors)

    def patiently(self, call: Callable[[], T]) -> T:
        """Wait out rate limits and brief outages."""
        return Retrying(
            retry=retry_if_exception(lambda error: is_passing(error) and not self.stopped),
            wait=wait_random_exponential(max=60),
            stop=stop_after_attempt(_ATTEMPTS),
            reraise=True,
        )(call)

    def _finish(self, run_id: UUID) -> _Call | None:
        call = self._calls.pop(run_id, None)
        for message in call.marked if call else ():
            message.response_metadata = {k: v for k, v in message.response_metadata.items() if k != _DRAW}
        return call


def is_passing(error: BaseException) -> bool:
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        return status in (408, 409, 429) or status >= 500
    return any(_PASSING.search(kind.__name__) for kind in type(error).__mro__)
