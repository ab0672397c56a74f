"""A stage is one step of a compaction, from a view to a smaller view. The engine knows compressors only as stages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from pairctx.triggers import Decision

from .._errors import SettingsError
from .._literals import Finder, LiteralValue
from .._view import Frame, Plan, View, carried_on, find_in_folded, plan_folding, write_block
from .contract import Compressor
from .prompt import Prompt, PromptLike


@dataclass(frozen=True, kw_only=True)
class Material:
    """What a boundary has gathered to put in place of the folded turns."""

    summary: str
    finder: Finder
    frame: Frame
    note: str
    """A line for the agent, ahead of the summary."""
    found: list[LiteralValue] | None = None
    """The literals of the folded turns, if a background draft has them already."""
    writer_failed: bool = False


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """Planning and applying are apart, because a background draft plans, writes and is adopted at different times."""

    writer: Compressor | None = None
    """It is called for the summary, between the two. A stage with no writer is free."""
    prompt: Prompt | None = None
    model: Any = None

    @abstractmethod
    def plan(self, view: View, decision: Decision, cut: int | None = None) -> Plan:
        """Work out what would leave the view, with no I/O. A draft gives the `cut` that it was written for."""

    def apply(self, plan: Plan, material: Material) -> View:
        return plan.view

    def summary_limit(self, plan: Plan) -> int:
        return plan.summary_tokens


@dataclass(frozen=True, kw_only=True)
class Fold(Stage):
    """Replaces the older turns by a block."""

    keeps_literals: bool = True
    fills_block: bool = False
    """Whether the writer prunes to a size, and so should be asked for all of the block's."""

    def plan(self, view: View, decision: Decision, cut: int | None = None) -> Plan:
        plan = plan_folding(view, decision.budget, decision.capacity, cut)
        if not (plan.is_crowded and decision.ceiling and view.tokens >= decision.ceiling):
            return plan
        # The budget cannot be kept, so keep under the ceiling, however small the gain.
        most = decision.ceiling - 1
        plan = plan_folding(view, most, decision.capacity, cut)
        if plan.view.tokens > most:
            return plan
        return replace(plan, block_limit=min(plan.block_limit, most - plan.view.tokens), is_worthwhile=True)

    def apply(self, plan: Plan, material: Material) -> View:
        if not (self.keeps_literals or material.writer_failed):
            block = write_block(plan, material.summary, [], material.note)
            return plan.view.with_state(summary=material.summary, block=block)
        found = find_in_folded(plan, material.finder) if material.found is None else material.found
        literals = carried_on(plan, found, material.finder, material.frame)
        block = write_block(plan, material.summary, literals, material.note)
        return plan.view.with_state(summary=material.summary, literals=tuple(literals), block=block)

    def summary_limit(self, plan: Plan) -> int:
        return plan.block_target if self.fills_block else plan.summary_tokens


class BuiltIn(ABC):
    """A compressor of ours, which says itself what its stages are."""

    @abstractmethod
    def _stages(self) -> tuple[Stage, ...]: ...

    def _leading_stage(self) -> Stage | None:
        """The stage to use where another follows in a chain. It must drop no turn, so most compressors have none."""
        return None

    def _adjusted(self, prompt: PromptLike | None, literals: bool | None) -> Compressor | None:
        """A copy with these settings, or None if they do not apply."""
        return None


def stages_of(compressor: Compressor) -> tuple[Stage, ...]:
    """The stages to try, in order. The first that brings the view well under its budget is used, or else the last."""
    if isinstance(compressor, BuiltIn):
        return compressor._stages()
    prompt = getattr(compressor, "prompt", None)
    stage = Fold(
        writer=compressor,
        prompt=prompt if isinstance(prompt, Prompt) else None,
        model=getattr(compressor, "model", None),
        keeps_literals=getattr(compressor, "literals", True),
    )
    return (stage,)


def last_stage(compressor: Compressor) -> Stage:
    """The one stage that may drop turns. It has the compressor's prompt and model."""
    return stages_of(compressor)[-1]


def adjusted(compressor: Compressor, prompt: PromptLike | None, literals: bool | None = None) -> Compressor:
    """The compressor with another prompt, or with its literals turned on or off."""
    if prompt is None and literals is None:
        return compressor
    changed = compressor._adjusted(prompt, literals) if isinstance(compressor, BuiltIn) else None
    if changed is None:
        setting = "prompt=" if literals is None else "literals="
        raise SettingsError(f"{setting} does not apply to {type(compressor).__name__}")
    return changed
