"""The scripted models and the tool that the timing benchmarks share."""

import time

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from pairctx.middleware import Prompt

NO_DETAIL = "\n".join(f"{'#' * level} {title}\nNothing to note." for level, title in Prompt.default().structure)
TEXT = "The parcel was left with a neighbour on a wet day. " * 4


class Scripted(BaseChatModel):
    reply: AIMessage = AIMessage(NO_DETAIL)
    seconds: float = 0
    requests: list = []  # noqa: RUF012 (pydantic copies it)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.requests.append(messages)
        time.sleep(self.seconds)
        return ChatResult(generations=[ChatGeneration(message=self.reply.model_copy())])


@tool
def lookup(page: int) -> str:
    """Read a page."""
    return TEXT


def call(n):
    return AIMessage("", tool_calls=[{"name": "lookup", "args": {"page": n}, "id": f"call{n}"}])
