"""A short line for each folded call, with its outcome, so that nothing is sent or paid twice."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._messages import Action, digest, map_strings, outcome_of, text_of, to_json, without_colours
from .call_weights import CHANGES, READS, from_first_change, text_argument, weight_of

_HEADING = "Calls already made, oldest first:"
_MORE = "…"
_LONGEST_ARGUMENTS = 160
_LONGEST_SIDE_ARGUMENT = 60
_LONGEST_RESULT = 100
_LONGEST_SOURCE = 4_000
_MOST_TALLIES = 8

_LONG_PATH = re.compile(r"(?<![^\s=\"'])/[\w./@+-]{30,}(?=(?:/[\w.@+-]+){3})")
_SIGN_OF_CAUSE = re.compile(r"\W*+(?:[\w.]*(?:error|exception)|fatal|fail(?:ed|ure)?)\b\W*+\w", re.IGNORECASE)
_BARE_TAGS = re.compile(r"</?\w+>|<returncode>0</returncode>")


class CallLine(NamedTuple):
    """Checkpoints store these fields by name, so none can be renamed."""

    tool: str
    arguments: str
    outcome: str
    result: str
    """The start of the result's most telling line. A read has none, unless it failed."""
    weight: int
    times: int = 1
    digest: str = ""
    """It tells calls apart whose arguments look alike once they are shortened."""

    @property
    def is_tally(self) -> bool:
        """Whether it only counts a tool's calls that have no line of their own."""
        return self.arguments == _MORE

    def __str__(self) -> str:
        times = f" {self.times} times" if self.times > 1 else ""
        last = "; last" if self.times > 1 else ""
        result = f"{last}: {self.result}" if self.result else ""
        return f"{self.tool}({self.arguments}) {self.outcome}{times}{result}"


def line_for(action: Action, tool_kinds: Mapping[str, str], conceal: Callable[[str], str]) -> CallLine:
    arguments = _arguments(action.args, conceal)
    outcome = outcome_of(action)
    weight = weight_of(action, tool_kinds)
    if "skill" in action.name.lower() or "SKILL.md" in arguments:
        weight = CHANGES  # the agent must know that it had loaded one, or it will not load it again

    runs_a_program = weight > READS and " " in text_argument(action, "command")
    result = ""
    if action.result and (outcome != "returned" or weight == CHANGES or runs_a_program):
        line = _telling_line(conceal(text_of(action.result.content)), outcome, from_the_end=runs_a_program)
        result = _start_of(_with_short_paths(line), _LONGEST_RESULT)
    return CallLine(action.name, arguments, outcome, result, weight, digest=digest(action.key)[:8])


def grouped(lines: Iterable[CallLine]) -> list[CallLine]:
    """Join the repeats of a call that ended alike. Each stands where it was last made.

    A test that ran before a change and after it is two lines, since the order is then what matters.
    """
    groups: dict[Hashable, CallLine] = {}
    changes = 0
    last_change = ""
    for line in lines:
        if line.weight == CHANGES and line.digest != last_change:
            changes += 1
            last_change = line.digest
        is_timeless = line.weight == READS or line.is_tally
        key = (line.tool, line.digest, line.outcome, None if is_timeless else changes)
        earlier = groups.pop(key, None)
        groups[key] = line._replace(times=line.times + earlier.times) if earlier else line
    return list(groups.values())


def best_of(lines: Sequence[CallLine], count: int) -> list[CallLine]:
    """The `count` lines that matter most, in order, after a tally for each tool of the calls that are left out."""
    single = [at for at, line in enumerate(lines) if not line.is_tally]
    chosen = set(sorted(single, key=lambda at: (lines[at].weight, at), reverse=True)[:count])
    times: Counter[tuple[str, str]] = Counter()
    weights: dict[str, int] = {}
    for at, line in enumerate(lines):
        if at not in chosen:
            times[line.tool, line.outcome] += line.times
            weights[line.tool] = max(line.weight, weights.get(line.tool, READS))
    tallies = [CallLine(tool, _MORE, outcome, "", weights[tool], total) for (tool, outcome), total in times.items()]
    return tallies + [lines[at] for at in sorted(chosen)]


def render_calls(lines: Sequence[CallLine], *, least_weight: int = READS) -> str:
    """A tool's tally gets a line if the tool has at least this weight. All other calls are counted together."""
    tallies = sorted([line for line in lines if line.is_tally], key=lambda line: -line.weight)
    listed = [line for line in tallies if line.weight >= least_weight][:_MOST_TALLIES]
    listed += [line for line in lines if not line.is_tally]
    if not listed:
        return ""
    others = sum(line.times for line in lines) - sum(line.times for line in listed)
    ending = [f"({others} more not listed)"] if others else []
    return "\n".join([_HEADING, *map(str, listed), *ending])


def _arguments(args: Any, conceal: Callable[[str], str]) -> str:
    """The first long argument is cut short and later ones are left out, since short ones say more: to whom, where."""
    if not isinstance(args, dict):
        return _start_of(conceal(str(args)), _LONGEST_ARGUMENTS)
    parts = []
    room = _LONGEST_ARGUMENTS
    for name, value in args.items():
        text = conceal(value if isinstance(value, str) else to_json(map_strings(value, conceal)))
        text = _with_short_paths(text[:_LONGEST_SOURCE])
        if name == "code":
            text = _telling_code(text)
        with_key = f"{name}: {text[:_LONGEST_ARGUMENTS]}\n{to_json({name: text[:_LONGEST_ARGUMENTS]})}"
        if conceal(with_key) != with_key:
            text = _MORE  # a pattern knows the secret by its key
        if name == "command" and "<<" not in text:
            text = text.strip().replace("\n", " ⏎ ")  # a later line may be the one that matters
        is_values = not isinstance(value, str) or len(text.split()) == 1 or "@" in text
        stays_whole = len(text) <= (_LONGEST_ARGUMENTS if is_values else _LONGEST_SIDE_ARGUMENT) and "\n" not in text
        if not stays_whole:
            text = _start_of(text, room)
            room = 0
        parts.append(f"{name}={text}")
    return ", ".join(parts)


def _telling_code(code: str) -> str:
    """A program's first line is often an import. The agent must rather see the call that changed something."""
    rest = from_first_change(code)
    if not rest:
        return code
    skipped = "" if rest == code else f"{_MORE} "
    return skipped + " ".join(rest.replace("\n", " ⏎ ").split())


def _with_short_paths(text: str) -> str:
    """The end of a long path tells files apart. The whole of it is a literal."""
    return _LONG_PATH.sub(_MORE, text)


def _telling_line(text: str, outcome: str, *, from_the_end: bool) -> str:
    """The last line that names an error, or else the first line. A program says how it went in its last."""
    if len(text) > 2 * _LONGEST_SOURCE:
        text = f"{text[:_LONGEST_SOURCE]}\n{text[-_LONGEST_SOURCE:]}"
    lines = [line.strip() for line in without_colours(text).splitlines()]
    lines = [line for line in lines if any(map(str.isalnum, line)) and not _BARE_TAGS.fullmatch(line)]
    if len(lines) <= 1:
        return "".join(lines)
    if outcome == "failed":
        for line in reversed(lines):
            if _SIGN_OF_CAUSE.match(line):
                return line
    if from_the_end:
        return f"{_MORE} {lines[-1]}"
    return f"{lines[0]}\n{_MORE}"


def _start_of(text: str, length: int) -> str:
    """The text's first line, cut between words if it is too long. A mark shows that there was more."""
    text = text.strip()
    line = text.partition("\n")[0]
    if len(line) > length:
        line = line[: length + 1].rpartition(" ")[0]
    return text if line == text else f"{line} {_MORE}".lstrip()
