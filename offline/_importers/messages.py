"""Read one recorded message, in OpenAI's, Anthropic's or LangChain's form, as LangChain messages."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, messages_from_dict

from pairctx.middleware._messages import as_message, blocks, calls_of, without_results

_LANGCHAIN_TYPES = {"user": "human", "assistant": "ai", "aimessagechunk": "ai"}


def is_message(value: Any) -> bool:
    """Tell whether JSON data looks like one message: a [role, content] pair, or an object with a role or a type."""
    if isinstance(value, list):
        return len(value) == 2 and isinstance(value[0], str)
    if not isinstance(value, dict):
        return False
    fields = with_lower_keys(value)
    return "messages" not in fields and ("role" in fields or "type" in fields)


def with_lower_keys(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def read_message(raw: Any) -> list[BaseMessage]:
    """Convert one recorded message. An Anthropic message that holds tool results becomes several."""
    if not is_message(raw):
        raise ValueError('it has no "role" or "type"')
    message = as_message(raw) if isinstance(raw, list) else _from_object(raw)

    if isinstance(message, AIMessage) and not message.invalid_tool_calls:
        calls = [{**call, "type": "tool_call"} for call in calls_of(message)]
        return [message.model_copy(update={"tool_calls": calls})]

    results = [block for block in blocks(message.content) if block.get("type") == "tool_result"]
    if not results or not isinstance(message, HumanMessage):
        return [message]
    rest: list[Any] = without_results(message.content)
    messages: list[BaseMessage] = [_tool_message(block) for block in results]
    if rest:
        messages.append(HumanMessage(rest))
    return messages


def _from_object(raw: dict[str, Any]) -> BaseMessage:
    fields = with_lower_keys(raw)
    for key in ("role", "type"):
        if isinstance(fields.get(key), str):
            fields[key] = fields[key].strip().lower()

    if isinstance(fields.get("data"), dict):  # written by LangChain's messages_to_dict
        return messages_from_dict([fields])[0]
    if fields.get("type") == "constructor":  # written by LangChain's dumpd
        fields = _from_constructor(fields)

    if "role" in fields:
        if fields["role"] == "tool" and "tool_call_id" not in fields:
            raise KeyError("tool_call_id")
        return as_message(fields)

    kind = fields.pop("type")
    kind = _LANGCHAIN_TYPES.get(kind, kind)
    return messages_from_dict([{"type": kind, "data": fields}])[0]


def _from_constructor(fields: dict[str, Any]) -> dict[str, Any]:
    """Read a serialised constructor call as data, so that no class that it names is imported."""
    class_name = fields["id"][-1]
    kind = class_name.removesuffix("Chunk").removesuffix("Message").lower()
    return {"type": kind, **fields["kwargs"]}


def _tool_message(block: dict[str, Any]) -> ToolMessage:
    status = "error" if block.get("is_error") else "success"
    return ToolMessage(block.get("content") or "", tool_call_id=block["tool_use_id"], status=status)
