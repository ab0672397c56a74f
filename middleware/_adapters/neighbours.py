"""What we make of the other middleware and summarisers in a graph, and what we say of them at set-up."""

import logging
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from pairctx.triggers._log import log

from .._errors import SetupWarning

_LIBRARIES = ("langchain", "langchain_anthropic", "langchain_aws", "langchain_openai", "deepagents")
_SUMMARISERS = {
    "SummarizationMiddleware": "remove it",
    "_DeepAgentsSummarizationMiddleware": "remove it, or build the agent with create_deep_agent",
    "SummarizationToolMiddleware": "give the agent compactor.compact_tool() in its place",
    "SummarizationNode": "remove it",
}


def is_a(value: Any, class_name: str) -> bool:
    """Compare by name, since none of these packages is a dependency."""
    return any(kind.__name__ == class_name for kind in type(value).__mro__)


def can_go_first(middleware: Any) -> bool:
    """Whether it is known to work on the whole transcript, so that we may run after it wherever it is listed."""
    kind = type(middleware)
    # A decorator puts the user's function in a class that it makes on the spot, in its own module.
    is_from_library = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    return is_from_library and kind.__module__.partition(".")[0] in _LIBRARIES and not _edits_by_size(middleware)


def warn_of_summarisers(parts: Iterable[Any]) -> None:
    for part in parts:
        for class_name, advice in _SUMMARISERS.items():
            if is_a(part, class_name):
                warn(f"{class_name.lstrip('_')} also summarises this agent, and may drop what pairctx keeps: {advice}")


def warn_of_order(before: Sequence[Any], after: Sequence[Any]) -> None:
    """They are the middleware that wraps the model call outside ours, and inside it."""
    for middleware in before:
        if _edits_by_size(middleware):
            warn(
                f"{middleware.name} runs before pairctx and keeps changing old messages, each time at the cost of a "
                "new summary: remove it, or in create_agent list it after compactor.middleware()"
            )
    unknown = [middleware.name for middleware in after if not _edits_by_size(middleware)]
    if unknown:
        warn(
            f"compactor.middleware() is listed before {', '.join(unknown)}, so the summariser is shown what that "
            "redacts, and tools that it hides are counted: list compactor.middleware() last"
        )


def warn_of_bypass(stack: Sequence[Any]) -> None:
    """`wrap` stands outside an agent's middleware, as if it were listed first."""
    unknown = [middleware.name for middleware in stack if _may_redact(middleware)]
    if unknown:
        warn(
            f"wrap() runs before {', '.join(unknown)}, so the summariser is shown anything that this redacts: "
            "if it does, list compactor.middleware() last in place of wrap()"
        )


def warn(advice: str) -> None:
    """Our log is silent until it is configured, and this must be seen."""
    log(logging.WARNING, "pairctx.setup", advice=advice)
    warnings.warn(advice, SetupWarning, stacklevel=2)


def _may_redact(middleware: Any) -> bool:
    only_sets_the_prompt = middleware.awrap_model_call.__qualname__.startswith("dynamic_prompt.")
    return not (can_go_first(middleware) or _edits_by_size(middleware) or only_sets_the_prompt)


def _edits_by_size(middleware: Any) -> bool:
    return is_a(middleware, "ContextEditingMiddleware")
