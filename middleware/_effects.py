"""Logic is written once, as a generator that yields its I/O, and driven either sync or async."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Effect:
    """One piece of I/O. With no async form, the sync one runs in a thread."""

    call: Callable[[], Any]
    acall: Callable[[], Awaitable[Any]] | None = None
    timeout: float | None = None


Effects = Generator[Effect, Any, T]


def run(effects: Effects[T]) -> T:
    try:
        effect = next(effects)
        while True:
            try:
                result = effect.call() if effect.timeout is None else detach(effect.call).result(effect.timeout)
            except BaseException as error:
                effect = effects.throw(error)
            else:
                effect = effects.send(result)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


async def arun(effects: Effects[T]) -> T:
    try:
        effect = next(effects)
        while True:
            try:
                async with asyncio.timeout(effect.timeout):
                    result = await (effect.acall() if effect.acall else asyncio.wrap_future(detach(effect.call)))
            except BaseException as error:
                effect = effects.throw(error)
            else:
                effect = effects.send(result)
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
