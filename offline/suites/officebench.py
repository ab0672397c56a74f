"""OfficeBench as a suite: `--suite pairctx.offline.suites.officebench:OfficeBench`.

The tasks, the applications and the graders are those of your own clone.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from pairctx.middleware import Compactor
from pairctx.middleware._messages import name_of

from ._office import ADVICE, Office, Testbed
from ._parts import acting_agent, halves, required_model, required_path

__all__ = ["OfficeBench"]

_INSTRUCTIONS = """\
You do office work for {username}. It is {time} on {weekday}, {date}.

Work by calling execute_action, one action at a time. Nobody will answer a question of yours. The files are in \
/testbed/data. Each action starts afresh in "/", so give whole paths.

The applications:
{apps}

To see an application's actions, use app "system" and action "switch_app", with its name as target_app.
When the work is done, use app "system" and action "finish_task". If the task asks a question, give the answer too."""

_NEEDS_THE_NETWORK = "llm"
_ARGUMENT_IN_A_DEMO = re.compile(r"'(\w+)':")


class OfficeBench:
    """Runs OfficeBench's subtasks, named as "1-2/0". Those of one task share their files, so they go to one split.

    Args:
        agent_model: A chat model, or its name as "provider:model".
        root: A clone of OfficeBench, with its requirements in `.venv`. By default, what `OFFICEBENCH_ROOT` names.
        seed: Decides which tasks are for training.
    """

    def __init__(
        self, agent_model: BaseChatModel | str | None = None, root: str | Path | None = None, *, seed: int = 0
    ) -> None:
        self.agent_model = required_model(agent_model, "OfficeBench")
        self.name = f"OfficeBench (seed {seed}), {name_of(self.agent_model)}"
        self._office = Office(required_path(root, "OFFICEBENCH_ROOT", ADVICE))
        self._seed = seed

    def tasks(self, split: str) -> Sequence[str]:
        folder = self._office.root / "tasks"
        subtasks = []
        for applications in (1, 2, 3):  # each split gets half the tasks of each size
            names = [task.name for task in folder.glob(f"{applications}-*")]
            for task in halves(names, self._seed)[split]:
                subtasks += [f"{task}/{file.stem}" for file in (folder / task).glob("subtasks/*.json")]
        return sorted(subtasks)

    def episode(self, task: str) -> "_Episode":
        name, subtask = task.split("/")
        return _Episode(self.agent_model, self._office, self._office.root / "tasks" / name, subtask)


class _Episode:
    def __init__(self, model: Any, office: Office, task: Path, subtask: str) -> None:
        self._model = model
        self._subtask = subtask
        self._spec = json.loads((task / "subtasks" / f"{subtask}.json").read_bytes())
        self._apps = {name: app for name, app in office.apps.items() if name != _NEEDS_THE_NETWORK}
        self._has_finished = False
        self._testbed = Testbed(office, task)

        self.input = {"messages": [HumanMessage(self._spec["task"])]}
        self.tools = [self._tool()]
        self.snapshot = self._testbed.snapshot
        self.restore = self._testbed.restore
        self.close = self._testbed.close

    def graph(self, compactor: Compactor) -> Any:
        apps = "\n".join(f"- {app['intro']}" for app in self._apps.values())
        instructions = _INSTRUCTIONS.format_map({**self._spec, "apps": apps})
        return acting_agent(self._model, self.tools, instructions, compactor, lambda: self._has_finished)

    def reward(self, state: dict[str, Any]) -> float:
        return float(self._testbed.passes(self._subtask, self._spec["evaluation"]))

    def _tool(self) -> BaseTool:
        """Every action's arguments are named in the schema, since some providers drop those that are not."""
        names = ["app", "action", "target_app", "answer"]
        for app in self._apps.values():
            for demo in app["actions"].values():
                names += _ARGUMENT_IN_A_DEMO.findall(demo)
        properties = {name: {"type": "string"} for name in names}
        return StructuredTool(
            name="execute_action",
            description="Run one action of one application. Give only the arguments that the action takes.",
            args_schema={"type": "object", "properties": properties, "required": ["app", "action"]},
            func=self._execute,
            handle_tool_error=True,
        )

    def _execute(self, **given: Any) -> str:
        # Some models give null for every argument that they do not use.
        arguments = {name: _unwrapped(value) for name, value in given.items() if value is not None}
        name = str(arguments.get("action"))
        if name == "switch_app":
            return "\n".join(self._actions_of(arguments.get("target_app")).values())
        if name == "finish_task":
            return self._finish(str(arguments.get("answer")))

        app = arguments.get("app")
        if app == "system":
            raise ToolException(f"Error: system has no action {name!r}, only switch_app, finish_task.")
        actions = self._actions_of(app)
        if app == "shell" and "command" in arguments:
            command = arguments["command"]
            words = command if isinstance(command, list) else [command]
            return self._testbed.shell(" ".join(map(str, words)))
        if name not in actions:
            raise ToolException(f"Error: {app} has no action {name!r}, only {', '.join(actions)}.")
        return self._testbed.act(arguments)

    def _actions_of(self, app: object) -> dict[str, str]:
        if str(app) not in self._apps:
            raise ToolException(f"Error: there is no application {app!r}, only {', '.join(self._apps)}.")
        return dict(self._apps[str(app)]["actions"])

    def _finish(self, answer: str) -> str:
        unquoted = answer.replace('"', "").replace("'", "")  # as upstream writes it, and so as its graders expect
        self._testbed.shell("cat > /testbed/data/answer.txt", input=f"{unquoted}\n")
        self._has_finished = True
        return "The task is finished."


def _unwrapped(value: Any) -> Any:
    """Upstream's examples put each value in brackets, so models send lists of one, and upstream accepts them."""
    if isinstance(value, list) and len(value) == 1:
        return value[0]
    return value
