"""One small run, and a writer for each way in which tracers export it."""

import json
from typing import NamedTuple

from pairctx.middleware._messages import full_text

SYSTEM = "You track parcels."
SCHEMA = {"type": "object", "properties": {"parcel": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "locate", "description": "Find a parcel.", "parameters": SCHEMA}}


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def asks(number, name="locate"):
    function = {"name": name, "arguments": json.dumps({"parcel": f"P-{number}"})}
    return {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}],
    }


def gets(number, text=None):
    return {"role": "tool", "tool_call_id": f"c{number}", "content": text or f"depot {number}"}


RUN = [user("Where are my parcels?"), asks(1), gets(1), asks(2), gets(2), says("In two depots.")]
READ = [
    ("system", SYSTEM),
    ("human", "Where are my parcels?"),
    ("ai", 'locate({"parcel": "P-1"})'),
    ("tool", "depot 1"),
    ("ai", 'locate({"parcel": "P-2"})'),
    ("tool", "depot 2"),
    ("ai", "In two depots."),
]


def read(conversation):
    return [(message.type, full_text(message)) for message in conversation.messages]


class Call(NamedTuple):
    request: list
    reply: dict | None
    trace: str = "t1"
    system: str = SYSTEM
    tools: tuple = (TOOL,)
    parent: str = "root"
    thread: str | None = None

    @property
    def sent(self):
        return [{"role": "system", "content": self.system}, *self.request]


def calls_in(messages, **fields):
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    return [Call(messages[:at], messages[at], **fields) for at in replies]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def _time(number):
    return f"2026-03-01T10:{number // 60:02}:{number % 60:02}"


def _calls(message):
    for call in message.get("tool_calls", []):
        yield call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])


def as_parts(message):
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    else:
        parts = [{"type": "tool_call", "id": id, "name": name, "arguments": args} for id, name, args in _calls(message)]
    return {"role": message["role"], "parts": parts or [{"type": "text", "content": message["content"]}]}


def as_item(message):
    if message["role"] == "tool":
        return {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
    for id, name, args in _calls(message):
        return {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": json.dumps(args)}
    kind = "output_text" if message["role"] == "assistant" else "input_text"
    return {"type": "message", "role": message["role"], "content": [{"type": kind, "text": message["content"]}]}


def as_anthropic(message):
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [result]}
    uses = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in _calls(message)]
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    return {"role": message["role"], "content": [thinking, *uses] if uses else message["content"]}


def as_gemini(message):
    if message["role"] == "tool":
        return {"role": "user", "parts": [{"functionResponse": {"name": "locate", "response": message["content"]}}]}
    parts = [{"functionCall": {"name": name, "args": args}} for _, name, args in _calls(message)]
    return {"role": message["role"].replace("assistant", "model"), "parts": parts or [{"text": message["content"]}]}


def as_bedrock(message):
    if message["role"] == "tool":
        return [{"toolResult": {"toolUseId": message["tool_call_id"], "content": [{"text": message["content"]}]}}]
    uses = [{"toolUse": {"toolUseId": id, "name": name, "input": args}} for id, name, args in _calls(message)]
    return uses or [{"text": message["content"]}]


def as_ai_sdk(message):
    if message["role"] == "tool":
        output = {"type": "text", "value": message["content"]}
        parts = [{"type": "tool-result", "toolCallId": message["tool_call_id"], "output": output}]
    else:
        parts = [{"type": "tool-call", "toolCallId": i, "toolName": n, "input": a} for i, n, a in _calls(message)]
    return {"role": message["role"], "content": parts or message["content"]}


def chat_bodies(call):
    choices = [{"message": call.reply}, {"message": says("A second choice.")}] if call.reply else []
    return {"model": "gpt-4o", "messages": call.sent, "tools": call.tools}, {"choices": choices}


def anthropic_bodies(call):
    tools = [{"name": "locate", "description": "Find a parcel.", "input_schema": SCHEMA}]
    system = [{"type": "text", "text": call.system}]
    request = {"model": "gpt-4o", "system": system, "messages": list(map(as_anthropic, call.request)), "tools": tools}
    return request, {"type": "message", **as_anthropic(call.reply)}


def gemini_bodies(call):
    config = {"systemInstruction": call.system, "tools": [{"functionDeclarations": [TOOL["function"]]}]}
    request = {"model": "gpt-4o", "config": config, "contents": list(map(as_gemini, call.request))}
    return request, {"candidates": [{"content": as_gemini(call.reply)}]}


def responses_bodies(call):
    tools = [{"type": "function", **TOOL["function"]}]
    request = {
        "model": "gpt-4o",
        "instructions": call.system,
        "input": list(map(as_item, call.request)),
        "tools": tools,
    }
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    return request, {
        "object": "response",
        "text": {"format": {"type": "text"}},
        "output": [thought, as_item(call.reply)],
    }


def langsmith(calls, bodies=chat_bodies):
    runs = []
    for number, call in enumerate(calls):
        inputs, outputs = bodies(call)
        run = {"id": f"s{number}", "trace_id": call.trace, "parent_run_id": call.parent, "run_type": "llm"}
        run |= {"start_time": _time(number), "inputs": inputs, "outputs": outputs, "session_id": "the project"}
        runs.append(run | {"extra": {"metadata": {"thread_id": call.thread}}})
    return runs


def langfuse(calls):
    """As its LangChain handler records a call: the tools follow the messages."""
    observations = []
    for number, call in enumerate(calls):
        sent = call.sent + [{"role": "tool", "content": tool} for tool in call.tools]
        observation = {"id": f"s{number}", "traceId": call.trace, "type": "GENERATION", "startTime": _time(number)}
        observations.append(observation | {"model": "gpt-4o", "input": json.dumps(sent), "output": call.reply})
    return observations


def genai(call):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": call.system}]),
        "gen_ai.input.messages": json.dumps(list(map(as_parts, call.request))),
        "gen_ai.output.messages": json.dumps([as_parts(call.reply)]),
        "gen_ai.tool.definitions": json.dumps(call.tools),
    }


def structured(call):
    return {key: json.loads(value) if value.startswith("[") else value for key, value in genai(call).items()}


def _spread(prefix, value):
    if isinstance(value, str):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: text for name, item in items for key, text in _spread(f"{prefix}.{name}", item).items()}


def openllmetry(call):
    function = {**TOOL["function"], "parameters": json.dumps(SCHEMA)}
    attributes = _spread("gen_ai.prompt", call.sent) | _spread("gen_ai.completion", [call.reply])
    return attributes | _spread("llm.request.functions", [function]) | {"llm.request.type": "chat"}


def openinference(call):
    def wrapped(message):
        return {"message": message | {"tool_calls": [{"tool_call": each} for each in message.get("tool_calls", [])]}}

    attributes = _spread("llm.input_messages", list(map(wrapped, call.sent)))
    attributes |= _spread("llm.output_messages", [wrapped(call.reply)])
    return attributes | {"llm.tools.0.tool.json_schema": json.dumps(TOOL), "openinference.span.kind": "LLM"}


def adk(call):
    request, _ = gemini_bodies(call)
    response = {"content": as_gemini(call.reply)}
    return {"gcp.vertex.agent.llm_request": json.dumps(request), "gcp.vertex.agent.llm_response": json.dumps(response)}


def ai_sdk(call):
    calls = [{"toolCallId": id, "toolName": name, "input": json.dumps(args)} for id, name, args in _calls(call.reply)]
    return {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.prompt.messages": json.dumps(list(map(as_ai_sdk, call.sent))),
        "ai.prompt.tools": [json.dumps(TOOL["function"])],
        "ai.response.text": call.reply["content"],
        "ai.response.toolCalls": json.dumps(calls),
    }


def no_content(call):
    return {"gen_ai.operation.name": "chat", "gen_ai.tool.definitions": json.dumps(call.tools)}


def message_events(call):
    events = []
    for message in call.sent:
        body = {"content": json.dumps(as_bedrock(message))}
        events.append({"name": f"gen_ai.{message['role']}.message", "attributes": body})
    return [*events, {"name": "gen_ai.choice", "attributes": {"message": json.dumps(as_bedrock(call.reply))}}]


def details_event(call):
    return [{"name": "gen_ai.client.inference.operation.details", "attributes": structured(call)}]


def spans(calls, attributes=genai, events=lambda call: []):
    flat = []
    for number, call in enumerate(calls):
        span = {"trace_id": call.trace, "span_id": f"s{number}", "parent_span_id": call.parent, "events": events(call)}
        known = {"gen_ai.request.model": "gpt-4o", "gen_ai.conversation.id": call.thread or ""}
        flat.append(
            span | {"start_time": 1_772_000_000_000_000_000 + number * 10**9, "attributes": known | attributes(call)}
        )
    return flat


def _typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_typed, value))}}
    return {"stringValue": value}


def _pairs(attributes):
    return [{"key": key, "value": _typed(value)} for key, value in attributes.items()]


def otlp(flat):
    def converted(span):
        ids = {"traceId": span["trace_id"], "spanId": span["span_id"], "parentSpanId": span["parent_span_id"]}
        events = [event | {"attributes": _pairs(event["attributes"])} for event in span["events"]]
        return ids | {
            "startTimeUnixNano": str(span["start_time"]),
            "attributes": _pairs(span["attributes"]),
            "events": events,
        }

    return {"resourceSpans": [{"scopeSpans": [{"spans": list(map(converted, flat))}]}]}


def otlp_logs(calls):
    records = []
    for number, call in enumerate(calls):
        ids = {"traceId": call.trace, "spanId": f"s{number}", "timeUnixNano": "1"}
        for message in call.sent:
            body = {key.replace("tool_call_id", "id"): value for key, value in message.items() if key != "role"}
            records.append(ids | {"eventName": f"gen_ai.{message['role']}.message", "body": _typed(body)})
        name = _pairs({"event.name": "gen_ai.choice"})
        records.append(ids | {"attributes": name, "body": _typed({"message": call.reply})})
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
