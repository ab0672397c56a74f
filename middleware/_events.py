"""Events for the application's logs and LangGraph's custom stream. They never hold message text."""

from contextlib import suppress
from typing import Any

from langgraph.config import get_stream_writer

from pairctx.triggers._log import log


def announce(level: int, event: str, **fields: Any) -> None:
    """Log the event, and send it to the custom stream of the graph that is running, if one is."""
    log(level, event, **fields)
    with suppress(RuntimeError, KeyError):
        get_stream_writer()({"event": event, **fields})
