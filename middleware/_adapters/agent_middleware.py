"""The adapter for `create_agent`. It is imported on demand, because `langchain` is slow to load."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.types import Command

from .._engine import Engine, Outcome
from .._errors import SettingsError
from .._io import Operation, Routine, arun, run
from .._messages import name_of, reply_limit, schemas_of, window_of
from .._view import STATE_KEY, Frame
from .channels import latest
from .handback import replacement
from .running import read_request


class CompactionState(AgentState[Any]):
    pairctx: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, latest]]


class CompactionMiddleware(AgentMiddleware[Any, Any, Any]):
    state_schema = CompactionState

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine = engine
        self._last_frame = Frame()

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return run(self._call(request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return await arun(self._call(request, handler))

    def _call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Routine[Any]:
        engine = self._engine
        frame = self._frame_for(request)
        # A later policy must not take a running agent down, so only the first is held to this.
        if not frame.window and engine.policies.first_needs_window:
            raise SettingsError("the agent's model has no max_input_tokens in its profile: give TokenBudget a window=")
        state: Any = request.state
        saved = state.get(STATE_KEY)
        ours = read_request(request.messages, saved, frame, "messages", replaces=engine.settings.replaces)
        response, outcome = yield from engine.step(ours, _Handler(frame, request, handler))
        update = outcome.update
        if outcome.replaces and outcome.view:
            update["messages"] = replacement(outcome.view, "merge", response.result)
        return ExtendedModelResponse(response, Command(update=update)) if update else response

    def _frame_for(self, request: ModelRequest[Any]) -> Frame:
        """An equal frame is used again, since it has been read and counted."""
        last = self._last_frame
        frame = _frame_of(request)
        if frame == last:
            return last
        self._last_frame = frame
        return frame


class _Handler:
    def __init__(self, frame: Frame, request: ModelRequest[Any], handler: Callable[..., Any]) -> None:
        self.frame = frame
        self._request = request
        self._handler = handler

    def operation(self, outcome: Outcome) -> Operation:
        send = partial(self._handler, self._request.override(messages=outcome.messages))
        return Operation(send, send)

    def reply_in(self, result: ModelResponse[Any]) -> Sequence[Any]:
        return result.result


def _frame_of(request: ModelRequest[Any]) -> Frame:
    model = request.model
    return Frame(
        system=[request.system_message] if request.system_message else [],
        tools=schemas_of(request.tools),
        model=name_of(model),
        window=window_of(model),
        reply_tokens=reply_limit(request.model_settings, vars(model)),
        observed=True,
    )
