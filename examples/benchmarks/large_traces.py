"""Peak memory and time of reading a large trace file: python large_traces.py [MEGABYTES] [FORM] [COMMAND]

The file is generated, and deleted afterwards. FORM is `spans`, where a hundred runs at a time are interleaved and each
request repeats the last, or `conversations`, where nothing repeats. COMMAND is `read`, `import` or `simulate`.
"""

import json
import random
import resource
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

STEPS = 20
RUNS_AT_ONCE = 100
WORDS = "the parcel left its depot on time and was scanned twice before noon".split()  # noqa: SIM905
READ = "import sys, pairctx.offline as o; print(sum(1 for _ in o.stream_conversations(sys.argv[1])), 'conversations')"
COMMAND = "from pairctx.offline._cli import app; app()"


def run(number):
    rng = random.Random(number)
    messages = [{"role": "user", "content": f"Find order ORD-{number}."}]
    for step in range(STEPS):
        function = {"name": "lookup", "arguments": json.dumps({"ticket": f"TCK-{number}-{step // 2}"})}
        result = f"ticket TCK-{number}-{step + 1} " + " ".join(rng.choices(WORDS, k=400))
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": result})
    return messages


def conversations(numbers):
    for number in numbers:
        yield {"id": number, "messages": run(number)}


def spans(numbers):
    runs = {number: run(number) for number in numbers}
    for step in range(STEPS):
        reply = 1 + 2 * step
        for number, messages in runs.items():
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.input.messages": json.dumps(messages[:reply]),
                "gen_ai.output.messages": json.dumps([messages[reply]]),
            }
            yield {"trace_id": f"t{number}", "span_id": f"s{step}", "start_time": step + 1, "attributes": attributes}


def main(megabytes="1000", form="spans", command="read"):
    records = {"spans": spans, "conversations": conversations}[form]
    with TemporaryDirectory() as folder:
        path = Path(folder, "traces.jsonl")
        with path.open("w") as file:
            for first in count(step=RUNS_AT_ONCE):
                if file.tell() >= int(megabytes) * 1e6:
                    break
                file.writelines(json.dumps(record) + "\n" for record in records(range(first, first + RUNS_AT_ONCE)))

        arguments = {
            "read": [READ, path],
            "import": [COMMAND, "log", "import", path, "--log", Path(folder, "log.db")],
            "simulate": [COMMAND, "simulate", path, "--budget", "4000"],
        }[command]
        started = time.monotonic()
        subprocess.run([sys.executable, "-c", *arguments], check=True)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"File: {path.stat().st_size / 1e6:,.0f} MB. Peak memory: {usage.ru_maxrss * 1024 / 1e6:,.0f} MB.")
        print(f"Time: {time.monotonic() - started:,.0f} s, {usage.ru_utime + usage.ru_stime:,.0f} s of it on the CPU.")


if __name__ == "__main__":
    main(*sys.argv[1:])
