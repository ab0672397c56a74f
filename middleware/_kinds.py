"""The triggers and compressors that a policy file can name, and their settings as plain data."""

from dataclasses import fields, is_dataclass
from types import FunctionType
from typing import Any

from pairctx.triggers import AllOf, AnyOf, Cooldown, MessageCount, Never, RiskModel, RiskTrigger, TokenBudget

from ._compressors import Extract
from ._llmlingua import LLMLingua2
from ._prompt import Prompt
from ._summarize import Summarize
from ._trimmers import Fifo, MaskResults

TRIGGERS: dict[str, Any] = {
    "budget": TokenBudget,
    "messages": MessageCount,
    "cooldown": Cooldown,
    "any": AnyOf,
    "all": AllOf,
    "never": Never,
    "risk": RiskTrigger,
}
COMPRESSORS: dict[str, Any] = {
    "summary": Summarize,
    "extract": Extract,
    "fifo": Fifo,
    "mask": MaskResults,
    "llmlingua2": LLMLingua2,
}
KINDS = {made: kind for kind, made in (TRIGGERS | COMPRESSORS).items()}


def settings_of(made: Any) -> list[str]:
    """A file never names a compressor's model: the application supplies it."""
    return [field.name for field in fields(made) if field.name != "model" or made is RiskTrigger]


def table_of(part: Any) -> dict[str, Any]:
    """The part's kind, and each setting that differs from its default."""
    defaults = {field.name: field.default for field in fields(part)}
    values = {name: getattr(part, name) for name in settings_of(type(part))}
    changed = {name: value for name, value in values.items() if value is not None and value != defaults[name]}
    return {"kind": KINDS[type(part)], **changed}


def describe(part: Any) -> Any:
    """What a hash is taken of. A part of the user's is known by its name, and by its fields or bound values."""
    if type(part) in KINDS:
        return {name: describe(value) for name, value in table_of(part).items()}
    if isinstance(part, Prompt | RiskModel):
        return part.hash
    if isinstance(part, tuple):
        return list(map(describe, part))
    if isinstance(part, str | int | float | None):
        return part
    if is_dataclass(part) and not isinstance(part, type):
        return [type(part).__qualname__, *(describe(getattr(part, field.name)) for field in fields(part))]
    if isinstance(part, FunctionType) and (
        bound := [*(part.__defaults__ or ()), *(c.cell_contents for c in part.__closure__ or ())]
    ):
        return [part.__qualname__, *(value for value in bound if isinstance(value, str | int | float))]
    return getattr(part, "__qualname__", type(part).__qualname__)
