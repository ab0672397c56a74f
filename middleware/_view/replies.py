"""The agent's short replies, each beside the request that it answered.

A short reply is usually a result: a figure, a name, a yes or a no. The turns that led to it can go, but an agent that
is shown a question without its own answer has to guess the answer again.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._messages import Entry, text_of, without_notices
from .rewriting import BRIDGES, is_bridge
from .standing import asks_a_question, has_users_words, is_final_reply, is_from_user

if TYPE_CHECKING:
    from .view import View

_HEADING = "Short replies already given, oldest first. Later turns may have changed these:"
_LONGEST_REPLY = 200
_LONGEST_REQUEST = 160
_STOP_WITH_NO_SPACE = re.compile(r"[\u3001\u3002\uff01\uff0c\uff1f]")  # in Chinese and Japanese


class Reply(NamedTuple):
    """Checkpoints store these fields by name, so none can be renamed."""

    request: str
    text: str
    anchor: str
    """It names the reply's turn, which may also be in view as it is."""


def short_replies(view: "View", start: int, conceal: Callable[[str], str]) -> list[Reply]:
    """Those from `start` to the cut. A longer reply is left to the summary, since a part of one could mislead."""
    replies = []
    for at in range(start, view.cut):
        turn = view.own_turns[at]
        if not is_final_reply(turn) or is_bridge(turn.entries[0]) or not _user_speaks_next(view, at):
            continue
        text = text_of(turn.entries[0].message.content).strip()
        was_noted = text.startswith(BRIDGES["assistant"])  # as an earlier view had it, in a replaced transcript
        if not 0 < len(text) <= _LONGEST_REPLY or asks_a_question(text) or was_noted:
            continue
        if request := _ends_of(conceal(_request_before(view, at))):
            replies.append(Reply(request, _on_one_line(conceal(text)), turn.anchor))
    return replies


def render_replies(newest_first: Sequence[Reply]) -> str:
    lines = [f"User: {_quoted(reply.request)} Reply: {_quoted(reply.text)}" for reply in reversed(newest_first)]
    return "\n".join([_HEADING, *lines]) if lines else ""


def _quoted(text: str) -> str:
    """Its own quotation marks are escaped, so that a user's words cannot pass for the agent's reply."""
    return json.dumps(text, ensure_ascii=False)


def _user_speaks_next(view: "View", reply: int) -> bool:
    """Where the agent goes on by itself, its reply was a draft or a remark, and what follows may correct it."""
    for turn in view.own_turns[reply + 1 :]:
        if turn.is_spoken:
            return is_from_user(turn)
    return False


def _request_before(view: "View", reply: int) -> str:
    """All that the user said since the reply before. Their last words alone may be a mere aside."""
    newest_first = []
    for at in reversed(range(reply)):
        turn = view.own_turns[at]
        if is_final_reply(turn):
            break
        if has_users_words(turn):
            newest_first.append(_words_of(view.speech(at)))
    return "\n".join(reversed(newest_first))


def _words_of(entry: Entry) -> str:
    """A name tells apart the people of a group chat, and the agents that speak in the user's role."""
    words = without_notices(text_of(entry.message.content))
    if entry.role == "user" and entry.message.name:
        return f"{entry.message.name}: {words}"
    return words


def _ends_of(request: str) -> str:
    """A long message says what it wants at its start or at its end. No word is cut, since it may be an id."""
    request = _on_one_line(request)
    if len(request) <= _LONGEST_REQUEST:
        return request
    request = _on_one_line(_STOP_WITH_NO_SPACE.sub(r"\g<0> ", request))
    half = _LONGEST_REQUEST // 2
    start = request[: half + 1].rpartition(" ")[0]
    end = request[-half - 1 :].partition(" ")[2]
    if not start and not end:
        return ""
    return f"{start} … {end}".strip()


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
