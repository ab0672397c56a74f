"""The adapter for `create_agent`. It is imported on demand, because `langchain` is slow to load."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.types import Command

from pairctx.triggers._signals import needs_window

from ._effects import Effect, Effects, arun, run
from ._errors import SettingsError
from ._frame import REPLY_LIMITS, Frame, window_of
from ._graph import latest, read_request
from ._handback import replacement
from ._runner import Runner
from ._state import STATE_KEY
from ._tools import schemas_of


class CompactionState(AgentState[Any]):
    pairctx: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, latest]]


class CompactionMiddleware(AgentMiddleware[Any, Any, Any]):
    state_schema = CompactionState

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self._runner = runner

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return run(self._call(request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return await arun(self._call(request, handler))

    def _call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Effects[Any]:
        def call(messages: list[Any]) -> Effect:
            send = partial(handler, request.override(messages=messages))
            return Effect(send, send)

        frame = _frame_of(request)
        if not frame.window and needs_window(self._runner.policy.trigger):
            raise SettingsError("the agent's model has no max_input_tokens in its profile: give TokenBudget a window=")
        state: Any = request.state
        response, outcome = yield from self._runner.call_model(
            read_request(request.messages, state.get(STATE_KEY), frame), call
        )
        update = outcome.update
        if outcome.replaces and outcome.view:
            update["messages"] = replacement(outcome.view, "merge", response.result)
        return ExtendedModelResponse(response, Command(update=update)) if update else response


def _frame_of(request: ModelRequest[Any]) -> Frame:
    model = request.model
    limits = (request.model_settings.get(name) or getattr(model, name, None) for name in REPLY_LIMITS)
    return Frame(
        system=[request.system_message] if request.system_message else [],
        tools=schemas_of(request.tools),
        model=getattr(model, "model_name", None) or getattr(model, "model", None),
        window=window_of(model),
        reply_tokens=next(filter(None, limits), 0),
    )
