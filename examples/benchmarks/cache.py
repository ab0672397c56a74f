"""How much of a prefix-scope summary request a real server takes from its cache. usage: cache.py URL

URL is an OpenAI-compatible server that reports cached tokens, such as llama.cpp's, with a window of 4,096 or more.
"""

import sys

from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from pairctx.middleware import Compactor, Summarize
from pairctx.triggers import TokenBudget

TEXT = "The parcel was left with a neighbour on a wet day. " * 25


class Usage(BaseCallbackHandler):
    def on_llm_end(self, response, **kwargs):
        usage = response.generations[0][0].message.usage_metadata
        print(f"summary request: {usage['input_token_details']['cache_read']} of {usage['input_tokens']} tokens cached")


def model(**options):
    return ChatOpenAI(base_url=sys.argv[1], api_key="none", model="local", max_tokens=4, **options)


compactor = Compactor(Summarize(model(callbacks=[Usage()]), scope="prefix"), trigger=TokenBudget(3_200), timeout=600)
agent = create_agent(
    model(), system_prompt="Be brief.", middleware=[compactor.middleware()], checkpointer=InMemorySaver()
)
history = [message for _ in range(5) for message in (HumanMessage(TEXT), AIMessage(TEXT))]
for messages in ([*history, HumanMessage("Go on.")], [HumanMessage(TEXT)]):
    agent.invoke({"messages": messages}, {"configurable": {"thread_id": "t"}})
