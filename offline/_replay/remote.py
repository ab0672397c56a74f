"""Send pieces of work to Dask workers, which run the same `perform` as a local thread does."""

import io
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import cache
from typing import Any

from langchain_core.language_models import BaseChatModel

from pairctx.middleware._summarize import as_model

from .suite import LOADED, load_suite


@contextmanager
def executor_at(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs the 'dask' extra of pairctx") from None
    with Client(address, timeout=10, set_as_default=False) as client:  # type: ignore[no-untyped-call]
        yield client.get_executor(pure=False)  # or Dask would take equal calls for one


def packed(call: Callable[[], Any]) -> bytes:
    """A provider's client cannot be pickled, so a model or suite that was named is made again from its name."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if id(value) in LOADED:
                return _suite, LOADED[id(value)][1:]
            if isinstance(value, BaseChatModel) and (name := (value.metadata or {}).get("pairctx_model")):
                return _model, (name,)
            return super().reducer_override(value)

    try:
        Pickler(payload := io.BytesIO()).dump(call)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(f"the work cannot be sent to a worker ({error}): name models as 'provider:model'") from None
    return payload.getvalue()


def unpack_and_call(payload: bytes) -> Any:
    return pickle.loads(payload)()  # from the user's own client, as all of Dask's work is


@cache
def _suite(spec: str, agent_model: str | None) -> Any:
    return load_suite(spec, agent_model)


@cache
def _model(name: str) -> Any:
    return as_model(name)
