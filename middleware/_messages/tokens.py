"""What messages cost the model. Each is counted once."""

import base64
import re
import threading
from collections.abc import Callable, Iterable

from cachetools import LRUCache, cached
from langchain_core.messages import BaseMessage, HumanMessage

from .content import Block, calls_of, full_text, leaves, media_in, media_kind
from .entries import Entry
from .vocabulary import text_counter

CountTokens = Callable[[list[BaseMessage]], int]

_REMEMBERED_MESSAGES = 20_000

# Providers differ, and their reported usage corrects these figures.
_PER_MESSAGE = 4
_PER_CALL = 6
_PER_IMAGE = 1_100
_PER_PAGE = 1_500
_BYTES_PER_PAGE = 150_000
_BYTES_PER_AUDIO_TOKEN = 500
_BYTES_PER_TEXT_TOKEN = 3


class TokenCounter:
    def __init__(self, custom: CountTokens | None = None) -> None:
        self._custom = custom
        if not custom:
            text_counter()  # any wait for the vocabulary happens here, not in a step
        remember = cached(LRUCache(_REMEMBERED_MESSAGES), key=_cache_key, lock=threading.Lock())
        self._count_once = remember(lambda entry, method: self._count(entry))

    def entries(self, entries: Iterable[Entry]) -> int:
        method = self._custom or text_counter()
        return sum(self._count_once(entry, method) for entry in entries)

    def text(self, text: str) -> int:
        if not text:
            return 0
        if self._custom:
            return self._custom([HumanMessage(text)])
        return text_counter()(text)

    def _count(self, entry: Entry) -> int:
        message = entry.message
        if self._custom:
            return self._custom([message])
        tokens = _PER_MESSAGE + _PER_CALL * len(calls_of(message)) + self.text(message.name or "")
        if not isinstance(message.content, str):
            tokens += sum(map(_media_tokens, media_in(message.content)))
        return tokens + self.text(full_text(message, reasoning=True))


def _cache_key(entry: Entry, method: object) -> tuple[str, object]:
    """The way of counting is part of the key, because the vocabulary may arrive late."""
    return entry.digest, method


def _media_tokens(block: Block) -> int:
    fields = [value for _, value in leaves(block) if isinstance(value, str)]
    if media_kind(block) == "image" or _has_mime_type(fields, "image"):
        return _PER_IMAGE
    data = _inline_data(fields)
    if media_kind(block) != "file":
        return max(_PER_IMAGE, len(data) // _BYTES_PER_AUDIO_TOKEN)
    if _has_mime_type(fields, "text"):
        return max(_PER_PAGE, len(data) // _BYTES_PER_TEXT_TOKEN)
    pages = len(re.findall(rb"/Type\s*/Page\b", data))
    if not pages:  # the page objects are compressed
        pages = max(1, len(data) // _BYTES_PER_PAGE)
    return _PER_PAGE * pages


def _has_mime_type(fields: list[str], kind: str) -> bool:
    return any(value.startswith((f"{kind}/", f"data:{kind}/")) for value in fields)


def _inline_data(fields: list[str]) -> bytes:
    try:
        return base64.b64decode(max(fields, key=len).rpartition(",")[2])
    except ValueError:  # a URL or a file id
        return b""
