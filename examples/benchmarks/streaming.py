"""Peak memory of import, export and list on a log of many boundaries. usage: streaming.py [BOUNDARIES]"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage

from pairctx.middleware import Compactor, Extract
from pairctx.offline import BoundaryLog, Conversation, simulate

BOUNDARIES = int(sys.argv[1]) if sys.argv[1:] else 100_000

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    chat = [m for n in range(51) for m in (HumanMessage(f"Request {n}."), AIMessage("A long reply. " * 40))]
    with BoundaryLog(folder / "one.db") as log:
        simulate([Conversation("THREAD", chat)], Compactor(Extract(), trigger=lambda signals: True, recorder=log))
        each = log.export(folder / "one.jsonl")["boundaries"]
    header, *rows, end = (folder / "one.jsonl").read_text().splitlines(keepends=True)
    with (folder / "many.jsonl").open("w") as file:
        file.write(header)
        file.writelines("".join(rows).replace("THREAD", str(n)) for n in range(BOUNDARIES // each))
        file.write(end)
    print(
        f"{BOUNDARIES // each * each:,} boundaries, in {(folder / 'many.jsonl').stat().st_size / 1e6:,.0f} MB of export"
    )

    for command in (["import", "many.jsonl"], ["export", "--out", "again.jsonl"], ["list", "--json"]):
        pairctx = Path(sys.executable).with_name("pairctx")
        process = subprocess.Popen([pairctx, "log", *command], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        print(f"{command[0]}: {usage.ru_maxrss / 1_024:.0f} MB at most, {usage.ru_utime:.0f} s", flush=True)
