"""Shorten what must stay, when even that is more than the model accepts."""

from typing import NamedTuple

from .._messages import MOST_CHARACTERS_PER_TOKEN, entries_of, largest, media_in, to_json
from . import shares
from .earlier_messages import within
from .shares import part
from .view import View


def fit_to_window(view: View, budget: int, *, goal: int, most: int) -> View:
    """Bring the view down to `goal` tokens, or at least to `most`. Results give way before anyone's words do."""
    if _with_results_clipped(view, 0).tokens > most:
        view = _with_messages_shortened(view, min(part(budget, shares.OVERSIZED_MESSAGES), most))
    least = _with_results_clipped(view, 0).tokens + part(budget, shares.CLIPPED_RESULTS)
    goal = min(most, max(goal, least))
    longest = max(goal, 0) * MOST_CHARACTERS_PER_TOKEN
    characters = largest(longest, lambda characters: _with_results_clipped(view, characters).tokens <= goal)
    return _with_results_clipped(view, characters)


def media_bytes(view: View) -> int:
    return sum(_media_sizes(view, at).total for at in view.shown_positions)


def without_older_media(view: View) -> View:
    """Keep only media that the model has not seen yet, and of those the newest, up to half of all that there was."""
    sizes = {at: _media_sizes(view, at) for at in view.shown_positions}
    items_left = sum(size.items for size in sizes.values()) // 2
    bytes_left = sum(size.total for size in sizes.values()) // 2
    for at in reversed(view.shown_positions):
        items_left -= sizes[at].items
        bytes_left -= sizes[at].total
        if at < view.tail or items_left < 0 or bytes_left < 0:
            return view.with_state(last_without_media=view.turns[at].anchor).detached()
    return view


class _MediaSizes(NamedTuple):
    items: int
    total: int


def _media_sizes(view: View, at: int) -> _MediaSizes:
    sizes: list[int] = []
    for entry in view.shown_turn(at):
        sizes += [len(to_json(block)) for block in media_in(entry.message.content)]
    return _MediaSizes(len(sizes), sum(sizes))


def _with_results_clipped(view: View, characters: int) -> View:
    short_enough = max(characters // MOST_CHARACTERS_PER_TOKEN, shares.LEAST_BLOCK_TOKENS)
    clips = {}
    for entry in entries_of(view.turns[at] for at in view.shown_positions):
        if entry.role == "tool" and view.layout.counter.entries([entry]) > short_enough:
            clips[entry.digest] = characters
    return view.with_state(clips=clips)


def _with_messages_shortened(view: View, room: int) -> View:
    """Shorten the longest of the user's messages and the agent's plain replies, until together they fit."""
    sizes = {}
    for at in view.shown_positions:
        turn = view.turns[at]
        if turn.is_spoken and len(turn.entries) == 1 and not turn.unanswered:
            sizes[at] = view.layout.counter.entries(view.shown_turn(at))
    longest = largest(max(room, 0), lambda longest: sum(min(size, longest) for size in sizes.values()) <= room)
    longest = max(longest, 2 * shares.LEAST_BLOCK_TOKENS)

    shortened = dict(view.state.shortened)
    for at, size in sizes.items():
        characters = within(view, at, longest).characters if size > longest else None
        if characters is not None:
            shortened[view.turns[at].anchor] = characters
    return view.with_state(shortened=shortened)
