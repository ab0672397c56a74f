"""The library's log. It never holds message text, and is silent until the application configures logging."""

import logging
import sys
from typing import Any

_logger = logging.getLogger("pairctx")
_logger.addHandler(logging.NullHandler())


def log(level: int, event: str, **fields: Any) -> None:
    """Log through structlog if the application has configured it, and otherwise through `logging`."""
    # Left unconfigured, structlog prints to stdout, which a library must not do.
    structlog = sys.modules.get("structlog")
    if structlog and structlog.is_configured():
        method = logging.getLevelName(level).lower()
        emit = getattr(structlog.get_logger("pairctx"), method)
        emit(event, **fields)
    elif _logger.isEnabledFor(level):
        details = " ".join(f"{key}={value!r}" for key, value in fields.items())
        _logger.log(level, "%s %s", event, details)
