"""The agent's tool calls, each with its result."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from ._content import calls_of, text_of
from ._entries import answers_of

ErrorRule = Callable[[BaseMessage], bool]


def is_error(result: BaseMessage) -> bool:
    """An error status, or a result that starts with "Error"."""
    text = text_of(result.content).lstrip()
    return getattr(result, "status", None) == "error" or text.startswith(("Error", "[error]"))


@dataclass(frozen=True)
class ErrorPattern:
    """An error status, or a result in which the pattern is found."""

    pattern: str

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise ValueError(f"{self.pattern!r} is not a regular expression: {error}") from None

    def __call__(self, result: BaseMessage) -> bool:
        return getattr(result, "status", None) == "error" or bool(re.search(self.pattern, text_of(result.content)))


@dataclass
class Action:
    name: str
    args: Any
    result: BaseMessage | None = None

    @cached_property
    def key(self) -> str:
        """Equal for calls with the same name and arguments, in any order."""
        return json.dumps([self.name, self.args], sort_keys=True, default=str)


def actions_in(messages: Iterable[BaseMessage]) -> list[Action]:
    actions: list[Action] = []
    waiting: list[tuple[str, Action]] = []
    for message in messages:
        if calls := calls_of(message):
            waiting = [(call["id"], Action(call["name"] or "", call["args"])) for call in calls]
            actions += (action for _, action in waiting)
        for call_id in answers_of(message):
            if action := next((a for waits_for, a in waiting if waits_for == call_id and a.result is None), None):
                action.result = message
    return actions
