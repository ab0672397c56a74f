"""Guess whether a call changed something, which decides how long its line stays in the view."""

import re
from collections.abc import Mapping

from pairctx.triggers._features import kind_of_tool

from .._messages import Action

CHANGES = 2
MAY_CHANGE = 1
READS = 0

_READING_PROGRAM = re.compile(
    r"(?:cd|ls|cat|head|tail|grep|rg|find|wc|pwd|tree|nl|sort|view|which|echo|sed -n)\b"
    r"|git (?:diff|log|show|status|grep)\b"
)
_WRITING_COMMAND = re.compile(
    r"(?<![\d&=-])>(?!\s*/dev/null)|\bsed -i| -delete\b|\b(?:rm|mv|cp|tee|git (?:commit|push|checkout))\b"
)
_OTHER_CHANGES = re.compile(r"charge|mail|notify|purchase|issue_|schedul|invite|grant|revoke", re.IGNORECASE)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_METHOD_CALL = re.compile(r"\.(\w{1,100})\(")
_METHODS_OF_PLAIN_VALUES = {*dir(list), *dir(dict), *dir(set), *dir(str)}


def weight_of(action: Action, tool_kinds: Mapping[str, str]) -> int:
    """Where one tool runs any command, action or code, the argument says what a call does, and the name does not."""
    if action.name in tool_kinds:
        return _weight_of_name(action.name, tool_kinds)
    if command := text_argument(action, "command"):
        return _weight_of_command(command)

    weight = _weight_of_name(action.name, tool_kinds)
    if weight != MAY_CHANGE:
        return weight
    if from_first_change(text_argument(action, "code")):
        return CHANGES
    verb = text_argument(action, "action")
    return _weight_of_name(verb, {}) if verb.isidentifier() else MAY_CHANGE


def text_argument(action: Action, name: str) -> str:
    value = action.args.get(name) if isinstance(action.args, dict) else None
    return value if isinstance(value, str) else ""


def from_first_change(code: str) -> str:
    """Return the code from the first line that calls a method named for a change, or "" if there is none."""
    for call in _METHOD_CALL.finditer(code):
        if call[1] not in _METHODS_OF_PLAIN_VALUES and kind_of_tool(call[1], {}) == "write":
            return code[code.rfind("\n", 0, call.start()) + 1 :]
    return ""


def _weight_of_name(name: str, tool_kinds: Mapping[str, str]) -> int:
    kind = kind_of_tool(name, tool_kinds, default="unknown")
    if kind == "unknown":
        return CHANGES if _OTHER_CHANGES.search(name) else MAY_CHANGE
    return READS if kind == "read" else CHANGES


def _weight_of_command(command: str) -> int:
    """A shell's or an editor's name does not say what one call of it does."""
    unquoted = _QUOTED.sub("", _without_document(command))
    if _WRITING_COMMAND.search(unquoted):
        return CHANGES
    if all(_READING_PROGRAM.match(step.strip()) for step in re.split(r"&&|\|\|?|[;\n]", unquoted.strip())):
        return READS
    is_editors_verb = command.isidentifier() and kind_of_tool(command, {}) == "write"
    return CHANGES if is_editors_verb else MAY_CHANGE


def _without_document(command: str) -> str:
    """The text after a "<<" is data for the command, and no command itself."""
    first_line = command.partition("\n")[0]
    if "<<" in first_line:
        return first_line  # it may go on to redirect the output
    return command.partition("<<")[0]
