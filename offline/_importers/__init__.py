"""One reader for each outside format. Each gives `Conversation` values."""

from .checkpoints import is_database, read_checkpoints
from .conversations import Conversation, read_conversations

__all__ = ["Conversation", "is_database", "read_checkpoints", "read_conversations"]
