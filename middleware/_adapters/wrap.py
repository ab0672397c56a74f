"""Copy a compiled graph, with its model nodes compacted."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, Required, TypeVar, get_args, get_origin

from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from .._engine import Engine
from .._errors import SettingsError
from .._view import STATE_KEY
from .channels import HOOK_VIEW_KEY, reducer_of, require_replaceable, state_channel
from .internals import users_nodes, with_nodes
from .model_node import ModelNode

Graph = TypeVar("Graph", bound=CompiledStateGraph[Any, Any, Any, Any])

_USUAL_NAMES = ("model", "agent", "call_model", "llm", "call_llm", "llm_call", "chatbot", "assistant", "chat")


def wrap(app: Graph, engine: Engine, node: str | Sequence[str] | None, key: str | None) -> Graph:
    if not isinstance(app, CompiledStateGraph):
        raise SettingsError(f"wrap() takes a compiled StateGraph, not {type(app).__name__}: call .compile() first")
    builder = app.builder
    names = _model_nodes(app, node)
    key = _messages_key(builder, names, key)
    reducer = reducer_of(builder.channels[key])
    if engine.settings.replaces:
        require_replaceable(key, reducer)
    if STATE_KEY in builder.channels:
        raise SettingsError(
            "this graph is already compacted: wrap the original once, with node=[...] for several nodes"
        )

    compacted = {}
    for name in names:
        original: Any = builder.nodes[name].runnable
        compacted[name] = ModelNode(original, engine, key, reducer)
    wrapped: Graph = with_nodes(app, compacted, state_channel())
    return wrapped


def _model_nodes(app: CompiledStateGraph[Any, Any, Any, Any], node: str | Sequence[str] | None) -> list[str]:
    nodes = app.builder.nodes
    listing = "the graph's nodes are " + ", ".join(map(repr, users_nodes(app)))
    if node is None:
        names = [name for name in nodes if name.lower() in _USUAL_NAMES]
        if len(names) != 1:
            raise SettingsError(f"which node calls the model? Name it with node=...; {listing}")
    elif isinstance(node, str):
        names = [node]
    else:
        names = list(dict.fromkeys(node))

    if not names:
        raise SettingsError(f"node= names no node; {listing}")
    for name in names:
        if name not in nodes:
            raise SettingsError(f"there is no node {name!r}; {listing}")
        if isinstance(nodes[name].runnable, Pregel):
            raise SettingsError(f"the node {name!r} is a subgraph: wrap that subgraph, then add it to its parent")
    return names


def _messages_key(builder: StateGraph[Any, Any, Any, Any], nodes: list[str], key: str | None) -> str:
    channels = dict(builder.channels)
    for node in nodes:
        reads = builder.schemas[builder.nodes[node].input_schema]
        channels = {name: channel for name, channel in channels.items() if name in reads}
    listing = "the model node reads " + ", ".join(map(repr, channels))

    if key is not None:
        if key not in channels:
            raise SettingsError(f"there is no key {key!r}; {listing}")
        return key or "messages"
    if HOOK_VIEW_KEY in channels:
        raise SettingsError(
            "this agent's pre_model_hook decides what its model is sent: use compactor.pre_model_hook()"
        )
    if "messages" in channels:
        return "messages"
    likely = _likeliest_keys(channels)
    if len(likely) != 1 or likely == ["__root__"]:
        raise SettingsError(f"which key holds the messages? Name it with messages_key=...; {listing}")
    return likely[0]


def _likeliest_keys(channels: Mapping[str, Any]) -> list[str]:
    merging = [name for name, channel in channels.items() if reducer_of(channel) == "merge"]
    lists = [name for name, channel in channels.items() if _is_list(channel.ValueType)]
    lists_of_messages = [name for name in lists if "Message" in str(channels[name].ValueType)]
    return merging or lists_of_messages or lists


def _is_list(kind: Any) -> bool:
    origin = get_origin(kind) or kind
    if origin in (Annotated, Required, NotRequired):
        return _is_list(get_args(kind)[0])
    return origin in (list, Sequence)
