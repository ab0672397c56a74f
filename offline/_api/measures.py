"""Measure the requests of one recorded conversation: what they still showed, and what they would have cost.

Nothing here knows of the engine, so a benchmark can measure another tool in the same way. A message is read once,
however many requests hold it.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from langchain_core.messages import BaseMessage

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


@dataclass
class Recall:
    """This counts what the replies took from their history, and how much of that their requests showed."""

    needed: int = 0
    in_view: int = 0

    def add(self, values: Sequence[str], texts: Iterable[str]) -> None:
        if not values:
            return
        view = "\n".join(texts)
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
        self._count = count
        self._history = _History()
        self._last_request: list[_Reading] = []
        self._last_history_tokens = 0

    def add_history(self, messages: Iterable[BaseMessage]) -> None:
        """Take in the messages that were recorded since the last request, starting with its reply."""
        for message in messages:
            self._history.add(self._read(message))

    def add_request(self, sent: Sequence[BaseMessage], reply: BaseMessage, *, over_budget: bool) -> None:
        """Charge for the request. If the history is over the budget, also look in it for what the reply used."""
        request = self._read_request(sent)
        self._charge_for(request)
        self._last_request = request
        if not over_budget:
            return

        arguments = string_arguments(reply)
        self.ids.add(self._history.ids_in(arguments), (reading.json_text for reading in request))
        self.details.add(self._history.details_in(arguments), (reading.text for reading in request))
        self.lines.add(self._history.lines_in(arguments), (reading.text for reading in request))

    def add_summary(self, *, input_tokens: int, output_tokens: int) -> None:
        """Charge for a summary, whose request no cache serves."""
        self.cost += input_tokens + OUTPUT_PRICE * output_tokens

    def _read(self, message: BaseMessage) -> "_Reading":
        return _Reading(message, self._count(message))

    def _read_request(self, sent: Sequence[BaseMessage]) -> list["_Reading"]:
        last = {id(reading.message): reading for reading in self._last_request}
        request = []
        for message in sent:
            known = last.get(id(message)) or self._history.readings.get(id(message))
            request.append(known or self._read(message))
        return request

    def _charge_for(self, request: Sequence["_Reading"]) -> None:
        cached = 0
        for reading, last in zip(request, self._last_request, strict=False):
            if reading is not last and reading.as_sent != last.as_sent:
                break
            cached += reading.tokens
        self.cost += _price(sum(reading.tokens for reading in request), cached=cached)
        self.cost_uncompacted += _price(self._history.tokens, cached=self._last_history_tokens)
        self._last_history_tokens = self._history.tokens


def string_arguments(message: BaseMessage) -> list[str]:
    """Return each string in the arguments of the message's calls, however deeply it is nested."""
    strings = []
    for call in calls_of(message):
        for _, value in leaves(call["args"]):
            if isinstance(value, str):
                strings.append(value)
    return strings


def is_id(argument: str) -> bool:
    return len(argument) >= MIN_ID_LENGTH and " " not in argument and any(map(str.isdigit, argument))


def _is_detail(run: str) -> bool:
    return MIN_DETAIL_LENGTH <= len(run) <= MAX_DETAIL_LENGTH and bool(_UNLIKE_A_WORD.search(run))


def _runs_in(text: str) -> set[str]:
    return {run.strip(_END_MARKS) for run in set(_RUN.findall(text))}


def _price(tokens: int, *, cached: int) -> float:
    return CACHE_READ_PRICE * cached + CACHE_WRITE_PRICE * (tokens - cached)


@dataclass
class _Reading:
    """This holds what has been worked out about a message. It keeps the message alive, so its `id()` is not reused."""

    message: BaseMessage
    tokens: int

    @cached_property
    def text(self) -> str:
        """This is the content, and the calls' names and string arguments, unescaped."""
        names = [call["name"] or "" for call in calls_of(self.message)]
        return "\n".join([text_of(self.message.content), *names, *string_arguments(self.message)])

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


class _GrowingText:
    """This text is joined only when it is searched."""

    def __init__(self) -> None:
        self._pieces: list[str] = []

    def add(self, text: str) -> None:
        self._pieces.append(text)

    def __contains__(self, value: str) -> bool:
        if len(self._pieces) != 1:
            self._pieces = ["\n".join(self._pieces)]
        return value in self._pieces[0]


class _History:
    """This is the conversation so far with nothing compacted, indexed for what a reply can have taken from it."""

    def __init__(self) -> None:
        self.tokens = 0
        self.readings: dict[int, _Reading] = {}
        self._runs: set[str] = set()
        self._everything = _GrowingText()
        self._results = _GrowingText()
        self._always_kept = _GrowingText()
        self._has_task = False

    def add(self, reading: _Reading) -> None:
        self.tokens += reading.tokens
        self.readings[id(reading.message)] = reading
        self._runs |= _runs_in(reading.text)
        self._everything.add(reading.json_text)

        role = _role_of(reading.message)
        if role == "tool":
            self._results.add(reading.text)
        elif role == "system":
            self._always_kept.add(reading.text)
        elif role == "user" and not self._has_task:
            self._always_kept.add(reading.text)
            self._has_task = True

    def ids_in(self, arguments: Sequence[str]) -> list[str]:
        return [argument for argument in arguments if is_id(argument) and argument in self._everything]

    def details_in(self, arguments: Sequence[str]) -> list[str]:
        seen_before = _runs_in("\n".join(arguments)) & self._runs
        return [run for run in seen_before if _is_detail(run) and run not in self._always_kept]

    def lines_in(self, arguments: Sequence[str]) -> list[str]:
        lines = set(map(str.strip, "\n".join(arguments).splitlines()))
        quoted = []
        for line in lines:
            if len(line) >= MIN_LINE_LENGTH and line in self._results and line not in self._always_kept:
                quoted.append(line)
        return quoted


def _role_of(message: BaseMessage) -> str:
    named_role = getattr(message, "role", message.type)
    if named_role in ("system", "developer"):
        return "system"
    if named_role in ("ai", "assistant"):
        return "assistant"
    if named_role == "function" or answers_of(message):
        return "tool"
    return "user"
