"""Count the tokens of a text: by tiktoken where its vocabulary can be had, else by a high estimate."""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import cache

from pairctx.triggers._log import log

from .._io import detach

_WAIT_SECONDS = 3
_PATIENT_SECONDS = 30
_WAITING = threading.Lock()
_loaded: list[Callable[[str], int]] = []  # asking the future at every count would take its lock
_CHUNK = 8_000
"""Text is counted in pieces, since tiktoken slows sharply on one long run, and a pattern's search holds the GIL."""
_ESTIMATED_TOKEN = re.compile(
    r" ?[B-DF-HJ-NP-TV-Zb-df-hj-np-tv-z]?[aeiou]{1,2}[b-df-hj-np-tv-z]{0,2}"
    r"| ?[A-Za-z]|\d{1,3}| {2,8}| ?[!-/:-~]|[\x00-\x7f]"
)


def estimate(text: str) -> int:
    """Count each syllable, digit group or mark, and each extra byte of a character outside ASCII."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return sum(len(_ESTIMATED_TOKEN.findall(chunk)) for chunk in _chunks(text)) + extra_bytes


def text_counter() -> Callable[[str], int]:
    """The best counter there is now. Only the first call in a process waits, and only briefly."""
    if not _loaded:
        loading = _loading()
        if not loading.done() or loading.exception():
            return estimate
        _loaded.append(loading.result())
    return _loaded[0]


def wait_for_vocabulary() -> bool:
    """Whether it is there. An experiment waits longer than an agent, so that its counts do not change midway."""
    with _WAITING:
        _wait_once()
    return text_counter() is not estimate


def _chunks(text: str) -> Iterator[str]:
    for at in range(0, len(text), _CHUNK):
        yield text[at : at + _CHUNK]


@cache
def _wait_once() -> None:
    wait([_loading()], _PATIENT_SECONDS)


@cache
def _loading() -> Future[Callable[[str], int]]:
    loading = detach(_load)  # tiktoken's download has no time limit
    if wait([loading], _WAIT_SECONDS).not_done or loading.exception():
        log(
            logging.WARNING,
            "pairctx.tokens.estimated",
            advice="tiktoken's o200k_base vocabulary is not available, so counts are estimates that err high. "
            "On a machine with network access, set TIKTOKEN_CACHE_DIR and run "
            "tiktoken.get_encoding('o200k_base'); copy that folder here and set TIKTOKEN_CACHE_DIR to it.",
        )
    return loading


def _load() -> Callable[[str], int]:
    import tiktoken

    encode = tiktoken.get_encoding("o200k_base").encode_ordinary

    def count(text: str) -> int:
        return sum(len(encode(chunk)) for chunk in _chunks(text))

    return count
