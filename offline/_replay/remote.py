"""Send pieces of work to Dask workers, which run the same `perform` as a local thread does."""

import io
import pickle
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel

from pairctx.middleware._summarize import as_model

from .._errors import Stopped
from .spend import Journal
from .suite import LOADED, load_suite

T = TypeVar("T")


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise ValueError("a scheduler needs the 'dask' extra of pairctx") from None
        self._dask: Any = distributed
        try:
            self._client = self._dask.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ValueError(f"no Dask scheduler answers at {address}: {error}") from None

    def close(self) -> None:
        self._client.close()

    def run(self, call: Callable[[Journal], T], settle: Callable[[int], None]) -> T:
        """The journal is on the scheduler, so work that is run again knows what its dead worker had spent."""
        spent = 0
        try:
            payload, journal = _packed(call), self._dask.Variable(client=self._client)
            journal.set(0)
            # Not pure, or Dask would take equal calls for one.
            sent = self._client.submit(_unpack_and_call, payload, journal, pure=False)
            try:
                result: T = sent.result()
            finally:
                spent = journal.get()
                journal.delete()
            return result
        except self._dask.KilledWorker as error:
            raise Stopped(f"one piece of work killed each worker that ran it; see their logs. {error}") from None
        finally:
            settle(spent)


def _packed(call: Callable[[Journal], Any]) -> bytes:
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


def _unpack_and_call(payload: bytes, journal: Journal) -> Any:
    return pickle.loads(payload)(journal)  # from the user's own client, as all of Dask's work is


@cache
def _suite(spec: str, agent_model: str | None) -> Any:
    return load_suite(spec, agent_model)


@cache
def _model(name: str) -> Any:
    return as_model(name)
