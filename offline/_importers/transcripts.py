"""Turn what was said into LangChain messages that a provider would take, with each result matched to its call."""

from itertools import count
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from .dialects import COMPACTION, merged
from .spans import Call, Said

STARTS_LATE = "the record starts in mid-conversation or after a summary, and what came before is not in it"


def transcript(system: str, history: list[Said]) -> list[BaseMessage]:
    messages: list[BaseMessage] = [SystemMessage(system)] if system else []
    numbers = count(1)
    for said, results in _turns(merged(_without_compactions(history))):
        if said.role == "system":
            messages.append(SystemMessage(said.text))
        elif said.role == "assistant":
            messages += _reply(said, results, numbers)
        else:
            messages.append(HumanMessage(_content(said)))
    return messages


def starts_late(history: list[Said]) -> bool:
    opening = history[0]
    return opening.role == "tool" or bool(opening.calls) or opening.name == COMPACTION


def _without_compactions(history: list[Said]) -> list[Said]:
    """A provider's summary stays only if it can be read, and the messages that it stands for are not there."""
    kept: list[Said] = []
    for said in history:
        if said.name != COMPACTION or (said.text and not kept):
            kept.append(said)
    return kept


def _turns(history: list[Said]) -> list[tuple[Said, list[Said]]]:
    """Group each reply with its results. A result that no call is left for stands alone, and is read as the user's."""
    turns: list[tuple[Said, list[Said]]] = []
    waiting = None
    for said in history:
        if said.role == "tool" and waiting and len(waiting[1]) < len(waiting[0].calls):
            waiting[1].append(said)
            continue
        turns.append((said, []))
        if said.calls:
            waiting = turns[-1]
    return turns


def _reply(said: Said, results: list[Said], numbers: "count[int]") -> list[BaseMessage]:
    reply = AIMessage(_content(said))
    messages: list[BaseMessage] = [reply]
    for call, result in zip(said.calls, _matched(said.calls, results), strict=True):
        call_id = (result and result.answers) or call.id or f"call_{next(numbers)}"
        if isinstance(call.arguments, dict):
            reply.tool_calls.append({"name": call.name, "args": call.arguments, "id": call_id, "type": "tool_call"})
        else:
            reply.invalid_tool_calls.append(
                {"name": call.name, "args": call.arguments, "id": call_id, "error": None, "type": "invalid_tool_call"}
            )
        if result:
            status = "error" if result.is_error else "success"
            messages.append(ToolMessage(_content(result), tool_call_id=call_id, name=call.name, status=status))
    return messages


def _matched(calls: tuple[Call, ...], results: list[Said]) -> list[Said | None]:
    """Return each call's result: found by id, else by the tool's name, else by order, else in the tool's own span."""
    rules = (
        lambda call, result: call.id and call.id == result.answers,
        lambda call, result: call.name == result.name,
        lambda call, result: True,
    )
    matched: list[Said | None] = [None] * len(calls)
    left = list(results)
    for rule in rules:
        for position, call in enumerate(calls):
            fitting = [result for result in left if rule(call, result)]
            if fitting and matched[position] is None:
                matched[position] = fitting[0]
                left.remove(fitting[0])
    return [result or call.result for call, result in zip(calls, matched, strict=True)]


def _content(said: Said) -> str | list[str | dict[str, Any]]:
    if not said.blocks:
        return said.text
    if not said.text:
        return [*said.blocks]
    return [{"type": "text", "text": said.text}, *said.blocks]
