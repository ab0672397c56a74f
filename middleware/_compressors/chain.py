"""Try a free compressor first, and pay for a summary only if that was not enough."""

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import Runnable

from .._errors import SettingsError
from .contract import Compressor, Span
from .prompt import PromptLike
from .stages import BuiltIn, Fold, Stage, adjusted, last_stage, stages_of
from .summarize import as_compressor

_EXAMPLE = "as in Chain(MaskResults(), Summarize(model))"


@dataclass(frozen=True, init=False)
class Chain(BuiltIn):
    """Tries its compressors in order, and stops at the first that brings the view well under its budget.

    `Chain(MaskResults(), Summarize(model))` pays for a summary only if masking was not enough. A chain needs the whole
    transcript, so `transcript="replace"` and `node()` refuse one.

    Args:
        *compressors: The compressors, in the order to try them. Only the last may drop turns, and it reads them as they
            were before any masking. A chat model stands for `Summarize(model)`.
    """

    of: tuple[Compressor, ...]
    """These are the compressors, in order."""

    def __init__(self, *compressors: Compressor | Runnable[Any, Any] | str) -> None:
        links: list[Compressor] = []
        for compressor in map(as_compressor, compressors):
            links += compressor.of if isinstance(compressor, Chain) else [compressor]
        if not links:
            raise SettingsError(f"a chain needs compressors, {_EXAMPLE}")
        if len([link for link in links if last_stage(link).prompt]) > 1:
            raise SettingsError("a chain can hold only one prompt, since that is what is logged and adapted")
        if not isinstance(last_stage(links[-1]), Fold):
            name = type(links[-1]).__name__
            raise SettingsError(f"{name} drops turns unread, so it cannot end a chain: end with a summary, {_EXAMPLE}")
        for link in links[:-1]:
            if not _leading_stage(link):
                raise SettingsError(
                    f"{type(link).__name__} would drop turns before the chain's last compressor had read them: "
                    f"put one first that drops none, {_EXAMPLE}"
                )
        object.__setattr__(self, "of", tuple(links))

    def compress(self, span: Span, /) -> str:
        """Return what the last compressor writes for the span."""
        return self.of[-1].compress(span)

    def _stages(self) -> tuple[Stage, ...]:
        leading = filter(None, map(_leading_stage, self.of[:-1]))
        return (*leading, *stages_of(self.of[-1]))

    def _adjusted(self, prompt: PromptLike | None, literals: bool | None) -> "Chain":
        return Chain(*self.of[:-1], adjusted(self.of[-1], prompt, literals))


def last_link(compressor: Compressor) -> Compressor:
    """The compressor that writes the summaries: a chain's last, or any other itself."""
    return compressor.of[-1] if isinstance(compressor, Chain) else compressor


def _leading_stage(link: Compressor) -> Stage | None:
    return link._leading_stage() if isinstance(link, BuiltIn) else None
