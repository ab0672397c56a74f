"""What a recorded run went on to use, and which of that a view no longer held."""

from collections.abc import Iterable, Sequence

from langchain_core.messages import BaseMessage

from pairctx.middleware._literals import mentions
from pairctx.middleware._messages import actions_in, answers_of, calls_of, text_of

from .measures import MIN_LINE_LENGTH, _is_detail, _runs_in, string_arguments


def details_in(text: str) -> set[str]:
    return set(filter(_is_detail, _runs_in(text)))


def plain_text(messages: Iterable[BaseMessage]) -> str:
    """Return the messages' content and their calls' string arguments, unescaped."""
    parts = []
    for message in messages:
        parts += [text_of(message.content), *string_arguments(message)]
    return "\n".join(parts)


def missed(before: Sequence[BaseMessage], view: Sequence[BaseMessage], afterwards: Sequence[BaseMessage]) -> int:
    """Count what `before` held and `view` does not, and the messages `afterwards` then used or fetched again.

    A detail or a quoted line is used in a call's arguments. A result is fetched again by the same call, if that gives
    the same text: running the tests again after an edit is no such thing.
    """
    known = plain_text(before)
    results = plain_text(message for message in before if answers_of(message))
    answered = {(action.key, text_of(action.result.content)) for action in actions_in(before) if action.result}
    actions = iter(actions_in(afterwards))
    shown = plain_text(view)
    count = 0
    for message in afterwards:
        arguments = "\n".join(string_arguments(message))
        for detail in details_in(arguments):
            if detail not in shown and mentions(known, detail):
                count += 1
        for line in set(map(str.strip, arguments.splitlines())):
            if len(line) >= MIN_LINE_LENGTH and line not in shown and line in results:
                count += 1
        for _ in calls_of(message):
            action = next(actions)
            result = text_of(action.result.content) if action.result else ""
            if (action.key, result) in answered and result not in shown:
                count += 1
        shown += f"\n{plain_text([message])}"
    return count
