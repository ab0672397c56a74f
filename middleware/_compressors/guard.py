"""Call a compressor within a time limit, count what it spends, and leave it alone while it is down."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM

from .._errors import CompactionError, UnusableSummary
from .._io import Operation, Routine
from .contract import Compressor, Span

Around = Callable[[Callable[[], str]], str]
"""It is given the compressor's call to make, and deals with outages itself."""

COMPRESSOR_MARK = "pairctx_compressor"
"""A compressor's model calls have this key in their metadata."""

_OUTAGES_BEFORE_PAUSE = 3
_PAUSE_SECONDS = 30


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

    def compress(self, compressor: Compressor, span: Span, usage: Usage, around: Around | None) -> Routine[str]:
        """The compressor's text, checked and redacted."""
        ours = RunnableConfig(
            callbacks=[usage], tags=[TAG_NOSTREAM], run_name="pairctx.summary", metadata={COMPRESSOR_MARK: True}
        )
        span = replace(span, config=merge_configs(ensure_config(), ours), deadline=time.monotonic() + self._timeout)
        if around:
            text = yield Operation(lambda: around(partial(compressor.compress, span)), timeout=self._timeout)
        else:
            text = yield from self._call_unless_down(compressor, span)
        if not isinstance(text, str) or not text.strip():
            raise UnusableSummary("the compressor returned no text")
        if span.count(text) > span.max_tokens:
            raise UnusableSummary("the summary is too long")
        return span.redact(text)

    def _call_unless_down(self, compressor: Compressor, span: Span) -> Routine[object]:
        if compressor is self._failing and self._outages >= _OUTAGES_BEFORE_PAUSE:
            if time.monotonic() < self._resume_at:
                raise CompactionError("the compressor is paused after repeated failures")
            self._resume_at = time.monotonic() + _PAUSE_SECONDS  # one thread tries; the others keep waiting
        acompress = getattr(compressor, "acompress", None)
        acall = partial(acompress, span) if acompress else None
        try:
            text = yield Operation(partial(compressor.compress, span), acall, self._timeout)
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
