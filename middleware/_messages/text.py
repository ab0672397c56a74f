"""Quote and shorten text for a model to read."""

import re
from bisect import bisect_left
from collections.abc import Callable

BLOCK_TAG = "earlier_history"
"""This tag surrounds what a view shows in place of the folded turns."""

_TAGS = (BLOCK_TAG, "previous_summary", "system_prompt", "task", "history", "turn", "data")
_START_OF_OUR_TAG = re.compile(rf"<(?=\s*/?\s*(?:{'|'.join(_TAGS)})\b)", re.IGNORECASE)


def quote(tag: str, text: str, attributes: str = "") -> str:
    """Delimit the text so that nothing in it can close the quotation or open another of ours."""
    text = text.encode(errors="backslashreplace").decode()  # JSON can hold half a character, which no client sends
    escaped = _START_OF_OUR_TAG.sub("&lt;", text)
    return f"<{tag}{attributes}>\n{escaped}\n</{tag}>"


def clip(text: str, keep: int) -> str:
    """The head and tail of the text, `keep` characters in all, around a notice."""
    tail_length = keep // 3
    head = text[: keep - tail_length]
    tail = text[len(text) - tail_length :]
    clipped = f"{head}\n[... {len(text) - keep} characters omitted to fit the context ...]\n{tail}"
    return clipped if len(clipped) < len(text) else text


def largest(most: int, fits: Callable[[int], bool]) -> int:
    """The largest size up to `most` that fits, or 0."""
    if fits(most):
        return most
    return bisect_left(range(1, most), True, key=lambda size: not fits(size))
