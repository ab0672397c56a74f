"""The object that users hold: its settings, and the four ways to put it in a graph."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from pairctx.triggers import TokenBudget, Trigger
from pairctx.triggers._signals import require_count

from ._agent_tools import COMPACT, RECALL, compact_tool, recall_tool
from ._compressors import Compressor, Extract, PromptLike, as_prompt
from ._engine import Engine
from ._errors import SettingsError
from ._frame import Frame
from ._literals import Finder
from ._live_policy import LivePolicy
from ._nodes import before_model
from ._policy import Policy
from ._recorder import Recorder
from ._runner import Runner
from ._summarize import Summarize
from ._tokens import Counter, TokenCounter
from ._tools import schemas_of
from ._view import Layout, is_pinned
from ._wrap import Graph, wrap

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware

PolicyLike = Policy | str | PathLike[str]
Patterns = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]


class Compactor:
    """Keeps an agent's view within a budget. One compactor can serve any number of graphs and threads.

    Args:
        model: A chat model or "provider:model" string to summarise with, or a compressor.
        trigger: When to compact. By default, at 32,000 tokens.
        policy: A `Policy`, or a policy file to follow, in place of `trigger`, `prompt` and `literals`.
        recorder: Is told of each step and boundary: a `BoundaryLog`, for one.
        prompt: A `Prompt` or its file, in place of the compressor's.
        literals: False leaves the summary as the model wrote it, with no literals appended.
        tool_kinds: "read", "write" or "session" for each tool whose name would mislead a risk model.
        keep_patterns: Regular expressions for more literals, ranked above the built-in kinds.
        never_keep: Regular expressions for text that must not enter a summary.
        pin: Picks the messages that stay verbatim. By default, those with `pinned` in `additional_kwargs`.
        keep_turns: How many of the newest turns stay verbatim, while they leave half of the budget free.
        keep_thinking: Leaves Claude's thinking blocks in place across a boundary, for older models.
        transcript: "replace" writes the view over the transcript, for smaller checkpoints.
        token_counter: Counts a list of messages, in place of tiktoken.
        background: Starts each summary shortly before the budget, so that the agent need not wait for it.
        timeout: Seconds that a compressor may take before `Extract()` stands in.
        on_error: "raise" lets a failed compaction fail the run.
        retry_overflow: Whether to compact and call the model again when the provider reports an overflow.
    """

    def __init__(
        self,
        model: Runnable[Any, Any] | str | Compressor | None = None,
        *,
        trigger: Trigger | None = None,
        policy: PolicyLike | None = None,
        recorder: Recorder | None = None,
        prompt: PromptLike | None = None,
        literals: bool | None = None,
        tool_kinds: Mapping[str, str] | None = None,
        keep_patterns: Patterns = (),
        never_keep: Patterns = (),
        pin: Callable[[BaseMessage], bool] = is_pinned,
        keep_turns: int = 1,
        keep_thinking: bool = False,
        transcript: Literal["keep", "replace"] = "keep",
        token_counter: TokenCounter | None = None,
        background: bool = False,
        timeout: float = 60,
        on_error: Literal["fallback", "raise"] = "fallback",
        retry_overflow: bool = True,
    ) -> None:
        _require_choice("transcript", transcript, "keep", "replace")
        _require_choice("on_error", on_error, "fallback", "raise")
        require_count("keep_turns", keep_turns)
        if not isinstance(timeout, int | float) or not 0 < timeout < float("inf"):
            raise SettingsError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        for name, function in (("pin", pin), ("token_counter", token_counter or len)):
            if not callable(function):
                raise SettingsError(f"{name} must be a function, not {function!r}")
        if not isinstance(recorder, Recorder | None):
            raise SettingsError(f"recorder must have a record() method, as BoundaryLog(path) has; got {recorder!r}")
        given = None if model is None else _as_compressor(model)
        if policy is not None:
            if (trigger, prompt, literals, tool_kinds) != (None,) * 4:
                raise SettingsError("policy= sets trigger, prompt, literals and tool_kinds, so leave those out")
        elif given is None:
            raise SettingsError("give a chat model, a compressor such as Extract(), or policy=")
        else:
            trigger = TokenBudget(32_000) if trigger is None else trigger
            policy = Policy(trigger, adjusted(given, prompt, literals), tool_kinds=tool_kinds or {})
        finder = Finder(compile_patterns("keep_patterns", keep_patterns), compile_patterns("never_keep", never_keep))
        layout = Layout(Counter(token_counter), pin, keep_turns, keep_thinking)
        engine = Engine(layout, finder, timeout, raises=on_error == "raise", background=background)
        policies = LivePolicy(_as_source(policy), given)
        self._runner = Runner(engine, policies, recorder, transcript == "replace", retry_overflow)

    @property
    def policy(self) -> Policy:
        """The policy in force."""
        return self._runner.policies.current()

    def swap(
        self,
        policy: PolicyLike | None = None,
        *,
        trigger: Trigger | None = None,
        compressor: Runnable[Any, Any] | str | Compressor | None = None,
        prompt: PromptLike | None = None,
    ) -> Policy:
        """Change the policy, or parts of it, all at once. A step in flight finishes on the old one.

        A path is followed from now on. A part that is swapped holds until the followed file next changes.
        """
        replacing = None if compressor is None else _as_compressor(compressor)

        def change(old: Policy) -> Policy:
            new = adjusted(replacing or old.compressor, prompt, None)
            return replace(old, trigger=old.trigger if trigger is None else trigger, compressor=new)

        return self._runner.policies.swap(None if policy is None else _as_source(policy), change)

    @property
    def unused_tokens(self) -> int:
        """What background summaries have cost that no boundary has adopted, or has yet."""
        background = self._runner.engine.background
        return background.unused_tokens if background else 0

    def recall_tool(self, *, messages_key: str = "messages") -> BaseTool:
        """A tool with which the agent can search and read what has left its view."""
        if self._runner.replaces:
            raise SettingsError(
                "with transcript='replace', what leaves the view is gone, so there is nothing to recall"
            )
        engine = self._runner.engine
        engine.tools.add(RECALL)
        return recall_tool(engine.layout, engine.finder.redact, messages_key)

    def compact_tool(self) -> BaseTool:
        """A tool with which the agent can ask for a compaction."""
        self._runner.engine.tools.add(COMPACT)
        return compact_tool()

    def wrap(self, app: Graph, node: str | Sequence[str] | None = None, *, messages_key: str | None = None) -> Graph:
        """A copy of a compiled graph whose model node is given the view in place of the transcript."""
        self._runner.policies.serve_blind("wrap")
        return wrap(app, self._runner, node, messages_key)

    def middleware(self) -> "AgentMiddleware[Any, Any, Any]":
        """For `create_agent(..., middleware=[...])`."""
        from ._agent_middleware import CompactionMiddleware

        return CompactionMiddleware(self._runner)

    def node(
        self, *, messages_key: str = "messages", system_prompt: str | None = None, tools: Sequence[Any] = ()
    ) -> Runnable[Any, Any]:
        """A node to place before the model node. It replaces the transcript, since that node reads it."""
        self._runner.policies.serve_blind("node")
        return before_model(self._runner, _given_frame(system_prompt, tools), messages_key, None)

    def pre_model_hook(self, *, system_prompt: str | None = None, tools: Sequence[Any] = ()) -> Runnable[Any, Any]:
        """For `create_react_agent(..., pre_model_hook=...)`."""
        self._runner.policies.serve_blind("pre_model_hook")
        return before_model(self._runner, _given_frame(system_prompt, tools), "messages", "llm_input_messages")


def _as_source(policy: PolicyLike) -> Policy | Path:
    if not isinstance(policy, Policy | str | PathLike):
        raise SettingsError(f"policy must be a Policy or the path of a policy file, not {policy!r}")
    return policy if isinstance(policy, Policy) else Path(policy)


def _as_compressor(model: Any) -> Compressor:
    if isinstance(model, type):
        raise SettingsError(f"pass an instance, {model.__name__}(...), not the class")
    return model if isinstance(model, Compressor) else Summarize(model)


def adjusted(compressor: Compressor, prompt: PromptLike | None, literals: bool | None) -> Compressor:
    if prompt is None and literals is None:
        return compressor
    if isinstance(compressor, Summarize):
        literals = compressor.literals if literals is None else literals
        return replace(compressor, prompt=as_prompt(prompt or compressor.prompt), literals=literals)
    if isinstance(compressor, Extract) and literals is not False:
        return Extract(prompt or compressor.prompt)
    raise SettingsError(
        f"{'prompt=' if literals is None else 'literals='} does not apply to {type(compressor).__name__}"
    )


def _given_frame(system_prompt: str | None, tools: Sequence[Any]) -> Frame:
    return Frame([SystemMessage(system_prompt)] if system_prompt else [], schemas_of(tools))


def _require_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise SettingsError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def compile_patterns(name: str, patterns: Patterns) -> list[re.Pattern[str]]:
    try:
        compiled = [re.compile(p) for p in ([patterns] if isinstance(patterns, str | re.Pattern) else patterns)]
    except re.error as error:
        raise SettingsError(f"{name}: {error.pattern!r} is not a regular expression: {error}") from None
    if empty := [pattern.pattern for pattern in compiled if pattern.fullmatch("")]:
        raise SettingsError(f"{name}: {empty[0]!r} matches the empty text, and so everywhere")
    return compiled
