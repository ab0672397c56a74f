"""An installation of OfficeBench, whose code runs only in the sandbox."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from langchain_core.tools import ToolException

from .._errors import SuiteError
from ._parts import require_files
from ._sandbox import SECONDS, Sandbox

ADVICE = (
    "Clone zlwang-cs/OfficeBench to OFFICEBENCH_ROOT, "
    "and install its docker/requirements.txt and pytz in a .venv there."
)

_DRIVER = Path(__file__).with_name("_office_driver.py")
_FOLDERS = ("data", "emails", "calendar")
_PROGRAMS = {"libreoffice": "libreoffice", "tesseract": "tesseract-ocr"}
"""Without them an action only says that it failed, which would count against the agent."""
_MOST_OUTPUT = 1_000_000
_WITH_LIMITED_OUTPUT = f'set -o pipefail; bash -c "$0" 2>&1 | head -c {_MOST_OUTPUT + 1}'


class Office:
    def __init__(self, root: Path) -> None:
        require_files(root, ["tasks", "apps", "utils/evaluate.py", ".venv/bin/python"], ADVICE)
        self.root = root
        self._environment = (root / ".venv").resolve()
        query = [str(self._environment / "bin/python"), "-c", "import sys; print(sys.base_prefix)"]
        interpreter = Path(subprocess.check_output(query, text=True).strip())
        # An environment and its interpreter hold their own paths, so they stay where they are.
        self._readable = {str(path): path for path in (self._environment, interpreter, interpreter.resolve())}
        self._readable["/apps"] = root / "apps"
        python = _python_that_made(self._environment)
        self._links = {str(python): python.resolve()}

        self.sandbox({}, {}).require(_PROGRAMS)
        try:
            self.apps: dict[str, Any] = self.ask("describe", {})
        except SuiteError as error:
            raise SuiteError(f"{error}. {ADVICE}") from None

    def sandbox(self, readable: Mapping[str, Path], writable: Mapping[str, Path]) -> Sandbox:
        programs = str(self._environment / "bin")
        return Sandbox({**self._readable, **readable}, writable, programs=programs, links=self._links)

    def ask(self, function: str, arguments: dict[str, Any], readable: Mapping[str, Path] | None = None) -> Any:
        """Call a function of the driver, which can see these paths too."""
        sandbox = self.sandbox({"/driver.py": _DRIVER, "/utils": self.root / "utils", **(readable or {})}, {})
        output = sandbox.output_of(["python", "/driver.py", function], json.dumps(arguments).encode())
        return json.loads(output.splitlines()[-1])


def _python_that_made(environment: Path) -> Path:
    """Return the path that the environment links to. It is often a link itself, such as ~/.local/bin/python3."""
    python = environment / "bin/python"
    while python.is_relative_to(environment) and python.is_symlink():
        python = Path(os.path.normpath(python.parent / python.readlink()))
    return python


class Testbed:
    """One attempt's copy of a task's files. The agent may leave links in it, so we too touch it only in the sandbox."""

    def __init__(self, office: Office, task: Path) -> None:
        self._office = office
        self._task = task
        self._temporary = tempfile.TemporaryDirectory(prefix="pairctx-office-")
        self._folder = Path(self._temporary.name)
        if (task / "testbed").exists():
            shutil.copytree(task / "testbed", self._folder, dirs_exist_ok=True)
        for name in _FOLDERS:
            (self._folder / name).mkdir(exist_ok=True)
        self._sandbox = office.sandbox({}, {"/testbed": self._folder})

    def act(self, action: dict[str, Any]) -> str:
        """Run one action of an application, and return its observation."""
        constructed = self._office.ask("construct", {"action": action})
        if "problem" in constructed:
            raise ToolException(f"Error: the action was not run, because {constructed['problem']}.")
        return self.shell(constructed["command"])

    def shell(self, command: str, input: str = "") -> str:
        try:
            result = self._sandbox.run(["bash", "-c", _WITH_LIMITED_OUTPUT, command], input.encode())
        except subprocess.TimeoutExpired:
            raise ToolException(f"Error: the command was ended after {SECONDS} seconds.") from None
        except (OSError, ValueError) as error:  # it is too long, or holds a null byte
            raise ToolException(f"Error: the command could not be started: {error}") from None

        observation = result.stdout.decode(errors="replace").rpartition("OBSERVATION:")[2].strip()
        if len(result.stdout) > _MOST_OUTPUT:
            raise ToolException(f"Error: the command was cut off, because it printed over {_MOST_OUTPUT:,} bytes.")
        if result.returncode != 0:
            raise ToolException(f"{observation}\nError: exit status {result.returncode}.".strip())
        return observation or "The command succeeded, and printed nothing."

    def passes(self, subtask: str, checks: list[dict[str, Any]]) -> bool:
        """Grade the files in upstream's layout, since its checks reach the reference and the original by "../"."""
        testbed = f"/task/outputs/{subtask}/run/testbed"
        readable = {testbed: self._folder}
        for inside, name in [("/task/reference", "reference"), (f"/task/cache/{subtask}/testbed", "testbed")]:
            if (self._task / name).exists():
                readable[inside] = self._task / name
        return bool(self._office.ask("grade", {"testbed": testbed, "checks": checks}, readable))

    def snapshot(self) -> bytes:
        return self._sandbox.output_of(["tar", "--format=posix", "-czC", "/testbed", "."])

    def restore(self, snapshot: bytes) -> None:
        self._sandbox.output_of(["find", "/testbed", "-mindepth", "1", "-delete"])
        self._sandbox.output_of(["tar", "--no-same-owner", "-xzpC", "/testbed"], snapshot)

    def close(self) -> None:
        self._temporary.cleanup()
