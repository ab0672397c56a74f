"""The compressor that needs no model."""

from dataclasses import dataclass
from typing import ClassVar

from .contract import Span
from .prompt import Prompt, PromptLike, as_prompt
from .stages import BuiltIn, Fold, Stage


@dataclass(frozen=True, init=False)
class Extract(BuiltIn):
    """Keeps the span's literals and calls no model. Of a prompt it uses only the fields named in backticks."""

    prompt: Prompt | None
    literals: ClassVar[bool] = True

    def __init__(self, prompt: PromptLike | None = None) -> None:
        object.__setattr__(self, "prompt", None if prompt is None else as_prompt(prompt))

    def compress(self, span: Span, /) -> str:
        return span.summary  # the stage appends the literals, as it does for every compressor

    def _stages(self) -> tuple[Stage, ...]:
        return (Fold(prompt=self.prompt, keeps_literals=self.literals),)

    def _adjusted(self, prompt: PromptLike | None, literals: bool | None) -> "Extract | None":
        if literals is False:
            return None
        return Extract(prompt or self.prompt)
