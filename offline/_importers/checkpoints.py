"""Read the threads of a LangGraph SQLite or PostgreSQL checkpointer, without changing it."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages

from pairctx.middleware._entries import as_message

from .._databases import database_url
from .._errors import FileFormatError, LogError
from .conversations import Conversation

_THREADS = "SELECT DISTINCT thread_id FROM checkpoints WHERE checkpoint_ns = '' ORDER BY thread_id"


def is_database(source: str) -> bool:
    if "://" in source:
        return True
    with Path(source).open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read_checkpoints(source: str | PathLike[str], messages_key: str = "messages") -> Iterator[Conversation]:
    """Each thread's latest transcript."""
    keys, found = set[str](), False
    with _opened(source) as (saver, threads):
        for thread in threads:
            config = RunnableConfig(configurable={"thread_id": thread})
            checkpoint = saver.get(config)
            keys |= checkpoint["channel_versions"].keys()
            if messages_key in checkpoint["channel_versions"]:
                messages = checkpoint["channel_values"].get(messages_key)
                messages = messages if isinstance(messages, list) else _from_deltas(saver, config, messages_key)
                try:
                    conversation = Conversation(thread, list(map(as_message, messages)))
                except (ValueError, NotImplementedError):
                    raise FileFormatError(f"thread {thread!r}: {messages_key!r} does not hold messages") from None
                found = True
                yield conversation
    if not found:
        names = ", ".join(repr(key) for key in sorted(keys) if ":" not in key and not key.startswith("__"))
        raise FileFormatError(f"no thread has messages under {messages_key!r}; the state's keys are: {names or 'none'}")


@contextmanager
def _opened(source: str | PathLike[str]) -> Iterator[tuple[Any, list[str]]]:
    url = database_url(source)
    serde = JsonPlusSerializer(allowed_msgpack_modules=None)  # imports no class that the data names
    if url.get_backend_name() == "sqlite":
        from langgraph.checkpoint.sqlite import SqliteSaver

        try:
            with closing(sqlite3.connect(f"{Path(str(url.database)).as_uri()}?mode=ro", uri=True)) as file:
                threads = [row[0] for row in file.execute(_THREADS)]
                yield SqliteSaver(file, serde=serde), threads
        except sqlite3.Error as error:
            raise FileFormatError(
                f"{url.database} cannot be read as a LangGraph checkpointer ({error}); export a log first"
            ) from None
        return
    try:
        import psycopg
        from langgraph.checkpoint.postgres import PostgresSaver
    except ImportError:
        raise LogError("PostgreSQL needs the 'postgres' extra of pairctx") from None
    try:
        address = url.set(drivername="postgresql").render_as_string(hide_password=False)
        with PostgresSaver.from_conn_string(address) as saver:
            server: Any = saver.conn
            saver.serde = serde
            yield saver, [row["thread_id"] for row in server.execute(_THREADS)]
    except psycopg.Error as error:
        raise LogError(
            f"the database cannot be read as a LangGraph checkpointer: {str(error).splitlines()[0]}"
        ) from None


def _from_deltas(saver: Any, config: RunnableConfig, key: str) -> Any:
    """A DeltaChannel keeps only its writes, which a graph has to put together."""

    def merge(messages: Any, writes: Sequence[Any]) -> Any:
        return reduce(add_messages, writes, messages)

    state = TypedDict("State", {key: Annotated[list, DeltaChannel(merge)]})  # type: ignore[misc]
    builder: Any = StateGraph(state)
    graph = builder.add_node("reader", lambda state: None).add_edge(START, "reader").compile(checkpointer=saver)
    return graph.get_state(config).values.get(key, [])
