"""One thread's rows, read back as boundaries and conversations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, SystemMessage, messages_from_dict

from pairctx.middleware._actions import actions_in, is_error
from pairctx.middleware._content import text_of
from pairctx.middleware._entries import as_message
from pairctx.middleware._rewriting import block_in

from .._importers import Conversation
from .rows import (
    AnyRow,
    BoundaryFacts,
    BoundaryRow,
    Content,
    ConversationRow,
    LinkRow,
    MessageRow,
    OutcomeRow,
    Resumption,
    Row,
    StepRow,
    WorkRow,
    timestamp,
)

HORIZON = 5
R = TypeVar("R", bound=Row)


class Boundary(Resumption):
    """A logged boundary. Messages are in the form that the graph held them in."""

    transcript: list[Any]
    pre: list[Any]
    post: list[Any]
    afterwards: list[Any]
    """What followed, up to the next boundary."""
    system: list[str]
    tools: list[dict[str, Any]]
    state: dict[str, Any]
    outcome: float | None

    @property
    def summary(self) -> str:
        """All that the view shows for the folded turns: the compressor's text and the literals."""
        return block_of(self.post) if self.redacted or "block" in self.outlines["post"] else ""

    @property
    def replayable_live(self) -> bool:
        return not (self.redacted or self.simulated)

    @property
    def _aftermath(self) -> dict[str, int]:
        """Of the first five tool calls afterwards: how many there were, failed, and had been made before."""
        seen = {action.key for action in actions_in(map(as_message, self.transcript))}
        counts = {"calls_after": 0, "errors_after": 0, "repeats_after": 0}
        for action in actions_in(map(as_message, self.afterwards))[:HORIZON]:
            counts["calls_after"] += 1
            counts["errors_after"] += bool(action.result and is_error(action.result))
            counts["repeats_after"] += action.key in seen
            seen.add(action.key)
        return counts

    def facts(self) -> dict[str, Any]:
        """All but the messages and the state, as JSON data."""
        derived = {
            "summary": self.summary,
            "outcome": self.outcome,
            "replayable_live": self.replayable_live,
            **self._aftermath,
        }
        return (
            {name: getattr(self, name) for name in BoundaryFacts.model_fields}
            | {"time": timestamp(self.time)}
            | derived
        )


@dataclass(frozen=True)
class Selection:
    """Which part of a log to take. A time with no zone is local."""

    threads: Sequence[str] = ()
    policy: str | None = None
    """A name, or a hash."""
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if isinstance(self.threads, str):
            object.__setattr__(self, "threads", [self.threads])
        if not all(isinstance(time, datetime | None) for time in (self.since, self.until)):
            raise TypeError("since and until must be datetimes, such as datetime.now() - timedelta(days=7)")

    def _takes(self, row: Row) -> bool:
        named = self.policy in (None, getattr(row, "policy", None), getattr(row, "policy_hash", None))
        after = not self.since or row.time >= self.since.astimezone()
        return named and after and (not self.until or row.time < self.until.astimezone())


class Thread:
    def __init__(self, name: str, rows: list[AnyRow]) -> None:
        self.name, self.rows = name, rows
        self._content = {row.id: row for row in rows if isinstance(row, Content)}
        self._messages: dict[str, BaseMessage] = {}

    def of(self, kind: type[R], selection: Selection | None = None) -> list[R]:
        return [row for row in self.rows if isinstance(row, kind) and (not selection or selection._takes(row))]

    @cached_property
    def outcome(self) -> float | None:
        outcomes = [row.outcome for row in self.of(OutcomeRow)] + [row.outcome for row in self.of(ConversationRow)]
        return next(iter(outcomes), None)

    def boundaries(self, selection: Selection | None = None) -> Iterator[Boundary]:
        for row in sorted(self.of(BoundaryRow, selection), key=lambda row: (row.time, row.index)):
            ending = self._endings.get(row.id)
            yield Boundary.model_construct(
                **{name: getattr(row, name) for name in Resumption.model_fields},
                **{name: self.load(getattr(row, name)) for name in ("transcript", "pre", "post")},
                **self._frame(row.frame),
                afterwards=self.load(_messages_of(ending))[row.resumes_at :] if ending else [],
                state={k: dict(self.load(v)) if k in row.state_maps else self.load(v) for k, v in row.state.items()},
                outcome=self.outcome,
            )

    def conversations(self) -> Iterator[Conversation]:
        """What was imported, and the latest that was recorded, without any that another one continues."""
        sources: list[ConversationRow | StepRow] = [*self.of(ConversationRow)]
        sources += [step for step in self.of(StepRow) if not step.simulated][-1:]
        by_end = {source.messages: source for source in sources}
        continued = {link.before for end in by_end for link in self._links(end)}
        for source in (source for end, source in by_end.items() if end and end not in continued):
            frame = self._frame(source.frame)
            boundaries = (
                {boundary.id: boundary for boundary in self.boundaries()} if isinstance(source, StepRow) else {}
            )
            history = unreplaced(self.load(source.messages), getattr(source, "boundary", None), boundaries)
            messages = [*map(SystemMessage, frame["system"]), *history]
            yield Conversation(self.name, messages, frame["tools"], source.task, self.outcome)

    def selected(self, selection: Selection) -> list[AnyRow]:
        """The selected rows with all that they need, each after what it refers to."""
        if selection == Selection(selection.threads):
            return list(self._with_content(self.rows))
        chosen: list[AnyRow] = [
            row for row in self.rows if not isinstance(row, Content | OutcomeRow) and selection._takes(row)
        ]
        boundaries = {row.id for row in chosen if isinstance(row, BoundaryRow)}
        chosen += (step for step in self.of(StepRow) if step.boundary in boundaries and not selection._takes(step))
        chosen += (
            work for work in self.of(WorkRow) if work.about.get("boundary") in boundaries and not selection._takes(work)
        )
        return list(self._with_content([*chosen, *self.of(OutcomeRow)])) if chosen else []

    def load(self, content_id: str | None) -> Any:
        row = self._content.get(content_id or "")
        if row is None or isinstance(row, LinkRow):
            return [item for link in reversed(list(self._links(content_id))) for item in self._items(link)]
        return row.data

    def _items(self, link: LinkRow) -> list[Any]:
        row = self._content.get(link.item)
        if not isinstance(row, MessageRow):
            return list(self.load(link.item)) if link.spliced else [self.load(link.item)]
        if link.id not in self._messages:
            self._messages[link.id] = message_from({**row.data, "id": link.message_id})
        return [self._messages[link.id]]

    def _frame(self, content_id: str) -> dict[str, Any]:
        system, tools = self.load(content_id)
        return {"system": system, "tools": tools}

    @cached_property
    def _endings(self) -> dict[str | None, StepRow | BoundaryRow]:
        """For each boundary, the row that saw the most of what followed it: the latest."""
        rows = [row for row in self.rows if isinstance(row, StepRow | BoundaryRow)]
        return {row.boundary if isinstance(row, StepRow) else row.previous: row for row in rows}

    def _links(self, end: str | None) -> Iterator[LinkRow]:
        while isinstance(link := self._content.get(end or ""), LinkRow):
            yield link
            end = link.before

    def _with_content(self, rows: Iterable[AnyRow]) -> Iterator[AnyRow]:
        sent: set[str | None] = {None}
        for row in rows:
            stack: list[AnyRow] = [] if isinstance(row, Content) else [row]
            while stack:  # a chain is far deeper than Python lets a recursion go
                needed = next((ref for ref in stack[-1]._references() if ref not in sent), None)
                sent.add(needed)
                if needed is None:
                    yield stack.pop()
                elif needed in self._content:
                    stack.append(self._content[needed])


def unreplaced(transcript: list[Any], latest: str | None, boundaries: dict[str, Boundary]) -> list[BaseMessage]:
    """The transcript with all that was removed from it, by the boundary `latest` or an earlier one, put back."""
    remaining = dict(boundaries)
    while boundary := remaining.pop(latest or "", None):
        if boundary.replaced:
            transcript = [*boundary.transcript, *transcript[boundary.resumes_at :]]
        latest = boundary.previous
    return list(map(as_message, transcript))


def block_of(view: Iterable[Any]) -> str:
    carrier = next((message for message in map(as_message, view) if message.type == "human"), None)
    return block_in(text_of(carrier.content)) if carrier else ""


def message_from(data: dict[str, Any]) -> BaseMessage:
    return messages_from_dict([{"type": data["type"], "data": data}])[0]


def _messages_of(row: StepRow | BoundaryRow) -> str | None:
    return row.messages if isinstance(row, StepRow) else row.transcript
