"""The compressor that prunes tokens with LLMLingua-2 (Pan et al., 2024)."""

import threading
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, ClassVar

from .._errors import SettingsError
from .._messages import full_text
from .contract import Span
from .stages import BuiltIn, Fold, Stage

_LOCK = threading.Lock()  # one model, whose tokenizer cannot serve two threads
# It counts with another tokenizer and only approaches its target, so each further pass aims lower.
_AIMS = (0.9, 0.7, 0.5)


@dataclass(frozen=True)
class LLMLingua2(BuiltIn):
    """A small local model keeps the tokens that it rates highest. It loads on first use."""

    model: str = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"
    device: str = "cpu"
    literals: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not find_spec("llmlingua"):
            raise SettingsError("LLMLingua2 needs the 'llmlingua' extra of pairctx")

    def compress(self, span: Span, /) -> str:
        turns = [f"{message.type}: {full_text(message)}" for message in span.messages]
        text = span.redact("\n".join(filter(None, [span.summary, *turns])))
        with _LOCK:
            for aim in _AIMS:
                tokens = span.count(text)
                if tokens <= span.max_tokens:
                    break
                pruner = _load(self.model, self.device)
                text = pruner.compress_prompt_llmlingua2([text], rate=aim * span.max_tokens / tokens)[
                    "compressed_prompt"
                ]
        return text

    def _stages(self) -> tuple[Stage, ...]:
        return (Fold(writer=self, model=self.model, keeps_literals=self.literals, fills_block=True),)


@cache
def _load(model: str, device: str) -> Any:
    from llmlingua import PromptCompressor

    return PromptCompressor(model, device, {"trust_remote_code": False}, use_llmlingua2=True)
