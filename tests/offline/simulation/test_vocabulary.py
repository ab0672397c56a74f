import subprocess
import sys

import pytest

PROGRAM = """
import time, types, tiktoken
from langchain_core.messages import AIMessage, HumanMessage
from pairctx.middleware import Compactor, Extract
from pairctx.offline import Conversation, simulate
from pairctx.triggers import TokenBudget

def slow_encoding(name):
    time.sleep(4)  # longer than an agent would wait
    return types.SimpleNamespace(encode_ordinary=list)

tiktoken.get_encoding = slow_encoding
chat = Conversation("a", [HumanMessage("word " * 200), AIMessage("Done.")])
print(simulate([chat], Compactor(Extract(), trigger=TokenBudget(9_000))).peak_tokens)
"""


@pytest.mark.slow
def test_a_simulation_waits_for_a_vocabulary_that_loads_slowly():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert int(printed) >= 1_000  # this vocabulary has a token for each character
