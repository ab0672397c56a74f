"""Logic is written once, as a generator that yields its I/O, and driven either sync or async."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

T = TypeVar("T")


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


def detach(call: Callable[[], T]) -> Future[T]:
    """Start a call that may never return. An executor's thread would hold up the process at exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), name="pairctx", daemon=True).start()
    return future


@contextmanager
def inherited(config: RunnableConfig) -> Iterator[None]:
    """Give this config to every model that is called with none, as most nodes call theirs."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
