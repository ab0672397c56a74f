"""The library's log. It never holds message text, and is silent until the application configures logging."""

import logging
import sys
from typing import Any

_logger = logging.getLogger("pairctx")
_logger.addHandler(logging.NullHandler())


def log(level: int, event: str, **fields: Any) -> None:
    # Left unconfigured, structlog prints to stdout, which a library must not do.
    structlog = sys.modules.get("structlog")
    if structlog and structlog.is_configured():
        getattr(structlog.get_logger("pairctx"), logging.getLevelName(level).lower())(event, **fields)
    elif _logger.isEnabledFor(level):
        _logger.log(level, "%s %s", event, " ".join(f"{key}={value!r}" for key, value in fields.items()))
