"""AppWorld as a suite: `--suite pairctx.offline.suites.appworld:AppWorld`.

The tasks, the applications and the evaluator are those of your own installation. An episode has no snapshot, because
AppWorld's own leaves out Python's variables: replay runs the recorded code again.
"""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool, ToolException

from pairctx.middleware import Compactor
from pairctx.middleware._messages import name_of

from ._appworld_servers import ADVICE, Pool
from ._parts import acting_agent, require_files, required_model, required_path

__all__ = ["AppWorld"]

_INSTRUCTIONS = """\
You carry out a task for {first_name} {last_name}, your supervisor, whose e-mail address is {email} and whose phone \
number is {phone_number}. Nobody will answer a question of yours.

Work by calling execute_python with a few lines of code at a time. Variables last from one call to the next, and you \
see only what you print. The supervisor's applications are under `apis`. Read about an API before you use it:

print(apis.api_docs.show_app_descriptions())
print(apis.api_docs.show_api_descriptions(app_name="supervisor"))
print(apis.api_docs.show_api_doc(app_name="supervisor", api_name="show_profile"))

The application "supervisor" has their passwords and other details. Look values up, and never make one up. Where an \
API returns pages, read them all. Change nothing that the task does not ask for. Files are those in the application \
"file_system", and people such as friends and family are the contacts in "phone".

When the work is done, run `apis.supervisor.complete_task()`. If the task asks a question, pass `answer=` with the \
bare name or number."""

_FAILURE = "Execution failed."


class AppWorld:
    """Runs AppWorld: its official training tasks, and one of the other official splits for testing.

    Args:
        agent_model: A chat model, or its name as "provider:model".
        root: The folder with AppWorld's `data`, and its package in `.venv`. By default, what `APPWORLD_ROOT` names.
        test: The split to test on: "test_normal", "test_challenge" or "dev".
    """

    def __init__(
        self,
        agent_model: BaseChatModel | str | None = None,
        root: str | Path | None = None,
        *,
        test: str = "test_normal",
    ) -> None:
        self.agent_model = required_model(agent_model, "AppWorld")
        self.name = f"AppWorld ({test}), {name_of(self.agent_model)}"
        self._root = required_path(root, "APPWORLD_ROOT", ADVICE)
        self._lists = {"train": "data/datasets/train.txt", "test": f"data/datasets/{test}.txt"}
        require_files(self._root, [".venv/bin/python", *self._lists.values()], ADVICE)
        self._pool = Pool(self._root)

    def tasks(self, split: str) -> Sequence[str]:
        listed = (self._root / self._lists[split]).read_text(encoding="utf-8-sig").split()
        return [task.partition(":")[0] for task in listed]  # a tag may follow the colon

    def episode(self, task: str) -> "_Episode":
        return _Episode(self.agent_model, self._pool, task)


class _Episode:
    def __init__(self, model: Any, pool: Pool, task: str) -> None:
        self._model = model
        self._task = task
        with ExitStack() as resources:
            # AppWorld writes to a folder of the experiment's name. A whole path keeps that out of the installation.
            experiment = resources.enter_context(tempfile.TemporaryDirectory(prefix="pairctx-appworld-"))
            self._server = pool.take()
            resources.callback(pool.give_back, self._server)
            self._about = self._call("/initialize", experiment_name=experiment)
            self.close = resources.pop_all().close

        self.input = {"messages": [HumanMessage(self._about["instruction"])]}
        self.tools = [StructuredTool.from_function(self._execute, name="execute_python", handle_tool_error=True)]

    def graph(self, compactor: Compactor) -> Any:
        instructions = _INSTRUCTIONS.format_map(self._about["supervisor"])
        return acting_agent(self._model, self.tools, instructions, compactor, lambda: self._call("/task_completed"))

    def reward(self, state: dict[str, Any]) -> float:
        return float(self._call("/evaluate", suppress_errors=True)["success"])

    def _execute(self, code: str) -> str:
        """Run Python code, and return what it printed."""
        output = str(self._call("/execute", code=code))
        if output.startswith(_FAILURE):
            raise ToolException(output)
        return output

    def _call(self, path: str, **body: Any) -> Any:
        return self._server.call(path, task_id=self._task, **body)
