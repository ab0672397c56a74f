"""The object that users hold: its settings, and the four ways to put it in a graph."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable

from pairctx.triggers import TokenBudget, Trigger
from pairctx.triggers._signals import needs_window, require_count

from ._compressors import Compressor, Extract, PromptLike, as_prompt
from ._engine import Engine
from ._errors import SettingsError
from ._frame import Frame
from ._literals import Finder
from ._nodes import before_model
from ._policy import Policy
from ._runner import Runner
from ._summarize import Summarize
from ._tokens import Counter, TokenCounter
from ._tools import schemas_of
from ._view import Layout, is_pinned
from ._wrap import Graph, wrap

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware

Patterns = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]


class Compactor:
    """Keeps an agent's view within a budget. One compactor can serve any number of graphs and threads.

    Args:
        model: A chat model or "provider:model" string to summarise with, or a compressor.
        trigger: When to compact. By default, at 32,000 tokens.
        prompt: A `Prompt` or its file, in place of the compressor's.
        literals: False leaves the summary as the model wrote it, with no literals appended.
        keep_patterns: Regular expressions for more literals, ranked above the built-in kinds.
        never_keep: Regular expressions for text that must not enter a summary.
        pin: Picks the messages that stay verbatim. By default, those with `pinned` in `additional_kwargs`.
        keep_turns: How many of the newest turns stay verbatim, while they leave half of the budget free.
        keep_thinking: Leaves Claude's thinking blocks in place across a boundary, for older models.
        transcript: "replace" writes the view over the transcript, for smaller checkpoints.
        token_counter: Counts a list of messages, in place of tiktoken.
        timeout: Seconds that a compressor may take before `Extract()` stands in.
        on_error: "raise" lets a failed compaction fail the run.
        retry_overflow: Whether to compact and call the model again when the provider reports an overflow.
    """

    def __init__(
        self,
        model: Runnable[Any, Any] | str | Compressor,
        *,
        trigger: Trigger | None = None,
        prompt: PromptLike | None = None,
        literals: bool | None = None,
        keep_patterns: Patterns = (),
        never_keep: Patterns = (),
        pin: Callable[[BaseMessage], bool] = is_pinned,
        keep_turns: int = 1,
        keep_thinking: bool = False,
        transcript: Literal["keep", "replace"] = "keep",
        token_counter: TokenCounter | None = None,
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
        policy = Policy(TokenBudget(32_000) if trigger is None else trigger, _compressor(model, prompt, literals))
        finder = Finder(_compile("keep_patterns", keep_patterns), _compile("never_keep", never_keep))
        layout = Layout(Counter(token_counter), pin, keep_turns, keep_thinking)
        engine = Engine(layout, finder, timeout, raises=on_error == "raise")
        self._runner = Runner(engine, policy, transcript == "replace", retry_overflow)

    def wrap(self, app: Graph, node: str | Sequence[str] | None = None, *, messages_key: str | None = None) -> Graph:
        """A copy of a compiled graph whose model node is given the view in place of the transcript."""
        self._require_no_window("wrap")
        return wrap(app, self._runner, node, messages_key)

    def middleware(self) -> "AgentMiddleware[Any, Any, Any]":
        """For `create_agent(..., middleware=[...])`."""
        from ._agent_middleware import CompactionMiddleware

        return CompactionMiddleware(self._runner)

    def node(
        self, *, messages_key: str = "messages", system_prompt: str | None = None, tools: Sequence[Any] = ()
    ) -> Runnable[Any, Any]:
        """A node to place before the model node. It replaces the transcript, since that node reads it."""
        self._require_no_window("node")
        return before_model(self._runner, _given_frame(system_prompt, tools), messages_key, None)

    def pre_model_hook(self, *, system_prompt: str | None = None, tools: Sequence[Any] = ()) -> Runnable[Any, Any]:
        """For `create_react_agent(..., pre_model_hook=...)`."""
        self._require_no_window("pre_model_hook")
        return before_model(self._runner, _given_frame(system_prompt, tools), "messages", "llm_input_messages")

    def _require_no_window(self, adapter: str) -> None:
        if needs_window(self._runner.policy.trigger):
            raise SettingsError(
                f"{adapter}() cannot see the agent's window: pass TokenBudget(fraction=..., window=...)"
            )


def _compressor(model: Any, prompt: PromptLike | None, literals: bool | None) -> Compressor:
    if isinstance(model, type):
        raise SettingsError(f"pass an instance, {model.__name__}(...), not the class")
    compressor = model if isinstance(model, Compressor) else Summarize(model)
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


def _compile(name: str, patterns: Patterns) -> list[re.Pattern[str]]:
    try:
        compiled = [re.compile(p) for p in ([patterns] if isinstance(patterns, str | re.Pattern) else patterns)]
    except re.error as error:
        raise SettingsError(f"{name}: {error.pattern!r} is not a regular expression: {error}") from None
    if empty := [pattern.pattern for pattern in compiled if pattern.fullmatch("")]:
        raise SettingsError(f"{name}: {empty[0]!r} matches the empty text, and so everywhere")
    return compiled
