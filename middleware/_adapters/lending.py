"""Let a subgraph's next nodes read the view, while its transcript stays whole.

`node()` can reach the model's node only through the transcript's channel, and a subgraph hands that to its parent.
"""

from collections.abc import Sequence
from typing import Any

from .._view import View
from .channels import Reducer
from .handback import restore


def lend(channel: Any, view: View, reducer: Reducer) -> None:
    """Until it is next written to, or its graph ends, the channel reads as the view. Checkpoints never hold that."""
    take_back(channel)
    own_class = type(channel)
    transcript = channel.get()

    def get(self: Any) -> list[Any]:
        return list(view.messages)

    def update(self: Any, writes: Sequence[Any]) -> Any:
        if writes:
            take_back(self)
        return own_class.update(self, [restore(write, view, transcript, reducer) for write in writes])

    def checkpoint(self: Any) -> Any:
        unlent = self.copy()
        take_back(unlent)
        return unlent.checkpoint()

    def finish(self: Any) -> Any:
        take_back(self)
        return self.finish()

    # LangGraph tells channels apart by their class, so a stand-in object would not do.
    methods = {"get": get, "update": update, "checkpoint": checkpoint, "finish": finish}
    channel.__class__ = type(own_class.__name__, (own_class,), {"__slots__": (), "_own_class": own_class, **methods})


def take_back(channel: Any) -> bool:
    """Make the channel read as its transcript again. Say whether it did not."""
    own_class = getattr(channel, "_own_class", None)
    if own_class:
        channel.__class__ = own_class
    return bool(own_class)
