"""Readers for history that was recorded elsewhere. Each gives `Conversation` values.

`reading` is the way in for JSON files, and `checkpoints` for LangGraph's databases. A record that holds a whole
conversation goes to `conversations`. A trace takes these steps:

    formats      finds its records, and has `langsmith`, `langfuse`, `otel` or `responses` read each as a `Span`
    payloads     finds the messages in a span's input and output, and `dialects` reads each one
    spool        keeps the spans on disk until every file is read
    calls        picks out a trace's model calls
    strands      joins the calls into conversations
    traces       drives those two, and names the conversations; `transcripts` writes their messages

To add a trace format, write a module that reads one of its records as a `Span`, and add it to `formats`.
"""

from .checkpoints import is_database, read_checkpoints
from .conversations import Conversation
from .reading import read_conversations, stream_conversations

__all__ = ["Conversation", "is_database", "read_checkpoints", "read_conversations", "stream_conversations"]
