"""Measure the requests of one recorded conversation: what they still showed, and what they would have cost.

Nothing here knows of the engine, so a benchmark can measure another tool in the same way. A message is read once,
however many requests hold it.
"""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from langchain_core.messages import BaseMessage, ChatMessage

from pairctx.middleware._messages import answers_of, calls_of, full_text, leaves, text_of

# Prices are in plain input tokens, for each token.
CACHE_READ_PRICE = 0.1
CACHE_WRITE_PRICE = 1.25
OUTPUT_PRICE = 5

MIN_ID_LENGTH = 5
MIN_DETAIL_LENGTH = 6
MAX_DETAIL_LENGTH = 200
MIN_LINE_LENGTH = 25

_RUN = re.compile(rf"[A-Za-z0-9_./-]{{{MIN_DETAIL_LENGTH},}}")
_END_MARKS = "./-"
_UNLIKE_A_WORD = re.compile(r"[0-9_/.]|[a-z][A-Z]")
_CHUNK_LENGTH = 8_000


class Charge(NamedTuple):
    """This is the size of a request, and how much of it a cache serves."""

    tokens: int = 0
    cached: int = 0

    @property
    def price(self) -> float:
        return CACHE_READ_PRICE * self.cached + CACHE_WRITE_PRICE * (self.tokens - self.cached)


class Need(NamedTuple):
    """This is something that a reply took from its history."""

    kind: Literal["detail", "line"]
    value: str
    in_view: bool


@dataclass
class Recall:
    """This counts what the replies took from their history, and how much of that their requests showed."""

    needed: int = 0
    in_view: int = 0

    def add(self, values: Sequence[str], view: "_Text") -> None:
        self.needed += len(values)
        for value in values:
            if value in view:
                self.in_view += 1


class Measures:
    """This keeps the score of one conversation. Call `add_history` and then `add_request` for each recorded reply.

    `count` gives the tokens of one message. A message must not be edited once it has been given.
    """

    def __init__(self, count: Callable[[BaseMessage], int]) -> None:
        self.ids = Recall()
        self.details = Recall()
        self.lines = Recall()
        self.cost = 0.0
        self.cost_uncompacted = 0.0
        self.last_charge = Charge()
        self.last_charge_uncompacted = Charge()
        self._count = count
        self._history = _History()
        self._request = _Messages()

    def add_history(self, messages: Iterable[BaseMessage]) -> None:
        """Take in the messages that were recorded since the last request, starting with its reply."""
        for message in messages:
            self._history.add(self._read(message))

    def add_request(self, sent: Sequence[BaseMessage], reply: BaseMessage, *, over_budget: bool) -> None:
        """Charge for the request. If the history is over the budget, also look in it for what the reply used."""
        cached = self._take_request(sent)
        self.last_charge = Charge(self._request.tokens, cached)
        self.last_charge_uncompacted = Charge(self._history.tokens, cached=self.last_charge_uncompacted.tokens)
        self.cost += self.last_charge.price
        self.cost_uncompacted += self.last_charge_uncompacted.price
        if not over_budget:
            return

        arguments = string_arguments(reply)
        self.ids.add(self._history.ids_in(arguments), self._request.json_text)
        self.details.add(self._history.details_in(arguments), self._request.text)
        self.lines.add(self._history.lines_in(arguments), self._request.text)

    def needs_of(self, reply: BaseMessage) -> list[Need]:
        """Return what the reply to the last request took from its history, over the budget or not."""
        arguments = string_arguments(reply)
        view = self._request.text
        details = [Need("detail", value, value in view) for value in self._history.details_in(arguments)]
        lines = [Need("line", value, value in view) for value in self._history.lines_in(arguments)]
        return sorted(details + lines)

    def add_summary(self, *, input_tokens: int, output_tokens: int) -> None:
        """Charge for a summary, whose request no cache serves."""
        self.cost += input_tokens + OUTPUT_PRICE * output_tokens

    def _read(self, message: BaseMessage) -> "_Reading":
        known = self._history.by_identity.get(id(message)) or self._request.by_identity.get(id(message))
        return known or _Reading(message, self._count(message))

    def _take_request(self, sent: Sequence[BaseMessage]) -> int:
        """Make this the current request. Return the tokens of the leading messages that the last one had too."""
        last = self._request
        if last.is_start_of(sent):
            cached = last.tokens
            for message in sent[len(last.messages) :]:
                last.add(self._read(message))
            return cached

        request = _Messages()
        for message in sent:
            request.add(self._read(message))
        self._request = request
        return _shared_tokens(request.readings, last.readings)


def string_arguments(message: BaseMessage) -> list[str]:
    """Return each string in the arguments of the message's calls, however deeply it is nested."""
    strings = []
    for call in calls_of(message):
        for _, value in leaves(call["args"]):
            if isinstance(value, str):
                strings.append(value)
    return strings


def measured_text(message: BaseMessage) -> str:
    """Return the content, and the calls' names and string arguments, unescaped."""
    content = text_of(message.content)
    names = [call["name"] or "" for call in calls_of(message)]
    if not names:
        return content
    return "\n".join([content, *names, *string_arguments(message)])


def plain_text(messages: Iterable[BaseMessage]) -> str:
    return "\n".join(map(measured_text, messages))


def is_id(argument: str) -> bool:
    return len(argument) >= MIN_ID_LENGTH and " " not in argument and any(map(str.isdigit, argument))


def details_in(text: str) -> set[str]:
    return set(filter(_is_detail, _runs_in(text)))


def lines_in(text: str) -> list[str]:
    """Return the lines that are long enough to count as quoted, each once."""
    lines = dict.fromkeys(map(str.strip, text.splitlines()))
    return [line for line in lines if len(line) >= MIN_LINE_LENGTH]


def _is_detail(run: str) -> bool:
    return MIN_DETAIL_LENGTH <= len(run) <= MAX_DETAIL_LENGTH and bool(_UNLIKE_A_WORD.search(run))


def _runs_in(text: str) -> set[str]:
    return {run.strip(_END_MARKS) for run in set(_RUN.findall(text))}


def _shared_tokens(request: Sequence["_Reading"], last_request: Sequence["_Reading"]) -> int:
    tokens = 0
    for reading, last in zip(request, last_request, strict=False):
        if reading is not last and reading.as_sent != last.as_sent:
            break
        tokens += reading.tokens
    return tokens


@dataclass
class _Reading:
    """This holds what has been worked out about a message. It keeps the message alive, so its `id()` is not reused."""

    message: BaseMessage
    tokens: int

    @cached_property
    def text(self) -> str:
        return measured_text(self.message)

    @cached_property
    def json_text(self) -> str:
        """This has the calls as JSON, so that an id is also found where it was a number or a key."""
        if not calls_of(self.message):
            return self.text
        return full_text(self.message)

    @cached_property
    def as_sent(self) -> tuple[object, ...]:
        """This is what a provider's cache compares. The message's own id is never sent."""
        message = self.message
        calls = [(call["id"], call["name"], call["args"]) for call in calls_of(message)]
        return message.type, message.name, message.content, calls, answers_of(message)


class _Text:
    """This is the text of a list of messages that only grows. New messages are read when it is next searched."""

    def __init__(self, readings: Sequence[_Reading], text_of_reading: Callable[[_Reading], str]) -> None:
        self._readings = readings
        self._text_of_reading = text_of_reading
        self._taken = 0
        self._chunks: list[str] = []
        self._found: set[str] = set()
        self._missing: set[str] = set()

    def __contains__(self, value: str) -> bool:
        if value in self._found:
            return True
        if self._taken < len(self._readings):
            self._catch_up()
        if value in self._missing:
            return False
        if self._search(value):
            self._found.add(value)
            return True
        self._missing.add(value)
        return False

    def _catch_up(self) -> None:
        for reading in self._readings[self._taken :]:
            text = self._text_of_reading(reading)
            if self._chunks and len(self._chunks[-1]) < _CHUNK_LENGTH:
                self._chunks[-1] += f"\n{text}"
            else:
                self._chunks.append(text)
        self._taken = len(self._readings)
        self._missing.clear()

    def _search(self, value: str) -> bool:
        if "\n" in value:  # it may span two chunks
            return value in "\n".join(self._chunks)
        # A reply mostly uses what is recent.
        return any(value in chunk for chunk in reversed(self._chunks))


class _Messages:
    """These are messages in order, such as a request, with their size and their text."""

    def __init__(self) -> None:
        self.messages: list[BaseMessage] = []
        self.readings: list[_Reading] = []
        self.by_identity: dict[int, _Reading] = {}
        self.tokens = 0
        self.text = _Text(self.readings, lambda reading: reading.text)
        self.json_text = _Text(self.readings, lambda reading: reading.json_text)

    def add(self, reading: _Reading) -> None:
        self.messages.append(reading.message)
        self.readings.append(reading)
        self.by_identity[id(reading.message)] = reading
        self.tokens += reading.tokens

    def is_start_of(self, messages: Sequence[BaseMessage]) -> bool:
        return len(self.messages) <= len(messages) and all(map(operator.is_, self.messages, messages))


class _History(_Messages):
    """This is the conversation so far with nothing compacted, indexed for what a reply can have taken from it."""

    def __init__(self) -> None:
        super().__init__()
        self._runs: set[str] = set()
        self._results = _Messages()
        self._always_kept = _Messages()
        self._has_task = False

    def add(self, reading: _Reading) -> None:
        super().add(reading)
        self._runs |= _runs_in(reading.text)
        role = _role_of(reading.message)
        if role == "tool":
            self._results.add(reading)
        elif role == "system":
            self._always_kept.add(reading)
        elif role == "user" and not self._has_task:
            self._always_kept.add(reading)
            self._has_task = True

    def ids_in(self, arguments: Sequence[str]) -> list[str]:
        return [argument for argument in arguments if is_id(argument) and argument in self.json_text]

    def details_in(self, arguments: Sequence[str]) -> list[str]:
        seen_before = details_in("\n".join(arguments)) & self._runs
        return [detail for detail in seen_before if detail not in self._always_kept.text]

    def lines_in(self, arguments: Sequence[str]) -> list[str]:
        lines = lines_in("\n".join(arguments))
        return [line for line in lines if line in self._results.text and line not in self._always_kept.text]


def _role_of(message: BaseMessage) -> str:
    named_role = message.role if isinstance(message, ChatMessage) else message.type
    if named_role in ("system", "developer"):
        return "system"
    if named_role in ("ai", "assistant"):
        return "assistant"
    if named_role == "function" or answers_of(message):
        return "tool"
    return "user"
