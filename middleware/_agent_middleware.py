"""The adapter for `create_agent`. It is imported on demand, because `langchain` is slow to load."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.types import Command

from ._effects import Effect, Effects, arun, run
from ._errors import SettingsError
from ._frame import REPLY_LIMITS, Frame, name_of, window_of
from ._graph import latest, read_request
from ._handback import replacement
from ._runner import Outcome, Runner
from ._state import STATE_KEY
from ._tools import schemas_of


class CompactionState(AgentState[Any]):
    pairctx: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, latest]]


class CompactionMiddleware(AgentMiddleware[Any, Any, Any]):
    state_schema = CompactionState

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self._runner, self._frame = runner, Frame()

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return run(self._call(request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return await arun(self._call(request, handler))

    def _call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Effects[Any]:
        frame, last = _frame_of(request), self._frame
        frame = self._frame = last if frame == last else frame  # the last one has been read and counted
        model, policies = _Handler(frame, request, handler), self._runner.policies
        # A later policy must not take a running agent down, so only the first is held to this.
        if not model.frame.window and policies.first_needs_window:
            raise SettingsError("the agent's model has no max_input_tokens in its profile: give TokenBudget a window=")
        state: Any = request.state
        ours = read_request(request.messages, state.get(STATE_KEY), model.frame, "messages")
        response, outcome = yield from self._runner.step(ours, model)
        update = outcome.update
        if outcome.replaces and outcome.view:
            update["messages"] = replacement(outcome.view, "merge", response.result)
        return ExtendedModelResponse(response, Command(update=update)) if update else response


class _Handler:
    def __init__(self, frame: Frame, request: ModelRequest[Any], handler: Callable[..., Any]) -> None:
        self.frame, self._request, self._handler = frame, request, handler

    def effect(self, outcome: Outcome) -> Effect:
        send = partial(self._handler, self._request.override(messages=outcome.messages))
        return Effect(send, send)

    def reply_in(self, result: ModelResponse[Any]) -> Sequence[Any]:
        return result.result


def _frame_of(request: ModelRequest[Any]) -> Frame:
    model = request.model
    limits = (request.model_settings.get(name) or vars(model).get(name) for name in REPLY_LIMITS)
    return Frame(
        system=[request.system_message] if request.system_message else [],
        tools=schemas_of(request.tools),
        model=name_of(model),
        window=window_of(model),
        reply_tokens=next(filter(None, limits), 0),
        observed=True,
    )
