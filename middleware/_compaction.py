"""Make one boundary: plan it, have its summary written, and append the literals."""

from dataclasses import dataclass, replace
from typing import Any

from pairctx.triggers import Decision, Signals

from ._block import find_in_folded, settle
from ._compressors import Extract, Span, prompt_of
from ._content import text_of
from ._entries import digest
from ._frame import name_of
from ._guard import Usage
from ._literals import Finder, Literal
from ._plan import Plan, make_plan, plan_trimming
from ._policy import Policy
from ._prompt import fields_in
from ._recorder import BoundaryRecord
from ._step import Request
from ._trimmers import Trimmer
from ._view import View


@dataclass(frozen=True)
class Compaction:
    request: Request
    policy: Policy
    view: View
    signals: Signals
    decision: Decision
    finder: Finder

    @property
    def needs_model(self) -> bool:
        return not isinstance(self.policy.compressor, Extract | Trimmer)

    @property
    def event(self) -> dict[str, Any]:
        prompt = prompt_of(self.policy.compressor)
        hashes = {"policy_hash": self.policy.hash, "prompt_hash": prompt and prompt.hash}
        return {
            "thread": self.request.thread,
            "reason": self.decision.reason,
            "tokens_before": self.view.tokens,
            **hashes,
        }

    def plan(self, cut: int | None = None) -> Plan:
        view, decision = self.view, self.decision
        if isinstance(self.policy.compressor, Trimmer):
            return plan_trimming(view, self.policy.compressor, decision.budget, decision.capacity)
        plan = make_plan(view, decision.budget, decision.capacity, cut)
        if plan.crowded and decision.ceiling and view.tokens >= decision.ceiling:
            plan = make_plan(view, decision.ceiling - 1, decision.capacity, cut)
            if (room := decision.ceiling - 1 - plan.view.tokens) >= 0:  # however small the gain
                return replace(plan, room=min(plan.room, room), worthwhile=True)
        return plan

    def span(self, plan: Plan) -> Span:
        view, frame = self.view, self.request.frame
        # The last request stands in for the span only if it showed all of the previous summary.
        complete = view.state.summary in view.state.block
        prefix = [entry.message for entry in view.entries_before(plan.view.cut, then="user")]
        return Span(
            messages=[entry.message for entry in plan.folded],
            summary=view.state.summary,
            task=text_of(view.task.message.content) if view.task and view.task_is_before(plan.view.cut) else "",
            focus=self.finder.redact(self.request.focus or ""),
            max_tokens=plan.allowance if getattr(self.policy.compressor, "_fills_room", False) else plan.summary_tokens,
            system=[*frame.system, *(entry.message for entry in view.system)],
            tools=frame.tools,
            prefix=[*frame.system, *prefix] if complete else [],
            count=view.layout.counter.text,
            redact=self.finder.redact,
        )

    def literals(self, plan: Plan) -> list[Literal]:
        return find_in_folded(plan, self._guided_finder)

    def settled(self, plan: Plan, summary: str, found: list[Literal] | None, fell_back: bool, note: str) -> View:
        """The view after the boundary. `found` is the plan's literals, if a draft has them already."""
        compressor, before, after = self.policy.compressor, self.view.state, plan.view
        if not isinstance(compressor, Trimmer):
            finder = self._guided_finder if fell_back or getattr(compressor, "literals", True) else None
            found = self.literals(plan) if finder and found is None else found
            after = settle(plan, summary, finder, found or [], self.request.frame, note)
        # The summary is left out of the id: after a restart it is another text, for the same boundary.
        cut = before.boundary, after.state.span, after.state.clips, after.state.masked, self.view.turns[-1].anchor
        focus = [self.request.focus] if self.request.focus else []
        id = digest(self.request.name, self.request.site.node, self.policy.hash, self._model, *cut, *focus)[:16]
        return replace(after, state=replace(after.state, boundaries=before.boundaries + 1, boundary=id))

    def record(self, after: View, fallback: str | None, seconds: float, usage: Usage) -> BoundaryRecord:
        return BoundaryRecord(
            id=after.state.boundary,
            previous=self.view.state.boundary or None,
            index=after.state.boundaries,
            pre=self.view.messages,
            post=after.messages,
            summary=after.state.block,
            outlines={"pre": self.view.state.outline(), "post": after.state.outline()},
            tokens_before=self.view.tokens,
            tokens_after=after.tokens,
            signals=self.signals,
            decision=self.decision,
            prompt_hash=self.event["prompt_hash"],
            compressor_model=self._model,
            fallback=fallback,
            seconds=seconds,
            usage=usage,
        )

    @property
    def _guided_finder(self) -> Finder:
        prompt = prompt_of(self.policy.compressor)
        return replace(self.finder, fields=(*fields_in(self.request.focus or ""), *(prompt.fields if prompt else ())))

    @property
    def _model(self) -> str | None:
        return name_of(getattr(self.policy.compressor, "model", None))
