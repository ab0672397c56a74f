"""Logic is written once, as a generator that yields its I/O, and driven either sync or async."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

T = TypeVar("T")

_DETACHED = "pairctx"
_process_is_ending = threading.Event()


@dataclass(frozen=True)
class Operation:
    """One piece of I/O. If it has no async form, an async driver runs the sync one in a thread."""

    call: Callable[[], Any]
    acall: Callable[[], Awaitable[Any]] | None = None
    timeout: float | None = None

    def perform(self) -> Any:
        if self.timeout is None:
            return self.call()
        return detach(self.call).result(self.timeout)

    async def aperform(self) -> Any:
        async with asyncio.timeout(self.timeout):
            if self.acall:
                return await self.acall()
            return await asyncio.wrap_future(detach(self.call))


Routine = Generator[Operation, Any, T]
"""A routine yields operations, is sent the result of each, and returns a T."""


def run(routine: Routine[T]) -> T:
    try:
        operation = next(routine)
        while True:
            try:
                result = operation.perform()
                _stop_if_process_is_ending()
            except BaseException as error:
                operation = routine.throw(error)
            else:
                operation = routine.send(result)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


async def arun(routine: Routine[T]) -> T:
    try:
        operation = next(routine)
        while True:
            try:
                result = await operation.aperform()
            except BaseException as error:
                operation = routine.throw(error)
            else:
                operation = routine.send(result)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


def computed(call: Callable[[], Any]) -> Operation:
    """Computing that is long enough to stall an event loop."""

    async def acall() -> Any:
        return await asyncio.wrap_future(_worker(os.getpid()).submit(copy_context().run, call))

    return Operation(call, acall)


def off_loop(routine: Routine[T]) -> Routine[T]:
    """The same routine, with all that it does between its operations kept off an event loop."""
    resume: Callable[[], Operation] = partial(routine.send, None)
    while True:
        reached = yield computed(partial(_next_stop, resume))
        if isinstance(reached, StopIteration):
            return reached.value  # type: ignore[no-any-return]
        try:
            resume = partial(routine.send, (yield reached))
        except Exception as error:
            resume = partial(routine.throw, error)
        except asyncio.CancelledError as cancellation:
            routine.throw(cancellation)
            raise


def within(context: Callable[[], AbstractContextManager[Any]], routine: Routine[T]) -> Routine[T]:
    """The same routine, with each of its operations performed in this context."""

    def inside(operation: Operation) -> Operation:
        def call() -> Any:
            with context():
                return operation.perform()

        async def acall() -> Any:
            with context():
                return await operation.aperform()

        return Operation(call, acall)

    reached = _next_stop(partial(routine.send, None))
    while not isinstance(reached, StopIteration):
        try:
            resume = partial(routine.send, (yield inside(reached)))
        except (Exception, asyncio.CancelledError) as error:
            resume = partial(routine.throw, error)
        reached = _next_stop(resume)
    return reached.value  # type: ignore[no-any-return]


def _next_stop(resume: Callable[[], Operation]) -> Operation | StopIteration:
    try:
        return resume()
    except StopIteration as stop:
        return StopIteration(stop.value)


@cache
def _worker(process_id: int) -> ThreadPoolExecutor:
    """Each further thread would only take the interpreter's lock from the loop. A fork needs a worker of its own."""
    return ThreadPoolExecutor(1, thread_name_prefix="pairctx-worker")


def detach(call: Callable[[], T]) -> Future[T]:
    """Start a call that may never return. An executor's thread would hold up the process at exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), name=_DETACHED, daemon=True).start()
    return future


def stop_detached_routines() -> None:
    """From now on, a routine in a detached thread goes no further than its current operation."""
    _process_is_ending.set()


def _stop_if_process_is_ending() -> None:
    if _process_is_ending.is_set() and threading.current_thread().name == _DETACHED:
        raise SystemExit


@contextmanager
def inherited(config: RunnableConfig) -> Iterator[None]:
    """Give this config to every model that is called with none, as most nodes call theirs."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
