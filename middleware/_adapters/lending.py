"""Let a subgraph's next nodes read the view, while its transcript stays whole.

`node()` can reach the model's node only through the transcript's channel, and a subgraph hands that to its parent.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langgraph.errors import ParentCommand

from .._view import View
from .channels import Reducer
from .handback import restore
from .internals import before_leaving_graph
from .updates import map_writes


def lend(channel: Any, key: str, view: View, reducer: Reducer) -> None:
    """Until it is next written to, or its graph ends, the channel reads as the view. Checkpoints never hold that."""
    take_back(channel)
    own_class = type(channel)
    restored = partial(restore, view=view, transcript=channel.get(), reducer=reducer)

    def get(self: Any) -> list[Any]:
        return list(view.messages)

    def update(self: Any, writes: Sequence[Any]) -> Any:
        if writes:
            take_back(self)
        return own_class.update(self, list(map(restored, writes)))

    def checkpoint(self: Any) -> Any:
        unlent = self.copy()
        take_back(unlent)
        return unlent.checkpoint()

    def finish(self: Any) -> Any:
        take_back(self)
        return self.finish()

    # LangGraph tells channels apart by their class, so a stand-in object would not do.
    methods = {"get": get, "update": update, "checkpoint": checkpoint, "finish": finish}
    loan = {"_own_class": own_class, "_restored": staticmethod(restored)}
    channel.__class__ = type(own_class.__name__, (own_class,), {"__slots__": (), **loan, **methods})
    before_leaving_graph(partial(_restore_handoff, channel, key))


def take_back(channel: Any) -> bool:
    """Make the channel read as its transcript again. Say whether it did not."""
    own_class = getattr(channel, "_own_class", None)
    if own_class:
        channel.__class__ = own_class
    return bool(own_class)


def _restore_handoff(channel: Any, key: str, error: BaseException | None) -> None:
    """A `Command` for the parent is raised, and so goes past the channel. It may hold the view."""
    if isinstance(error, ParentCommand) and hasattr(channel, "_restored"):
        error.args = (map_writes(error.args[0], key, channel._restored, handoffs=True),)
    take_back(channel)
