"""Call a compressor within a time limit, count what it spends, and leave it alone while it is down."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM

from ._compressors import Compressor, Span
from ._effects import Effect, Effects
from ._errors import CompactionError, UnusableSummary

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

    def compress(self, compressor: Compressor, span: Span, usage: Usage) -> Effects[str]:
        outages = self._outages if compressor is self._failing else 0
        if outages >= _OUTAGES_BEFORE_PAUSE:
            if time.monotonic() < self._resume_at:
                raise CompactionError("the compressor is paused after repeated failures")
            self._resume_at = time.monotonic() + _PAUSE_SECONDS  # one thread tries; the others keep waiting
        ours = RunnableConfig(
            callbacks=[usage], tags=[TAG_NOSTREAM], run_name="pairctx.summary", metadata={"pairctx_compressor": True}
        )
        span = replace(span, config=merge_configs(ensure_config(), ours), deadline=time.monotonic() + self._timeout)
        acompress = getattr(compressor, "acompress", None)
        try:
            text = yield Effect(
                partial(compressor.compress, span), acompress and partial(acompress, span), self._timeout
            )
        except UnusableSummary:
            raise
        except Exception:
            self._outages = self._outages + 1 if compressor is self._failing else 1
            self._failing, self._resume_at = compressor, time.monotonic() + _PAUSE_SECONDS
            raise
        self._outages = 0
        if not isinstance(text, str) or not text.strip():
            raise UnusableSummary("the compressor returned no text")
        if span.count(text) > span.max_tokens:
            raise UnusableSummary("the summary is too long")
        return span.redact(text)
