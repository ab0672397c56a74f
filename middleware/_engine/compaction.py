"""One boundary in the making: its stage and plan, what its compressor is shown, and the view that results."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from pairctx.triggers import Decision, Signals

from .._compressors import Material, Span, Stage, Usage, fields_in, stages_of
from .._literals import Finder, LiteralValue
from .._messages import digest, name_of, text_of
from .._policy import Policy
from .._view import Plan, View, find_in_folded, part, shares
from .records import BoundaryRecord
from .request import Request


@dataclass(frozen=True)
class Written:
    """What came of asking for a summary."""

    summary: str
    usage: Usage
    literals: list[LiteralValue] | None = None
    """Those of the folded turns, if a background draft has found them."""
    fallback: str | None = None
    """Why there is no new summary, if the compressor failed."""


@dataclass(frozen=True)
class Compaction:
    request: Request
    policy: Policy
    view: View
    """The view before the boundary."""
    signals: Signals
    decision: Decision
    finder: Finder

    @cached_property
    def stage(self) -> Stage:
        """The first stage that is enough, or else the last."""
        *earlier, last = stages_of(self.policy.compressor)
        if self.request.focus:
            return last  # only a summary can heed a focus
        for stage in earlier:
            plan = stage.plan(self.view, self.decision)
            if plan.view.tokens <= part(plan.budget, shares.WELL_UNDER):
                return stage
        return last

    def plan(self, cut: int | None = None) -> Plan:
        return self.stage.plan(self.view, self.decision, cut)

    def span(self, plan: Plan) -> Span:
        view = self.view
        frame = self.request.frame
        task = ""
        if view.task and view.task_is_before(plan.view.cut):
            task = text_of(view.task.message.content)
        return Span(
            messages=[entry.message for entry in plan.folded],
            summary=view.state.summary,
            task=task,
            focus=self.finder.redact(self.request.focus or ""),
            max_tokens=self.stage.summary_limit(plan),
            system=[*frame.system, *(entry.message for entry in view.system)],
            tools=frame.tools,
            prefix=self._last_request(plan),
            count=view.layout.counter.text,
            redact=self.finder.redact,
        )

    def literals(self, plan: Plan) -> list[LiteralValue]:
        return find_in_folded(plan, self._guided_finder)

    def view_after(self, plan: Plan, written: Written, note: str) -> View:
        material = Material(
            summary=written.summary,
            finder=self._guided_finder,
            frame=self.request.frame,
            note=note,
            found=written.literals,
            writer_failed=written.fallback is not None,
        )
        after = self.stage.apply(plan, material)
        return after.with_state(boundaries=self.view.state.boundaries + 1, boundary_id=self._boundary_id(after))

    @property
    def event(self) -> dict[str, Any]:
        return {
            "thread": self.request.thread_id,
            "reason": self.decision.reason,
            "tokens_before": self.view.tokens,
            "policy_hash": self.policy.hash,
            "prompt_hash": self._prompt_hash,
        }

    def record(self, after: View, written: Written, seconds: float) -> BoundaryRecord:
        return BoundaryRecord(
            id=after.state.boundary_id,
            previous=self.view.state.boundary_id or None,
            index=after.state.boundaries,
            pre=self.view.messages,
            post=after.messages,
            summary=after.state.block,
            outlines={"pre": self.view.state.outline(), "post": after.state.outline()},
            tokens_before=self.view.tokens,
            tokens_after=after.tokens,
            signals=self.signals,
            decision=self.decision,
            prompt_hash=self._prompt_hash,
            compressor_model=name_of(self.stage.model),
            fallback=written.fallback,
            seconds=seconds,
            usage=written.usage,
        )

    def _last_request(self, plan: Plan) -> list[BaseMessage]:
        """The agent's last request up to the cut, or nothing if that did not show all that is to be summarised."""
        view = self.view
        shows_whole_summary = view.state.summary in view.state.block
        has_masked_results = view.masked_until > view.cut
        if has_masked_results or not shows_whole_summary:
            return []
        entries = view.entries_before(plan.view.cut, next_role="user")
        return [*self.request.frame.system, *(entry.message for entry in entries)]

    def _boundary_id(self, after: View) -> str:
        """The summary is left out: after a restart it is another text, for the same boundary."""
        request = self.request
        parts = [request.log_name, request.site.node, self.policy.hash, name_of(self.stage.model)]
        cut = [after.state.last_folded, after.state.clips, after.state.last_masked, self.view.turns[-1].anchor]
        focus = [request.focus] if request.focus else []
        return digest(*parts, self.view.state.boundary_id, *cut, *focus)[:16]

    @property
    def _guided_finder(self) -> Finder:
        fields = fields_in(self.request.focus or "")
        if self.stage.prompt:
            fields += self.stage.prompt.fields
        return replace(self.finder, fields=fields)

    @property
    def _prompt_hash(self) -> str | None:
        return self.stage.prompt.hash if self.stage.prompt else None
