"""Every compressor on recorded conversations. usage: compressors.py CONVERSATIONS.jsonl"""

import sys
import time
from importlib.util import find_spec

from scripted import Scripted

from pairctx.middleware import Compactor, Extract, Fifo, LLMLingua2, MaskResults, Summarize
from pairctx.offline import read_conversations, simulate
from pairctx.triggers import TokenBudget

conversations, scripted = read_conversations(sys.argv[1]), Scripted()
compressors = {
    "`Summarize`, scripted": Summarize(scripted),
    "`Summarize`, scripted, `literals=False`": Summarize(scripted, literals=False),
    "`Extract`": Extract(),
    "`Fifo`": Fifo(),
    "`MaskResults`": MaskResults(),
    **({"`LLMLingua2`": LLMLingua2()} if find_spec("llmlingua") else {}),
}
print("| Compressor | Boundaries | Total tokens | Needed ids in view | Processor seconds |\n|---|---|---|---|---|")
for name, compressor in compressors.items():
    started = time.process_time()
    result = simulate(conversations, Compactor(compressor, trigger=TokenBudget(2_048), timeout=600, on_error="raise"))
    seconds = time.process_time() - started
    print(
        f"| {name} | {len(result.boundaries)} | {result.total_tokens:,} "
        f"| {result.needed_id_recall:.1%} | {seconds:.0f} |"
    )
print(f"| None | 0 | {result.total_tokens_uncompacted:,} | 100.0% | |")
