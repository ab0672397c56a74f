"""A stand-in for a language model: a few rules that work the depot. It knows only the messages that it is sent."""

import json
import re
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool


class StandIn(BaseChatModel):
    @property
    def _llm_type(self):
        return "rule-driven stand-in"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=decide(messages))])


def decide(messages):
    view = "\n".join(message.text + json.dumps(getattr(message, "tool_calls", [])) for message in messages)
    newest = messages[-1].text
    customer = re.search(r"CUS-\d+", view)[0]
    token = read("dispatch_token", view)
    if "No order is left" in newest:
        return AIMessage("All open orders have been shipped.")
    if not token:
        return call("open_account", customer_id=customer)
    if '"lines"' in newest:
        carrier = read("carrier", view) if '"bulky": true' in newest else None
        choice = {"carrier": carrier} if carrier else {}
        return call("ship", order_id=read("order_id", newest), dispatch_token=token, **choice)
    return call("next_order", customer_id=customer)


def read(field, text):
    """A field's value, wherever the text gives it as `field: value` or `field=value`, with quotes or without."""
    match = re.search(rf"""\b{field}(?:"?: "?|=)([\w-]+)""", text)
    return match and match[1]


def call(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"call_{uuid4().hex[:12]}"}])
