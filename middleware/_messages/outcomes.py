"""How a call ended, as the agent is to be told.

This reads more signs than `is_error`, whose answers are features of stored risk models and so cannot change.
"""

import re
from typing import Literal

from .actions import Action, has_error_status, is_error
from .content import text_of

CallOutcome = Literal["returned", "failed", "refused", "no result"]

_OPENING = 300
_COMMAND = 4_000  # a notice of a timeout may first repeat the command
_REFUSAL = (
    r"\b(?:user|human|operator|reviewer)\b.{0,30}\b(?:reject|den(?:y|ied)|declin|refus|doesn't want|did not approve)"
)
_PASSIVE_REFUSAL = r"\b(?:rejected|denied|declined|refused|cancell?ed) by (?:the )?(?:user|human|operator|reviewer)"
_REFUSED = re.compile(rf"{_REFUSAL}|{_PASSIVE_REFUSAL}", re.IGNORECASE)
_OPENS_WITH_REFUSAL = re.compile(rf"\W*(?:the |tool |call |was )*(?:{_REFUSAL}|{_PASSIVE_REFUSAL})", re.IGNORECASE)
_OPENS_WITH_FAILURE = re.compile(
    r"""\W*(?:error\b(?!")|\w*(?:error|exception):|traceback\ \(|fatal:|failed\b(?!")|tool_use_error
        |invalid\ |no\ replacement\ was|could\ not\ |unable\ to\ |permission\ denied|timed\ out)
    |[^\n]*(?:command\ not\ found|command\b.*\btimed\ out)
    |\s*<returncode>-?[1-9]
    |\s*\{[^{\[]*?"(?:(?:ok|success)":\ ?false
        |status":\ ?"(?:error|failed)"
        |(?:exit_?code|return_?code)":\ ?-?[1-9]
        |error":\ ?(?:true|"[^"]|\{\s*"))""",
    re.IGNORECASE | re.VERBOSE,
)
_EXIT_CODE = re.compile(
    r"^\W*(?:command |process )?(?:exit(?:ed)?|failed)(?: with)?(?: exit)? (?:code|status):? -?[1-9]", re.I
)
_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception)\b")
_KILLED = re.compile(r"timed out and (?:has been|was) (?:killed|terminated)")


def outcome_of(action: Action) -> CallOutcome:
    """We cannot know that a call did its job, so one with no sign of failure has only "returned"."""
    if action.result is None:
        return "no result"
    text = text_of(action.result.content).strip()
    opening = text[:_OPENING]
    if _OPENS_WITH_REFUSAL.match(opening) or (has_error_status(action.result) and _REFUSED.search(opening)):
        return "refused"
    if is_error(action.result) or _OPENS_WITH_FAILURE.match(opening):
        return "failed"
    last_line = text.rpartition("\n")[2]
    ends_in_a_traceback = "Traceback (most recent call last)" in text and _EXCEPTION.match(last_line)
    if (
        ends_in_a_traceback
        or _EXIT_CODE.match(opening)
        or _EXIT_CODE.match(last_line)
        or _KILLED.search(text[:_COMMAND])
    ):
        return "failed"
    return "returned"
