"""Copy a compiled graph, with its model nodes compacted."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired, Required, TypeVar, get_args, get_origin

from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from ._errors import SettingsError
from ._graph import reducer_of, require_replaceable, state_channel
from ._model_node import ModelNode
from ._runner import Runner
from ._state import STATE_KEY

Graph = TypeVar("Graph", bound=CompiledStateGraph[Any, Any, Any, Any])

_USUAL_NAMES = ("model", "agent", "call_model", "llm", "call_llm", "llm_call", "chatbot", "assistant", "chat")


def wrap(app: Graph, runner: Runner, node: str | Sequence[str] | None, key: str | None) -> Graph:
    if not isinstance(app, CompiledStateGraph):
        raise SettingsError(f"wrap() takes a compiled StateGraph, not {type(app).__name__}: call .compile() first")
    builder = copy.copy(app.builder)
    names = _model_nodes(builder, node)
    key = _messages_key(builder, names, key)
    reducer = reducer_of(builder.channels[key])
    if runner.replaces:
        require_replaceable(key, reducer)
    if STATE_KEY in builder.channels:
        raise SettingsError(
            "this graph is already compacted: wrap the original once, with node=[...] for several nodes"
        )

    builder.channels = {**builder.channels, STATE_KEY: state_channel()}
    # compile() adds the default error handler as a node, and refuses to find it there already.
    builder.nodes = {name: spec for name, spec in builder.nodes.items() if name != "__default_error_handler__"}
    for name in names:
        spec: Any = builder.nodes[name]
        builder.nodes[name] = replace(spec, runnable=ModelNode(spec.runnable, runner, key, reducer))
    compiled = builder.compile()

    # Starting from a copy keeps the checkpointer, store, interrupts, config and all else as they were.
    wrapped = copy.copy(app)
    wrapped.builder, wrapped.channels = builder, {**app.channels, STATE_KEY: builder.channels[STATE_KEY]}
    wrapped.nodes = dict(app.nodes)
    for name in names:
        ours = compiled.nodes[name]
        wrapped.nodes[name] = app.nodes[name].copy({"bound": ours.bound, "writers": ours.writers})
    return wrapped


def _model_nodes(builder: StateGraph[Any, Any, Any, Any], node: str | Sequence[str] | None) -> list[str]:
    listing = "the graph's nodes are " + ", ".join(repr(name) for name in builder.nodes if not name.startswith("__"))
    if node is None:
        names = [name for name in builder.nodes if name.lower() in _USUAL_NAMES]
        if len(names) != 1:
            raise SettingsError(f"which node calls the model? Name it with node=...; {listing}")
    elif not (names := [node] if isinstance(node, str) else list(dict.fromkeys(node))):
        raise SettingsError(f"node= names no node; {listing}")
    for name in names:
        if name not in builder.nodes:
            raise SettingsError(f"there is no node {name!r}; {listing}")
        if isinstance(builder.nodes[name].runnable, Pregel):
            raise SettingsError(f"the node {name!r} is a subgraph: wrap that subgraph, then add it to its parent")
    return names


def _messages_key(builder: StateGraph[Any, Any, Any, Any], nodes: list[str], key: str | None) -> str:
    inputs = [builder.schemas[builder.nodes[name].input_schema] for name in nodes]
    channels = {name: channel for name, channel in builder.channels.items() if all(name in keys for keys in inputs)}
    listing = "the model node reads " + ", ".join(map(repr, channels))
    if "llm_input_messages" in channels and key is None:
        raise SettingsError(
            "this agent's pre_model_hook decides what its model is sent: use compactor.pre_model_hook()"
        )
    if key is not None and key not in channels:
        raise SettingsError(f"there is no key {key!r}; {listing}")
    if key is not None or "messages" in channels:
        return key or "messages"
    types = {name: channel.ValueType for name, channel in channels.items()}
    lists = [name for name, kind in types.items() if _is_list(kind)]
    merging = [name for name in channels if reducer_of(channels[name]) == "merge"]
    found = merging or [name for name in lists if "Message" in str(types[name])] or lists
    if len(found) != 1 or found == ["__root__"]:
        raise SettingsError(f"which key holds the messages? Name it with messages_key=...; {listing}")
    return found[0]


def _is_list(kind: Any) -> bool:
    origin = get_origin(kind) or kind
    return _is_list(get_args(kind)[0]) if origin in (Annotated, Required, NotRequired) else origin in (list, Sequence)
