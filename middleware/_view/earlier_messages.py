"""Choose the user's earlier messages that stay word for word, within their share of the budget."""

from typing import NamedTuple

from .._messages import largest, text_of
from .rewriting import bridge
from .standing import has_users_words, is_final_reply
from .view import View

_LEAST_SHORTENED = 64
_NOTICE_TOKENS = 20


class Kept(NamedTuple):
    """A turn that stays before the cut."""

    at: int
    tokens: int
    characters: int | None = None
    """How much of its text is shown, or None for the message as it is."""


def earlier_user_messages(view: View, cut: int, room: int) -> list[Kept]:
    """They are taken newest first with none skipped, so that no message is seen without a later correction of it."""
    candidates = _candidates(view, cut, room)
    if not candidates:
        return []
    per_message = view.layout.counter.entries(bridge("user", "user", view.turns, answered=True))

    def total(longest: int) -> int:
        return sum(min(message.tokens, longest) + per_message for message in candidates)

    # One paste must not shut out many short rules, so the longest messages are shortened first.
    longest = max(largest(room, lambda longest: total(longest) <= room), room // 4, _LEAST_SHORTENED)
    kept = []
    for message in candidates:
        limit = min(longest, room - per_message)
        if message.tokens > limit and limit < _LEAST_SHORTENED:
            break
        message = within(view, message.at, limit)
        kept.append(message)
        room -= message.tokens + per_message
    return kept


def within(view: View, at: int, tokens: int) -> Kept:
    """The message, shortened if it is over this size, and with any secret in it hidden."""
    counter = view.layout.counter
    entry = view.own_turns[at].entries[0]
    size = counter.entries([entry])
    text = text_of(entry.message.content)
    concealed = view.layout.conceal(text)
    if size <= tokens and concealed == text:
        return Kept(at, size)

    characters = len(concealed)
    while True:
        size = counter.entries([view.shortened(entry, characters)])
        if size <= tokens or not characters:
            return Kept(at, size, characters)
        characters = max(0, characters * (tokens - _NOTICE_TOKENS) // size)


def _candidates(view: View, cut: int, room: int) -> list[Kept]:
    """The user's messages before the cut that need not stay, newest first, and each text once."""
    standing = view.standing(cut)
    seen: set[str] = set()
    candidates = []
    room_for_asides = room // 2  # what arrives in the middle of work may be a framework's, at every step
    for at in reversed(range(cut)):
        if view.turns[at].role != "user" or not has_users_words(view.own_turns[at]):
            continue
        entry = view.own_turns[at].entries[0]
        text = text_of(entry.message.content)
        is_new = bool(text) and text not in seen
        seen.add(text)
        if not is_new or at in standing:
            continue
        tokens = view.layout.counter.entries([entry])
        if _interrupts_work(view, at):
            if room_for_asides <= 0:
                continue
            room_for_asides -= min(tokens, room // 4) + _NOTICE_TOKENS
        candidates.append(Kept(at, tokens))
    return candidates


def _interrupts_work(view: View, at: int) -> bool:
    for turn in reversed(view.turns[:at]):
        if turn.role == "assistant":
            return len(turn.entries) > 1 and not is_final_reply(turn)
    return False
