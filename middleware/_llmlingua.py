"""The compressor that prunes tokens with LLMLingua-2 (Pan et al., 2024)."""

import threading
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, ClassVar

from ._compressors import Span
from ._content import full_text
from ._errors import SettingsError

_LOCK = threading.Lock()  # one model, whose tokenizer cannot serve two threads


@dataclass(frozen=True)
class LLMLingua2:
    """A small local model keeps the tokens that it rates highest. It loads on first use."""

    model: str = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"
    device: str = "cpu"
    literals: ClassVar[bool] = False
    _fills_room: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not find_spec("llmlingua"):
            raise SettingsError("LLMLingua2 needs the 'llmlingua' extra of pairctx")

    def compress(self, span: Span, /) -> str:
        turns = (f"{message.type}: {full_text(message)}" for message in span.messages)
        text = span.redact("\n".join(filter(None, [span.summary, *turns])))
        with _LOCK:
            # It counts with another tokenizer and only approaches its target, so it may need a second pass.
            for share in (0.9, 0.7, 0.5):
                if span.count(text) > span.max_tokens:
                    pruner, rate = _load(self.model, self.device), share * span.max_tokens / span.count(text)
                    text = pruner.compress_prompt_llmlingua2([text], rate=rate)["compressed_prompt"]
        return text


@cache
def _load(model: str, device: str) -> Any:
    from llmlingua import PromptCompressor

    return PromptCompressor(model, device, {"trust_remote_code": False}, use_llmlingua2=True)
