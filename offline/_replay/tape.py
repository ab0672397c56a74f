"""Continue from a boundary with the agent's model alone, answering its calls from the thread's record."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from langchain_core.messages import BaseMessage, SystemMessage, ToolMessage

from pairctx.middleware._actions import Action, ErrorRule, actions_in
from pairctx.middleware._content import calls_of, full_text, leaves, to_json
from pairctx.middleware._errors import is_overflow
from pairctx.middleware._frame import name_of
from pairctx.middleware._literals import kind_of_field, mentions

from .._jobs import Diverged, Meter
from .._log import HORIZON, Encoder
from .cases import Arm, Case

_ARITHMETIC = re.compile(r"[\d.()\s-]+(?:[+*/%][\d.()\s-]+)+")


@dataclass(frozen=True)
class Tape:
    model: Any
    is_error: ErrorRule
    mode: ClassVar[str] = "tape"

    @property
    def agent(self) -> str:
        return name_of(self.model) or type(self.model).__name__

    def obstacle(self, case: Case) -> str | None:
        return None if case.boundary.tools else "the log has no tool schemas for it"

    def continuation(self, case: Case, arm: Arm, meter: Meter, encoder: Encoder) -> tuple[dict[str, Any], list[Any]]:
        record, model = _Record(case), self.model.bind_tools(case.boundary.tools)
        view = [*map(SystemMessage, case.boundary.system), *(message.model_copy() for message in case.view(arm))]
        new: list[BaseMessage] = []
        actions: list[Action] = []
        ending = None
        while not ending:
            try:
                reply = meter.patiently(partial(model.invoke, view + new))
            except Exception as error:
                if is_overflow(error):
                    raise Diverged("its view does not fit the agent model's window") from error
                raise
            new.append(reply)
            ending = None if calls_of(reply) else "reply"
            for call in calls_of(reply):
                action = Action(call["name"] or "", call["args"])
                action.result = record.answer(action, call["id"] or "")
                actions.append(action)
                new += filter(None, [action.result])
                if ending := "off the record" if not action.result else "horizon" if len(actions) == HORIZON else None:
                    break
        marks = case.marks(actions, self.is_error)
        # The stopping action counts too. Otherwise the arm that goes wrong sooner would look the better one.
        if ending == "reply":
            marks.append({"name": None, "blocked": False, "refetched": False})
        elif ending == "off the record":
            marks[-1]["blocked"] = record.invents(actions[-1])
        return {"ending": ending, "actions": marks}, new


class _Record:
    def __init__(self, case: Case) -> None:
        self._case, before = case, actions_in(case.history)
        # The boundary lies just before the first later action, which wins a tie.
        distances = [
            (abs(at - len(before) + 0.25), action) for at, action in enumerate(before + actions_in(case.future))
        ]
        nearest_last = sorted(distances, key=lambda pair: -pair[0])
        self._results = {action.key: action.result for _, action in nearest_last if action.result}
        functions = (tool.get("function", tool) for tool in case.boundary.tools)
        self._schemas = {f.get("name"): f.get("parameters") or f.get("input_schema") or {} for f in functions}

    def answer(self, action: Action, call_id: str) -> ToolMessage | None:
        if recorded := self._results.get(action.key):
            status = getattr(recorded, "status", "success")
            content = recorded.content if isinstance(recorded, ToolMessage) else full_text(recorded)
            return ToolMessage(content, tool_call_id=call_id, name=action.name, status=status)
        problem = self._problem(action)
        return (
            ToolMessage(f"Error: {problem}", tool_call_id=call_id, name=action.name, status="error")
            if problem
            else None
        )

    def invents(self, action: Action) -> bool:
        """Whether the call has an identifier that appears nowhere in the thread."""
        boundary, messages = self._case.boundary, self._case.history + self._case.future
        known = "\n".join([*boundary.system, to_json(boundary.tools), *map(full_text, messages)])
        values = ((field, str(value)) for field, value in leaves(action.args) if not isinstance(value, bool | float))
        return any(
            kind_of_field(field, value) in ("id", "url", "path", "address")
            and not _ARITHMETIC.fullmatch(value)
            and not (mentions(known, value) or mentions(known, to_json(value)[1:-1]))
            for field, value in values
        )

    def _problem(self, action: Action) -> str | None:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        if action.name not in self._schemas:
            return f"there is no tool named {action.name!r}."
        if not isinstance(action.args, dict):
            return "the arguments are not a JSON object."
        try:  # an empty registry, so that no schema is fetched
            error = next(
                Draft202012Validator(self._schemas[action.name], registry=Registry()).iter_errors(action.args), None
            )
        except Exception:  # a schema that cannot be checked refuses nothing
            return None
        return error.message if error else None
