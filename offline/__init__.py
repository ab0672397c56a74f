"""Work on recorded conversations, away from the running agent."""

from ._conversations import Conversation, FileFormatError, read_conversations
from ._simulate import Simulation, needed_ids, simulate

__all__ = ["Conversation", "FileFormatError", "Simulation", "needed_ids", "read_conversations", "simulate"]
