"""What a recorded run went on to use, and which of that a view no longer held."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from langchain_core.messages import BaseMessage

from pairctx.middleware._literals import mentions
from pairctx.middleware._messages import actions_in, answers_of, calls_of, text_of

from .measures import details_in, lines_in, plain_text, string_arguments


class Miss(NamedTuple):
    """Something that a call took from, or fetched again for, a part of its history that was out of view."""

    kind: Literal["detail", "line", "result"]
    value: str
    call: str


def missed(before: Sequence[BaseMessage], view: Sequence[BaseMessage], afterwards: Sequence[BaseMessage]) -> int:
    return len(list(misses_in(before, view, afterwards)))


def misses_in(
    before: Sequence[BaseMessage], view: Sequence[BaseMessage], afterwards: Sequence[BaseMessage]
) -> Iterator[Miss]:
    """Yield what `before` held and `view` does not, and the messages `afterwards` then used or fetched again.

    A detail or a quoted line is used in a call's arguments. A result is fetched again by the same call, if that gives
    the same text: running the tests again after an edit is no such thing.
    """
    known = plain_text(before)
    results = plain_text(message for message in before if answers_of(message))
    answered = {(action.key, text_of(action.result.content)) for action in actions_in(before) if action.result}
    actions = iter(actions_in(afterwards))
    shown = plain_text(view)
    for message in afterwards:
        arguments = "\n".join(string_arguments(message))
        names = ", ".join(dict.fromkeys(call["name"] or "" for call in calls_of(message)))
        for detail in sorted(details_in(arguments)):
            if detail not in shown and mentions(known, detail):
                yield Miss("detail", detail, names)
        for line in lines_in(arguments):
            if line not in shown and line in results:
                yield Miss("line", line, names)
        for call in calls_of(message):
            action = next(actions)
            result = text_of(action.result.content) if action.result else ""
            if (action.key, result) in answered and result not in shown:
                yield Miss("result", result, call["name"] or "")
        shown += f"\n{plain_text([message])}"
