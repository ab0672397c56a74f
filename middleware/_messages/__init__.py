"""Messages, turns, tool calls and tokens, in whatever form a graph holds them.

A rule that differs by provider goes in `providers.py`.
"""

from .actions import Action, ErrorPattern, ErrorRule, actions_in, has_error_status, is_error, judge_actions
from .content import (
    blocks,
    calls_of,
    full_text,
    leaves,
    map_strings,
    media_in,
    media_kind,
    text_of,
    to_json,
    without_results,
)
from .data import as_data, is_data
from .endings import abnormal_end, was_cut_off, was_refused
from .entries import Entry, answers_of, as_message, digest, rewrite
from .failures import (
    is_lasting,
    is_overflow,
    is_passing,
    is_too_many_bytes,
    is_too_many_media,
    reported_window,
    retry_after,
)
from .models import as_model, name_of, reply_limit, window_in_call, window_of
from .outcomes import outcome_of
from .providers import detached_reply, server_calls, server_results
from .text import (
    BLOCK_TAG,
    MOST_CHARACTERS_PER_TOKEN,
    clip,
    clip_between_sentences,
    largest,
    most_that_fit,
    quote,
    without_colours,
    without_notices,
)
from .tokens import CountTokens, TokenCounter
from .tools import schemas_of
from .turns import Turn, entries_of, split_turns, words_beside_results
from .vocabulary import wait_for_vocabulary

__all__ = [
    "BLOCK_TAG",
    "MOST_CHARACTERS_PER_TOKEN",
    "Action",
    "CountTokens",
    "Entry",
    "ErrorPattern",
    "ErrorRule",
    "TokenCounter",
    "Turn",
    "abnormal_end",
    "actions_in",
    "answers_of",
    "as_data",
    "as_message",
    "as_model",
    "blocks",
    "calls_of",
    "clip",
    "clip_between_sentences",
    "detached_reply",
    "digest",
    "entries_of",
    "full_text",
    "has_error_status",
    "is_data",
    "is_error",
    "is_lasting",
    "is_overflow",
    "is_passing",
    "is_too_many_bytes",
    "is_too_many_media",
    "judge_actions",
    "largest",
    "leaves",
    "map_strings",
    "media_in",
    "media_kind",
    "most_that_fit",
    "name_of",
    "outcome_of",
    "quote",
    "reply_limit",
    "reported_window",
    "retry_after",
    "rewrite",
    "schemas_of",
    "server_calls",
    "server_results",
    "split_turns",
    "text_of",
    "to_json",
    "wait_for_vocabulary",
    "was_cut_off",
    "was_refused",
    "window_in_call",
    "window_of",
    "without_colours",
    "without_notices",
    "without_results",
    "words_beside_results",
]
