"""Turn what the agent did into rows, with each message stored once."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage

from pairctx.middleware import StepRecord
from pairctx.middleware._content import text_of
from pairctx.middleware._data import as_data
from pairctx.middleware._entries import Entry, as_message, digest
from pairctx.middleware._recorder import BoundaryRecord, GraphState
from pairctx.triggers import Decision, features
from pairctx.triggers._signals import Activity

from .._importers import Conversation
from .redaction import Redact, redacted
from .rows import AnyRow, BoundaryRow, ConversationRow, LinkRow, MessageRow, OutcomeRow, StepRow, ValueRow, Verdict


@dataclass(eq=False, slots=True)
class Chain:
    """A list that shares its beginning with earlier ones, so a waiting step costs only what it added."""

    before: "Chain | None"
    item: Any
    id: str | None = None
    """Its link's, once that has been worked out."""


def chain(items: Iterable[Any], before: Chain | None = None) -> Chain | None:
    for item in items:
        before = Chain(before, copy.copy(item))
    return before


class Transcript:
    """A thread's transcript from step to step, as chains that grow with it."""

    def __init__(self) -> None:
        self._links: list[Chain] = []
        self._versions: Sequence[str] = []

    def update(self, step: StepRecord) -> Chain | None:
        # A system message that is refreshed at each step must not cost a new chain for all that follows it.
        system = list(takewhile(lambda message: Entry.read(message).role == "system", step.transcript))
        items, versions, links = step.transcript[len(system) :], step.versions[len(system) :], self._links
        if versions[: len(links)] != self._versions:
            changed = (at for at, (old, new) in enumerate(zip(self._versions, versions, strict=False)) if old != new)
            del links[next(changed, len(versions)) :]
        self._versions = versions
        for item in items[len(links) :]:
            links.append(Chain(links[-1] if links else None, copy.copy(item)))
        if not links:
            return chain(system)
        return Chain(chain(system), links[-1]) if system else links[-1]


@dataclass(frozen=True)
class PendingStep:
    """A step, safe from later changes to the agent's state."""

    step: StepRecord
    transcript: Chain | None
    end: Chain | None
    resumes_at: int
    replaced: bool
    views: list[tuple[Chain | None, Chain | None]]
    features: list[dict[str, int]]
    """Of each boundary; or of the step, if it was deferred or a shadow said yes."""
    snapshot: str | None = None

    @classmethod
    def of(cls, step: StepRecord, transcript: Chain | None) -> "PendingStep":
        start = transcript if step.replaced_by is None else chain(step.replaced_by)
        views = [(chain(boundary.pre), chain(boundary.post)) for boundary in step.boundaries]
        notable = [step.signals] if _is_deferred(step) or any(step.shadows.values()) else []
        found = list(map(features, [boundary.signals for boundary in step.boundaries] or notable))
        # The signals would keep the whole view alive while the step waits.
        light = replace(
            step, transcript=(), versions=(), replaced_by=None, signals=replace(step.signals, activity=Activity)
        )
        resumes_at, replaced = len(step.replaced_by or step.transcript), step.replaced_by is not None
        return cls(light, transcript, chain(step.reply, start), resumes_at, replaced, views, found)


class Encoder:
    """Makes one thread's rows. `stored` holds the ids of the content that the database has already."""

    def __init__(self, thread: str, time: datetime, stored: set[str], redact: Redact | None) -> None:
        self.rows: list[AnyRow] = []
        self._stored, self._redact = stored, redact
        self.thread, self.time = thread, time

    @property
    def _common(self) -> dict[str, Any]:
        return {"thread": self.thread, "time": self.time}

    def step(self, pending: PendingStep) -> None:
        step = pending.step
        frame = self._frame([text_of(message.content) for message in step.frame.system], step.frame.tools)
        origin: dict[str, Any] = {
            "task": step.site.task,
            "policy": step.policy.name,
            "policy_hash": step.policy.hash,
            "simulated": step.site.node is None,
            "step": step.signals.steps,
        }
        for boundary, (pre, post), found in zip(step.boundaries, pending.views, pending.features, strict=False):
            content = {"frame": frame, "pre": self.link(pre), "post": self.link(post), "features": found}
            self._boundary(boundary, pending, origin | content)
        deferred = _is_deferred(step)
        usage = getattr(next(iter(step.reply), None), "usage_metadata", None) or {}
        self.add(
            StepRow(
                **self._common,
                **origin,
                id=digest(self.link(pending.transcript), step.policy.hash, step.site.node),
                tokens=step.tokens,
                input_tokens=usage.get("input_tokens"),
                output_tokens=usage.get("output_tokens"),
                decision=_verdict(step.decision),
                deferred=deferred,
                shadows={name: _verdict(decision) for name, decision in step.shadows.items()},
                features=pending.features[0] if deferred or any(step.shadows.values()) else None,
                boundary=step.in_force,
                frame=frame,
                messages=self.link(pending.end),
            )
        )

    def conversation(self, conversation: Conversation) -> None:
        messages, frame = self.link(chain(conversation.messages)), self._frame([], conversation.tools)
        fields: dict[str, Any] = {"task": conversation.task, "outcome": conversation.reward, "frame": frame}
        self.add(ConversationRow(**self._common, **fields, id=digest(messages), messages=messages))

    def outcome(self, outcome: float, details: dict[str, Any]) -> None:
        self.add(OutcomeRow(**self._common, id="outcome", outcome=outcome, details=details))

    def link(self, end: Chain | None) -> str | None:
        missing = []
        while end and end.id not in self._stored:
            missing.append(end)
            end = end.before
        for link in reversed(missing):
            before, spliced = link.before.id if link.before else None, isinstance(link.item, Chain)
            item = self.link(link.item) or "" if spliced else self._item(link.item)
            link.id, message_id = digest(before, item), link.item.id if isinstance(link.item, BaseMessage) else None
            self._add_content(
                LinkRow(**self._common, id=link.id, before=before, item=item, message_id=message_id, spliced=spliced)
            )
            end = link
        return end.id if end else None

    def add(self, row: AnyRow) -> None:
        self.rows.append(redacted(row, self._redact) if self._redact else row)

    def _boundary(self, boundary: BoundaryRecord, pending: PendingStep, fields: dict[str, Any]) -> None:
        site, graph = pending.step.site, pending.step.graph_state or GraphState(values={})
        # A list or an object in the state often grows with the thread, so it too shares its beginning.
        maps = [key for key, value in graph.values.items() if isinstance(value, dict)]
        values = {key: list(value.items()) if key in maps else value for key, value in graph.values.items()}
        state = {k: self.link(chain(v)) if v and isinstance(v, list) else self._item(v) for k, v in values.items()}
        names = (as_message(message).response_metadata.get("model_name") for message in reversed(boundary.pre))
        row = dict(
            self._common | fields,
            **{name: getattr(site, name) for name in ("checkpoint", "namespace", "node", "messages_key")},
            **{name: getattr(boundary, name) for name in _COPIED},
            **_verdict(boundary.decision).model_dump(exclude={"compact"}),
            scheduled=graph.scheduled,
            converted=graph.converted,
            model=pending.step.frame.model or next(filter(None, names), None),
            usage=asdict(boundary.usage),
            redacted=False,
            transcript=self.link(pending.transcript),
            state=state,
            state_maps=maps,
            resumes_at=pending.resumes_at,
            replaced=pending.replaced,
            snapshot=pending.snapshot,
        )
        self.add(BoundaryRow.model_validate(row))

    def _frame(self, system: Sequence[str], tools: Sequence[Any]) -> str:
        return self._item([system, tools])

    def _item(self, item: Any) -> str:
        row: AnyRow
        if isinstance(item, BaseMessage):
            fields = {name: value for name, value in item if name == "content" or value not in (None, [], {})}
            fields.pop("id", None)
            row = MessageRow(**self._common, id="", data=as_data(fields))
        else:
            row = ValueRow(**self._common, id="", data=as_data(item))
        row = redacted(row, self._redact) if self._redact else row
        # The id is taken after redaction, or it could confirm a guess at what was removed.
        row = row.model_copy(update={"id": digest(row.kind, getattr(row, "data", None))})
        self._add_content(row)
        return row.id

    def _add_content(self, row: AnyRow) -> None:
        if row.id not in self._stored:
            self._stored.add(row.id)
            self.rows.append(row)


_COPIED = (
    *("id", "previous", "index", "outlines", "tokens_before", "tokens_after"),
    *("prompt_hash", "compressor_model", "fallback", "seconds"),
)


def _is_deferred(step: StepRecord) -> bool:
    over = step.decision.compact or step.signals.tokens > (step.decision.budget or step.signals.tokens)
    return over and not step.boundaries and step.tokens == step.signals.tokens


def _verdict(decision: Decision) -> Verdict:
    return Verdict(**{name: getattr(decision, name) for name in Verdict.model_fields})
