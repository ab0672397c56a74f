"""Watch every model call of a piece of work: count it, hold it to the limits, and keep caches from answering it."""

import time
from collections import Counter as Tally
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.outputs import LLMResult
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from pairctx.middleware._compressors import COMPRESSOR_MARK
from pairctx.middleware._messages import (
    Entry,
    compaction_tokens,
    in_context,
    is_overflow,
    is_passing,
    reply_limit,
    retry_after,
    schemas_of,
    to_json,
)

from .._errors import Stopped
from .spend import Spend

T = TypeVar("T")
_ASSUMED_REPLY_TOKENS = 1_024

_ATTEMPTS = 6
_BACK_OFF = wait_random_exponential(max=60)
LONGEST_PAUSE_SECONDS = 3_600
"""A provider that asks for a longer pause stops the run, which can be resumed."""

_DRAW_KEY = "pairctx_draw"
_MESSAGES_MARKED = 3


@dataclass(frozen=True)
class _Call:
    """A model call that is under way."""

    role: str
    counted: int
    """Its input tokens, by our own count."""
    reserved: int
    marked: list[BaseMessage]


class Meter(BaseCallbackHandler):
    """A LangChain callback for one piece of work. It refuses a call by raising `Stopped` before the call is made."""

    run_inline = True

    def __init__(self, spend: Spend) -> None:
        self.tokens = Tally[str]()
        """The tokens spent by each role: "agent", "compressor" or "other"."""
        self.peak_input = 0
        self.stopped: str | None = None
        """The limit that stopped the work, if one did. Every later call is refused."""
        self.errors: list[tuple[str, BaseException]] = []
        """The role and the error of each call that failed, unless it only overflowed the window."""
        self.raise_error = True
        self._started = time.monotonic()
        self._paused_seconds = 0.0
        self._spend = spend
        self._calls: dict[UUID, _Call] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        request = messages[0]
        params = kwargs.get("invocation_params") or {}
        tools = in_context(schemas_of(params.get("tools") or ()))
        schemas = [SystemMessage(to_json(tools))] if tools else []
        counted = self._count([*request, *schemas])
        reserved = self._reserve(counted, reply_limit(params) or _ASSUMED_REPLY_TOKENS)
        role = _role(kwargs.get("metadata") or {})
        self._calls[run_id] = _Call(role, counted, reserved, marked=_mark(request, run_id))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._finish(run_id)
        if call is None:
            return
        reply = getattr(response.generations[0][0], "message", SystemMessage(""))
        usage = getattr(reply, "usage_metadata", None) or {}
        sent = usage.get("input_tokens") or call.counted
        received = usage.get("output_tokens") or self._count([reply])
        spent = sent + received + compaction_tokens(reply)
        self._spend.settle(call.reserved, spent=spent, undercount=sent / max(call.counted, 1))
        self.tokens[call.role] += spent
        if call.role == "agent":
            self.peak_input = max(self.peak_input, sent)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._finish(run_id)
        if call is None:
            return
        self._spend.settle(call.reserved, spent=0)
        if not is_overflow(error):
            self.errors.append((call.role, error))

    def is_outage(self, error: BaseException) -> bool:
        """Return whether a model or the network failed, which says nothing about the agent."""
        if is_passing(error):
            return True
        return any(error is failure or error.__cause__ is failure for _, failure in self.errors)

    def patiently(self, call: Callable[[], T]) -> T:
        """Make the call, and wait out rate limits and brief outages."""
        retrying = Retrying(
            retry=retry_if_exception(self._is_worth_waiting_for),
            wait=_pause,
            before_sleep=self._allow_for_pause,
            stop=stop_after_attempt(_ATTEMPTS),
            reraise=True,
        )
        return retrying(call)

    @property
    def seconds(self) -> float:
        """The time that the work has taken, without the pauses that a provider asked for."""
        return time.monotonic() - self._started - self._paused_seconds

    def _is_worth_waiting_for(self, error: BaseException) -> bool:
        return is_passing(error) and not self.stopped and retry_after(error) <= LONGEST_PAUSE_SECONDS

    def _allow_for_pause(self, attempt: RetryCallState) -> None:
        self._paused_seconds += _asked_pause(attempt)

    def _count(self, messages: list[BaseMessage]) -> int:
        return self._spend.counter.entries(map(Entry.read, messages))

    def _reserve(self, counted: int, reply: int) -> int:
        if self.stopped:
            raise Stopped(self.stopped)
        reserved = self._spend.reserve(counted, reply)
        if reserved is None:
            self.stopped = self.stopped or "the spend limit"  # the time limit may have passed meanwhile
            raise Stopped(self.stopped)
        return reserved

    def _finish(self, run_id: UUID) -> _Call | None:
        call = self._calls.pop(run_id, None)
        if call:
            _unmark(call.marked)
        return call


def _pause(attempt: RetryCallState) -> float:
    """The random part keeps pieces of work that were refused together from coming back together."""
    return _asked_pause(attempt) + _BACK_OFF(attempt)


def _asked_pause(attempt: RetryCallState) -> float:
    error = attempt.outcome.exception() if attempt.outcome else None
    return retry_after(error) if error else 0


def _role(metadata: dict[str, Any]) -> str:
    if metadata.get(COMPRESSOR_MARK):
        return "compressor"
    if "langgraph_node" in metadata:
        return "agent"
    return "other"


def _mark(request: list[BaseMessage], run_id: UUID) -> list[BaseMessage]:
    """Make the request unlike any other, so that no cache answers it, and return the messages that were marked.

    A LangChain cache's key includes response_metadata, and no provider is sent it.
    """
    marked: list[BaseMessage] = []
    for message in request[-_MESSAGES_MARKED:]:
        if not isinstance(message, SystemMessage):
            message.response_metadata = {**message.response_metadata, _DRAW_KEY: str(run_id)}
            marked.append(message)
    return marked


def _unmark(messages: list[BaseMessage]) -> None:
    for message in messages:
        metadata = dict(message.response_metadata)
        metadata.pop(_DRAW_KEY, None)
        message.response_metadata = metadata
