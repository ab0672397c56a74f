"""Readers for history that was recorded elsewhere. Each outside format has one, and each gives `Conversation` values.

To add a format, write a module here with a `read_...` function that gives conversations and raises `FileFormatError`
on bad input, and an `is_...` function that recognises the format. Export both below, and add a branch for them to
`BoundaryLog._rows_in`. A new way to write one message inside a JSON file needs only a case in `messages.py`.
"""

from .checkpoints import is_database, read_checkpoints
from .conversations import Conversation, read_conversations

__all__ = ["Conversation", "is_database", "read_checkpoints", "read_conversations"]
