"""What the benchmarks' suites have in common."""

import os
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from pairctx.middleware import Compactor
from pairctx.middleware._messages import as_model

from .._errors import SuiteError


def required_model(model: BaseChatModel | str | None, benchmark: str) -> Any:
    if model is None:
        raise SuiteError(f"{benchmark} needs the agent's model: pass --agent-model")
    return as_model(model)


def required_path(given: str | Path | None, variable: str, advice: str) -> Path:
    """Return the path that was given, or else the one in the environment, which is all that a command can set."""
    path = given or os.environ.get(variable)
    if not path:
        raise SuiteError(f"{variable} is not set. {advice}")
    return Path(path).expanduser().resolve()


def require_files(root: Path, names: Iterable[str], advice: str) -> None:
    for name in names:
        if not (root / name).exists():
            raise SuiteError(f"{root / name} does not exist. {advice}")


def halves(names: Iterable[str], seed: int) -> dict[str, list[str]]:
    """Split the names at random into "train" and "test"."""
    shuffled = sorted(names)
    random.Random(seed).shuffle(shuffled)
    middle = len(shuffled) // 2
    return {"train": shuffled[:middle], "test": shuffled[middle:]}


def acting_agent(
    model: Any, tools: Sequence[BaseTool], instructions: str, compactor: Compactor, has_finished: Callable[[], bool]
) -> Any:
    """Build an agent that stops as soon as one of its actions has finished the task."""

    @before_model(can_jump_to=["end"])
    def stop_when_finished(state: Any, runtime: Any) -> dict[str, Any] | None:
        return {"jump_to": "end"} if has_finished() else None

    middleware = [stop_when_finished, compactor.middleware()]
    graph = create_agent(model, tools, system_prompt=instructions, middleware=middleware)
    return graph.with_config(max_concurrency=1)  # actions change the environment, so they run in the order given
