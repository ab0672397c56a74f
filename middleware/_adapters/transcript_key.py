"""Find the key of a graph's state that holds the transcript."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

from langgraph.graph import StateGraph

from .._errors import SettingsError
from .channels import HOOK_VIEW_KEY, reducer_of


def messages_key(builder: StateGraph[Any, Any, Any, Any], nodes: list[str], key: str | None) -> str:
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
