"""What an installed copy must do, run with no checkout on the path."""

import json
import subprocess
import sys
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from pairctx.middleware import Prompt

assert Prompt.default().sections
for package in ("middleware", "triggers", "offline"):
    assert find_spec(package) is None and (files(f"pairctx.{package}") / "py.typed").is_file()

chat = [{"role": role, "content": "and " * 200} for _ in range(10) for role in ("user", "assistant")]
Path("chat.json").write_text(json.dumps(chat))
command = [Path(sys.executable).with_name("pairctx"), "simulate", "chat.json", "--budget", "1500", "--json"]
figures = json.loads(subprocess.check_output(command))
assert figures["boundaries"] and not figures["over_budget"], figures

# A serving install has the runtime, the log and simulate, and says what else needs.
reporting = subprocess.run([*command, "--out", "report.html"], capture_output=True, text=True)
assert Path("report.html").exists() if find_spec("matplotlib") else "pairctx[offline]" in reporting.stderr, reporting
if not find_spec("matplotlib"):
    Path("policy.toml").write_text('[trigger]\nkind = "never"')
    command = [command[0], "adapt", "--log", "log.db", "--policy", "policy.toml", "--out", "adapted"]
    adapting = subprocess.run(command, capture_output=True, text=True)
    assert "adapt needs the 'offline' extra" in adapting.stderr, adapting
