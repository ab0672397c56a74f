"""Events for the application's logs and LangGraph's custom stream. They never hold message text."""

import logging
import sys
from contextlib import suppress
from typing import Any

from langgraph.config import get_stream_writer

_logger = logging.getLogger("pairctx")
_logger.addHandler(logging.NullHandler())


def log(level: int, event: str, **fields: Any) -> None:
    # Left unconfigured, structlog prints to stdout, which a library must not do.
    structlog = sys.modules.get("structlog")
    if structlog and structlog.is_configured():
        getattr(structlog.get_logger("pairctx"), logging.getLevelName(level).lower())(event, **fields)
    elif _logger.isEnabledFor(level):
        _logger.log(level, "%s %s", event, " ".join(f"{key}={value!r}" for key, value in fields.items()))


def announce(level: int, event: str, **fields: Any) -> None:
    """Log the event, and send it to the custom stream of the graph that is running, if one is."""
    log(level, event, **fields)
    with suppress(RuntimeError, KeyError):
        get_stream_writer()({"event": event, **fields})
