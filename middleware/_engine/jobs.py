"""Run a routine beside the graph: as a task of an async graph's loop, and otherwise in a thread."""

import asyncio
import atexit
from concurrent import futures
from contextlib import suppress
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from langchain_core.runnables import RunnableConfig

from .._io import Operation, Routine, arun, detach, inherited, off_loop, run, stop_detached_routines

T = TypeVar("T")

_GRACE_SECONDS = 1
_in_threads: WeakSet[futures.Future[Any]] = WeakSet()


class Job(Generic[T]):
    def __init__(self, routine: Routine[T]) -> None:
        self._routine = routine
        self._result: futures.Future[T | None] = futures.Future()
        self._result.set_running_or_notify_cancel()
        self._task: asyncio.Task[T] | None = None

    @property
    def is_done(self) -> bool:
        has_lost_its_loop = self._task is not None and not self._task.get_loop().is_running()
        return self._result.done() or has_lost_its_loop

    def result_if_done(self) -> T | None:
        """It is also None for a job that was cancelled."""
        return self._result.result() if self._result.done() else None

    def start(self, config: RunnableConfig) -> Routine[None]:
        def in_thread() -> None:
            with inherited(config):
                future = detach(lambda: run(self._routine))
            _in_threads.add(future)
            future.add_done_callback(self._finish)

        async def as_task() -> None:
            with inherited(config):
                self._task = asyncio.create_task(arun(off_loop(self._routine)))
            self._task.add_done_callback(self._finish)

        yield Operation(in_thread, as_task)

    def wait(self, seconds: float | None) -> Routine[T | None]:
        result: T | None = yield Operation(self._result.result, lambda: asyncio.wrap_future(self._result), seconds)
        return result

    def cancel(self) -> None:
        """A thread cannot be stopped, so only a task is."""
        if self._task:
            with suppress(RuntimeError):  # its loop has closed
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def _finish(self, ended: futures.Future[T] | asyncio.Future[T]) -> None:
        has_failed = ended.cancelled() or ended.exception()
        self._result.set_result(None if has_failed else ended.result())


@atexit.register
def _end_threads() -> None:
    """A daemon thread that is inside the tokenizer when Python ends aborts the process."""
    if running := [future for future in _in_threads if not future.done()]:
        stop_detached_routines()
        futures.wait(running, _GRACE_SECONDS)
