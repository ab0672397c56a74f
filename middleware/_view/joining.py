"""Join many of the user's earlier messages into one.

Apart, each is followed by the same fixed reply, and a model that is shown dozens of those may learn to give it.
"""

from collections.abc import Sequence

from .._messages import Entry, Turn, blocks, text_of
from .placement import holds_block
from .rewriting import ANSWERED, written

_HEADING = "(Earlier messages from the user, word for word and oldest first. All have been replied to.)"
_BETWEEN = "\n\n---\n\n"
_LEAST_JOINED = 3


def with_earlier_messages_joined(entries: list[Entry], transcript: Sequence[Turn]) -> list[Entry]:
    """The first user message stays apart, and so does any that is more than plain text."""
    joined: list[Entry] = []
    run: list[Entry] = []  # plain messages and fixed replies, from a fixed reply on
    for entry in entries:
        if _is_fixed_reply(entry) or (run and _is_plain_message(entry)):
            run.append(entry)
            continue
        joined += [*_joined(run, transcript), entry]
        run = []
    return joined + _joined(run, transcript)


def _joined(run: list[Entry], transcript: Sequence[Turn]) -> list[Entry]:
    replies = [at for at, entry in enumerate(run) if _is_fixed_reply(entry)]
    if len(replies) <= _LEAST_JOINED:
        return run
    texts = [text_of(entry.message.content) for entry in run[: replies[-1]] if entry.role == "user"]
    message = written(transcript, role="user", content=_BETWEEN.join([_HEADING, *texts]))
    return [run[0], message, *run[replies[-1] :]]


def _is_fixed_reply(entry: Entry) -> bool:
    return entry.position is None and entry.message.content == ANSWERED


def _is_plain_message(entry: Entry) -> bool:
    message = entry.message
    if entry.role != "user" or entry.position is None or message.name:
        return False
    is_text = all(block.get("type") == "text" for block in blocks(message.content))
    return is_text and not holds_block(text_of(message.content))
