"""The background event loop, which runs all of the library's coroutines on its own thread.

Synchronous and asyncio callers both submit coroutines to it, so the logic is written once. It
refreshes leases while the caller's thread or loop is busy, and cancelling a caller cannot
interrupt a release.
"""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Coro: TypeAlias = Coroutine[Any, Any, T]

# Keyed by process id, because a forked child inherits the loop but not its thread.
_loops_by_pid: dict[int, asyncio.AbstractEventLoop] = {}


def get_loop() -> asyncio.AbstractEventLoop:
    """Returns this process's background loop, and starts it on first use."""
    pid = os.getpid()
    if pid not in _loops_by_pid:
        new_loop = asyncio.new_event_loop()
        # setdefault is atomic, so only one of several concurrent callers starts a thread.
        if _loops_by_pid.setdefault(pid, new_loop) is new_loop:
            threading.Thread(target=new_loop.run_forever, name="holdfast", daemon=True).start()
        else:
            new_loop.close()
    return _loops_by_pid[pid]


def submit_coroutine(coroutine: Coro[T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, get_loop())


def run_blocking(coroutine: Coro[T]) -> T:
    """Runs `coroutine` on the background loop, and blocks the calling thread until it ends."""
    future = submit_coroutine(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()  # Stops the coroutine if a KeyboardInterrupt ended the wait.


async def run_async(coroutine: Coro[T]) -> T:
    """Runs `coroutine` on the background loop. Cancelling the caller cancels it."""
    if asyncio.get_running_loop() is get_loop():
        return await coroutine
    return await asyncio.wrap_future(submit_coroutine(coroutine))


async def await_shielded(future: Future[T]) -> T:
    """Waits for `future`. Cancelling the caller ends the wait, but does not cancel `future`."""
    return await asyncio.shield(asyncio.wrap_future(future))
