"""The adapters that run as a node of their own, before the model: `node()` and `pre_model_hook()`."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, TypedDict

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from ._effects import Effects, arun, run
from ._entries import rewrite
from ._errors import SettingsError
from ._frame import Frame
from ._graph import Reducer, SavedState, read_request, reducer_of, require_replaceable, running_channels
from ._handback import replacement
from ._runner import Runner
from ._state import STATE_KEY
from ._view import View


class Node(Runnable[Any, Any]):
    """A graph node that is written once for sync and async."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return run(self.effects(input, config or ensure_config()))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await arun(self.effects(input, config or ensure_config()))

    @abstractmethod
    def effects(self, state: Any, config: RunnableConfig) -> Effects[Any]: ...


class BeforeModel(Node):
    """Writes the view to `view_key`, or over the transcript if there is none."""

    def __init__(self, runner: Runner, frame: Frame, key: str, view_key: str | None) -> None:
        self.name = "compact"
        self._runner = runner if view_key else replace(runner, replaces=True)
        self._frame, self._key, self._view_key = frame, key, view_key

    def effects(self, state: Any, config: RunnableConfig) -> Effects[dict[str, Any]]:
        channels = running_channels()
        if self._key not in state:
            raise SettingsError(f"the graph's state has no {self._key!r}: name the transcript with messages_key=")
        reducer: Reducer = reducer_of(channels[self._key]) if self._key in channels else "merge"
        if self._runner.replaces:
            require_replaceable(self._key, reducer)
        request = read_request(state[self._key], state.get(STATE_KEY), self._frame, self._key)
        _, outcome = yield from self._runner.step(request)
        update, view = outcome.update, outcome.view
        repaired = view and not self._view_key and view.messages != list(request.transcript)
        if view and (outcome.replaces or repaired):
            update[self._key] = replacement(view, reducer)
        if self._view_key:
            update[self._view_key] = _unstreamed(view) if view else outcome.messages
        return update


def before_model(runner: Runner, frame: Frame, key: str, view_key: str | None) -> BeforeModel:
    """LangGraph adds a node's channels from the annotation of its first parameter, so that is built per key."""

    def call(self: BeforeModel, state: Any) -> Any:
        return self.invoke(state)

    call.__annotations__ = {"state": TypedDict("Compaction", {key: Any, STATE_KEY: SavedState}, total=False)}  # type: ignore[operator]
    node: BeforeModel = type("BeforeModel", (BeforeModel,), {"__call__": call})(runner, frame, key, view_key)
    return node


def _unstreamed(view: View) -> list[Any]:
    """Give our own messages an id that the message stream has seen, so that it does not show them."""
    seen = view.turns[0].entries[0].message.id if view.turns else None
    return [rewrite(entry.raw, id=seen) if entry.position is None else entry.raw for entry in view.entries]
