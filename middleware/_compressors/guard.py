"""Call a compressor within a time limit, count what it spends, and leave it alone while it is down."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM

from .._errors import CompactionError, UnusableSummary
from .._io import Operation, Routine, inherited
from .contract import Compressor, Span

Around = Callable[[Callable[[], str]], str]
"""It is given the compressor's call to make, and deals with outages itself."""

COMPRESSOR_MARK = "pairctx_compressor"
"""A compressor's model calls have this key in their metadata."""

_OUTAGES_BEFORE_PAUSE = 3
_PAUSE_SECONDS = 30
_REMEMBERED_CANCELLATIONS = 1_024


@dataclass(eq=False)
class Usage(BaseCallbackHandler):
    """What a compressor's model calls cost, failed attempts included."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    run_inline = True

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def on_llm_start(self, *args: Any, **kwargs: Any) -> None:
        self.calls += 1

    on_chat_model_start = on_llm_start

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        if usage := getattr(message, "usage_metadata", None):
            self.input_tokens += usage["input_tokens"]
            self.output_tokens += usage["output_tokens"]


class Guard:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._failing: Compressor | None = None
        self._outages = 0
        self._resume_at = 0.0
        self._cancelled_steps: deque[str] = deque(maxlen=_REMEMBERED_CANCELLATIONS)

    def compress(
        self,
        compressor: Compressor,
        span: Span,
        usage: Usage,
        *,
        around: Around | None,
        time_limit: float | None,
        step_name: str,
    ) -> Routine[str]:
        """The compressor's text, checked and redacted."""
        if step_name in self._cancelled_steps:
            # A timeout that we cannot see, such as that of a parent's node, would end each retry in the same way.
            raise CompactionError("the last attempt at this step was cancelled while it waited for a summary")
        seconds = min(self._timeout, time_limit or self._timeout)
        span = replace(span, config=_config_for_summary(usage), deadline=time.monotonic() + seconds)
        try:
            if around:
                text = yield Operation(lambda: around(partial(compressor.compress, span)), timeout=seconds)
            else:
                text = yield from self._call_unless_down(compressor, span, seconds)
        except asyncio.CancelledError:
            self._cancelled_steps.append(step_name)
            raise
        if not isinstance(text, str) or not text.strip():
            raise UnusableSummary("the compressor returned no text")
        if span.count(text) > span.max_tokens:
            raise UnusableSummary("the summary is too long")
        return span.redact(text)

    def _call_unless_down(self, compressor: Compressor, span: Span, seconds: float) -> Routine[object]:
        if compressor is self._failing and self._outages >= _OUTAGES_BEFORE_PAUSE:
            if time.monotonic() < self._resume_at:
                raise CompactionError("the compressor is paused after repeated failures")
            self._resume_at = time.monotonic() + _PAUSE_SECONDS  # one thread tries; the others keep waiting
        try:
            text = yield _call_of(compressor, span, seconds)
        except UnusableSummary:
            raise
        except Exception:
            self._note_outage(compressor)
            raise
        self._outages = 0
        return text

    def _note_outage(self, compressor: Compressor) -> None:
        self._outages = self._outages + 1 if compressor is self._failing else 1
        self._failing = compressor
        self._resume_at = time.monotonic() + _PAUSE_SECONDS


def _config_for_summary(usage: Usage) -> RunnableConfig:
    """The running call's config, so that traces have the summary, but with none of the agent's streams."""
    ours = RunnableConfig(
        callbacks=[usage], tags=[TAG_NOSTREAM], run_name="pairctx.summary", metadata={COMPRESSOR_MARK: True}
    )
    config = merge_configs(ensure_config(), ours)  # it copies the callbacks
    callbacks = config["callbacks"]
    if isinstance(callbacks, BaseCallbackManager):
        for handler in list(callbacks.handlers):
            if hasattr(handler, "tap_output_aiter"):  # LangChain knows a streaming handler by this
                callbacks.remove_handler(handler)
    return config


def _call_of(compressor: Compressor, span: Span, seconds: float) -> Operation:
    """A compressor that calls a model without `span.config` inherits it."""
    acompress = getattr(compressor, "acompress", None)

    def call() -> object:
        with inherited(span.config):
            return compressor.compress(span)

    async def acall() -> object:
        with inherited(span.config):
            return await acompress(span)  # type: ignore[misc]

    return Operation(call, acall if acompress else None, seconds)
