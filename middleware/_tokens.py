"""What messages cost the model. Each is counted once."""

import base64
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from cachetools import LRUCache, cached
from langchain_core.messages import BaseMessage, HumanMessage

from ._content import Block, calls_of, full_text, leaves, media_in, media_kind
from ._entries import Entry
from ._vocabulary import text_counter

TokenCounter = Callable[[list[BaseMessage]], int]

# Providers differ, and their reported usage corrects these figures.
_PER_MESSAGE = 4
_PER_CALL = 6
_PER_IMAGE = 1_100
_PER_PAGE = 1_500
_BYTES_PER_PAGE = 150_000
_BYTES_PER_AUDIO_TOKEN = 500


class Counter:
    def __init__(self, custom: TokenCounter | None = None) -> None:
        self._custom = custom
        if not custom:
            text_counter()  # any wait for the vocabulary happens here, not in a step
        self._entry = cached(
            LRUCache(20_000), key=lambda entry, counter: (entry.digest, counter), lock=threading.Lock()
        )(lambda entry, counter: self._count(entry))

    def entries(self, entries: Iterable[Entry]) -> int:
        counter = self._custom or text_counter()  # part of the key, because the vocabulary may arrive late
        return sum(self._entry(entry, counter) for entry in entries)

    def text(self, text: str) -> int:
        if not text:
            return 0
        return self._custom([HumanMessage(text)]) if self._custom else text_counter()(text)

    def _count(self, entry: Entry) -> int:
        message = entry.message
        if self._custom:
            return self._custom([message])
        framing = _PER_MESSAGE + _PER_CALL * len(calls_of(message)) + self.text(message.name or "")
        media = 0 if isinstance(message.content, str) else sum(map(_media_tokens, media_in(message.content)))
        return framing + media + self.text(full_text(message, reasoning=True))


def _media_tokens(block: Block) -> int:
    fields = [value for _, value in leaves(block) if isinstance(value, str)]
    if media_kind(block) == "image" or any(value.startswith(("image/", "data:image/")) for value in fields):
        return _PER_IMAGE
    data = b""
    with suppress(ValueError):  # a URL or a file id, not inline data
        data = base64.b64decode(max(fields, key=len).rpartition(",")[2])
    if media_kind(block) != "file":
        return max(_PER_IMAGE, len(data) // _BYTES_PER_AUDIO_TOKEN)
    if any(value.startswith(("text/", "data:text/")) for value in fields):
        return max(_PER_PAGE, len(data) // 3)
    pages = len(re.findall(rb"/Type\s*/Page\b", data))  # none where the page objects are compressed
    return _PER_PAGE * (pages or max(1, len(data) // _BYTES_PER_PAGE))
