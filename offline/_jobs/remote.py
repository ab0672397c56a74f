"""Send pieces of work to Dask workers, which run the same `perform` as a local thread does."""

import io
import logging
import pickle
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeVar
from uuid import uuid4

from langchain_core.language_models import BaseChatModel

from pairctx.middleware._messages import as_model, wait_for_vocabulary
from pairctx.triggers._log import log

from .._errors import Stopped
from .spend import Spend

T = TypeVar("T")
_CONNECT_SECONDS = 10
_ACCOUNTS_A_WORKER_KEEPS = 16


@dataclass(frozen=True)
class _Recipe:
    """How a worker makes its own copy of a value."""

    value: object
    """It is kept so that its id cannot pass to another."""
    make: Callable[..., object]
    arguments: tuple[object, ...]


_RECIPES: dict[int, _Recipe] = {}


def remake_on_workers(value: object, make: Callable[..., object], *arguments: object) -> None:
    """Have a worker call `make(*arguments)` wherever its work holds this value, which is then never pickled."""
    _RECIPES[id(value)] = _Recipe(value, make, arguments)


class Cluster:
    """A connection to a Dask scheduler. Its workers spend from one account there, within what `spend` has left."""

    def __init__(self, address: str, spend: Spend) -> None:
        try:
            import distributed
        except ImportError:
            raise ValueError("a scheduler needs the 'dask' extra of pairctx") from None
        self._dask: Any = distributed
        try:
            self._dask.comm.get_address_host(address)  # a client with an unknown scheme hangs at exit
            self._client = self._dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ValueError(f"no Dask scheduler answers at {address}: {error}") from None
        if not self._client.nthreads():
            log(logging.WARNING, "pairctx.scheduler.idle", advice=f"{address} has no workers; waiting for one")
        self._spend = spend
        self._counted = 0
        self._account = f"pairctx-{uuid4()}"
        self._limit = spend.left
        self._has_vocabulary = wait_for_vocabulary()

    def run(self, call: Callable[[Spend], T]) -> T:
        """Make the call on a worker, and wait for its result."""
        payload = _packed(call)
        try:
            future = self._client.submit(
                _call_on_worker,
                payload,
                self._account,
                limit=self._limit,
                has_vocabulary=self._has_vocabulary,
                pure=False,  # or Dask would take equal calls for one
            )
            result: T = future.result()
        except self._dask.KilledWorker as error:
            raise Stopped(f"one piece of work killed each worker that ran it; see their logs. {error}") from None
        except Exception as error:  # a client that has closed raises errors of many kinds
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise Stopped(f"the scheduler was lost; run again to resume. {error}") from None
        return result

    def count(self) -> None:
        """Bring the run's own total up to date."""
        try:
            total = _total(self._client, self._account)
        except Exception:  # the work reports a scheduler that is lost
            return
        self._spend.settle(reserved=0, spent=total - self._counted)
        self._counted = total

    def cancel_if_idle(self) -> None:
        """Cancel the work under way if there are no workers, since waiting for it would never end."""
        with suppress(Exception):
            if not self._client.nthreads():
                self._client.close()

    def close(self) -> None:
        self.count()
        self._client.close()


@dataclass(frozen=True)
class _Entry:
    """One worker's line in the account, which outlives the worker."""

    client: Any
    account: str
    name: str = field(default_factory=lambda: str(uuid4()))

    def get(self) -> int:
        return 0

    def set(self, value: int, /) -> None:
        self.client.set_metadata([self.account, self.name], value)


class _SharedSpend(Spend):
    """One worker's spend, held to a limit that all workers share."""

    def __init__(self, limit: int | None, entry: _Entry) -> None:
        super().__init__(limit, entry)
        self._entry = entry

    def reserve(self, counted: int, reply: int) -> int | None:
        """Each worker writes before it reads, so two cannot both take the last tokens, and no lock can be orphaned."""
        tokens = super().reserve(counted, reply)
        if not tokens or self.limit is None:
            return tokens
        if _total(self._entry.client, self._entry.account) > self.limit:
            self.settle(tokens, spent=0)
            return None
        return tokens


def _total(client: Any, account: str) -> int:
    return sum(client.get_metadata(account, {}).values())


def _packed(call: Callable[[Spend], Any]) -> bytes:
    """Pickle the call. A provider's client cannot be pickled, so a named model or suite is made again from its name."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if id(value) in _RECIPES:
                recipe = _RECIPES[id(value)]
                return recipe.make, recipe.arguments
            if isinstance(value, BaseChatModel):
                name = (value.metadata or {}).get("pairctx_model")
                if name:
                    return _model, (name,)
            return super().reducer_override(value)

    payload = io.BytesIO()
    try:
        Pickler(payload).dump(call)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(f"the work cannot be sent to a worker ({error}): name models as 'provider:model'") from None
    return payload.getvalue()


def _call_on_worker(payload: bytes, account: str, *, limit: int | None, has_vocabulary: bool) -> Any:
    if wait_for_vocabulary() != has_vocabulary:
        lacking = "a worker" if has_vocabulary else "this machine"
        raise Stopped(f"{lacking} lacks tiktoken's vocabulary, so budgets would differ: set its TIKTOKEN_CACHE_DIR")
    call = pickle.loads(payload)  # it comes from the user's own client, as all of Dask's work does
    return call(_spend(account, limit))


@lru_cache(_ACCOUNTS_A_WORKER_KEEPS)
def _spend(account: str, limit: int | None) -> Spend:
    from distributed import get_client

    return _SharedSpend(limit, _Entry(get_client(), account))


@cache
def _model(name: str) -> Any:
    return as_model(name)
