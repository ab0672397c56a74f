"""What is known before a boundary, as numbers. Serving, logging and training all use this one function."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from ._signals import Call, Signals

TOOL_KINDS = ("read", "write", "session")
RECENT = 5
"""How many of the latest tool calls count as recent."""

_SESSION_WORDS = {
    "login", "logout", "logon", "signin", "signout", "auth", "authenticate", "authorize", "session", "connect",
}  # fmt: skip
_READ_WORDS = {
    "get", "list", "search", "find", "read", "show", "view", "fetch", "lookup", "look", "query", "describe", "check",
    "count", "calculate", "think", "inspect", "browse", "grep", "open", "retrieve", "next",
}  # fmt: skip
_WRITE_WORDS = {
    "create", "add", "insert", "update", "edit", "modify", "change", "set", "write", "put", "patch", "post", "save",
    "delete", "remove", "cancel", "clear", "drop", "send", "submit", "book", "buy", "pay", "transfer", "refund",
    "return", "exchange", "move", "rename", "upload", "commit", "push", "merge", "deploy", "assign", "ship", "apply",
    "approve", "reject", "close", "publish", "install", "place", "mark", "reply", "append", "replace",
}  # fmt: skip

_CAMEL_CASE_GAP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SPLIT_SESSION_WORD = re.compile(r"(log|sign)[\W_](in|out|on)(?![a-z])")  # such as log_in or sign-out
_WORD = re.compile(r"[a-z]+")


def kind_of_tool(name: str, declared: Mapping[str, str], default: str = "read") -> str:
    """Return the tool's declared kind, or else guess it from the words of its name.

    A session word anywhere in the name wins. Otherwise the first known verb decides, or else the default.
    """
    if name in declared:
        return declared[name]
    words = _words_in(name)
    if _SESSION_WORDS.intersection(words):
        return "session"
    for word in words:
        if word in _WRITE_WORDS:
            return "write"
        if word in _READ_WORDS:
            return "read"
    return default


def _words_in(name: str) -> list[str]:
    spaced = _CAMEL_CASE_GAP.sub(" ", name).lower()
    joined = _SPLIT_SESSION_WORD.sub(r"\1\2", spaced)
    return _WORD.findall(joined)


def features(signals: Signals) -> dict[str, int]:
    """Describe a step by the numbers that a risk model reads, and that the log keeps.

    All are whole numbers, so that a tree's thresholds fall the same way in every floating-point precision.

    `steps`, `boundaries`, `first_boundary` and `steps_since_boundary` say how far the run has gone. `tokens`,
    `messages`, `last_observation_tokens` and `user_spoke_last` describe the view and its newest turn.

    `has_written`, `writes`, `reads`, `session_calls` and `distinct_tools` count the tool calls so far.
    `last_call_wrote`, `last_call_failed`, `calls_since_write` and `same_tool_in_a_row` describe their order.

    `recent_errors` and `recent_repeats` count among the last five calls. `literals_leaving` counts the literals in
    those calls' arguments that are in no message that must stay.

    Args:
        signals: What a trigger is told at that step.
    """
    activity = signals.activity()
    calls = activity.calls
    recent = calls[-RECENT:]
    last_call = calls[-1] if calls else None
    kinds = Counter(call.kind for call in calls) + Counter(activity.removed)
    return {
        "steps": signals.steps,
        "boundaries": signals.boundaries,
        "first_boundary": int(not signals.boundaries),
        "steps_since_boundary": signals.steps_since_boundary,
        "tokens": signals.tokens,
        "messages": signals.messages,
        "last_observation_tokens": activity.last_observation_tokens,
        "user_spoke_last": int(activity.user_spoke_last),
        "has_written": int(kinds["write"] > 0),
        "writes": kinds["write"],
        "reads": kinds["read"],
        "session_calls": kinds["session"],
        "distinct_tools": len({call.name for call in calls}),
        "last_call_wrote": int(last_call is not None and last_call.kind == "write"),
        "last_call_failed": int(last_call is not None and last_call.failed),
        "calls_since_write": _streak(calls, lambda call: call.kind != "write"),
        "same_tool_in_a_row": _streak(calls, lambda call: call.name == calls[-1].name),
        "recent_errors": len([call for call in recent if call.failed]),
        "recent_repeats": len([call for call in recent if call.repeated]),
        "literals_leaving": activity.literals_leaving,
    }


def _streak(calls: Sequence[Call], matches: Callable[[Call], bool]) -> int:
    """Count how many calls in a row match, going back from the latest."""
    count = 0
    for call in reversed(calls):
        if not matches(call):
            break
        count += 1
    return count


FEATURES = tuple(features(Signals(tokens=0)))
"""The features' names, in the order that a risk model holds them."""
