"""What is known before a boundary, as numbers. Serving, logging and training all use this one function."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import takewhile

from ._signals import Signals

TOOL_KINDS = ("read", "write", "session")
RECENT = 5

_SESSION = {"login", "logout", "logon", "signin", "signout", "auth", "authenticate", "authorize", "session", "connect"}
_READS = {
    *("get", "list", "search", "find", "read", "show", "view", "fetch", "lookup", "look", "query", "describe", "check"),
    *("count", "calculate", "think", "inspect", "browse", "grep", "open", "retrieve", "next"),
}
_WRITES = {
    *("create", "add", "insert", "update", "edit", "modify", "change", "set", "write", "put", "patch", "post", "save"),
    *("delete", "remove", "cancel", "clear", "drop", "send", "submit", "book", "buy", "pay", "transfer", "refund"),
    *("return", "exchange", "move", "rename", "upload", "commit", "push", "merge", "deploy", "assign", "ship", "apply"),
    *("approve", "reject", "close", "publish", "install", "place", "mark", "reply", "append", "replace"),
}


def kind_of_tool(name: str, declared: Mapping[str, str]) -> str:
    """As declared, or else by the first word of the name that tells. A tool with no such word counts as a read."""
    if name in declared:
        return declared[name]
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[a-z]+", re.sub(r"(log|sign)[\W_](in|out|on)(?![a-z])", r"\1\2", spaced))
    if _SESSION.intersection(words):
        return "session"
    return next(("write" if word in _WRITES else "read" for word in words if word in _WRITES | _READS), "read")


def features(signals: Signals) -> dict[str, int]:
    """Whole numbers only, so that a tree's thresholds fall the same way in every precision."""
    activity = signals.activity()
    calls, recent = activity.calls, activity.calls[-RECENT:]
    kinds = Counter(call.kind for call in calls) + Counter(activity.removed)
    newest_first = calls[::-1]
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
        "last_call_wrote": int(bool(calls) and calls[-1].kind == "write"),
        "last_call_failed": int(bool(calls) and calls[-1].failed),
        "calls_since_write": sum(1 for _ in takewhile(lambda call: call.kind != "write", newest_first)),
        "same_tool_in_a_row": sum(1 for _ in takewhile(lambda call: call.name == calls[-1].name, newest_first)),
        "recent_errors": sum(call.failed for call in recent),
        "recent_repeats": sum(call.repeated for call in recent),
        "literals_leaving": activity.literals_leaving,
    }


FEATURES = tuple(features(Signals(tokens=0)))
