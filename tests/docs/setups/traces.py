"""The reader has a LangSmith export of ten runs."""

from pathlib import Path

from langchain_core.messages import convert_to_openai_messages

from support import steps
from support.lockers import locker_runs
from support.traces import calls_in, langsmith, lines

records = []
for run in locker_runs():
    messages = [*run.messages[:3], *steps(8, tokens=150), *run.messages[5:]]
    calls = calls_in(convert_to_openai_messages(messages), trace=run.id, thread=run.id)
    for record in langsmith(calls):
        record["id"] += run.id
        record["inputs"]["model"] = "stand-in"  # it has no price, so the page's figures do not move with list prices
        records.append(record)
Path("runs.jsonl").write_text(lines(records))
