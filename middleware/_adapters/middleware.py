"""The way to the `create_agent` adapter that does not load `langchain` until it is needed."""

from typing import TYPE_CHECKING, Any

from .._engine import Engine

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware


def middleware_for(engine: Engine) -> "AgentMiddleware[Any, Any, Any]":
    from .agent_middleware import CompactionMiddleware

    return CompactionMiddleware(engine)
