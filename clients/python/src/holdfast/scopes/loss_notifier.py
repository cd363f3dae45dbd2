"""Calls a scope's `on_lost` on the caller's event loop or a new thread.

The callback never runs on the background loop, where it could delay refreshes.
"""

import asyncio
import inspect
import threading
from collections.abc import Callable
from typing import TypeAlias

from ..errors import LeaseLost

OnLost: TypeAlias = Callable[[LeaseLost], object]

# Strong references to running callbacks. An event loop has only weak references to its tasks.
_callback_tasks: set[asyncio.Future[object]] = set()


class LossNotifier:
    def __init__(self, on_lost: OnLost | None) -> None:
        self._on_lost = on_lost
        self.caller_loop: asyncio.AbstractEventLoop | None = None
        """The loop that entered the scope, or None for a synchronous caller."""
        self.is_enabled = False
        """True only inside the block, so that a callback cannot cancel the code after it."""

    def notify_loss(self, loss: LeaseLost) -> None:
        if self._on_lost is None:
            return
        if self.caller_loop is None:
            threading.Thread(
                target=self._run_callback, args=[loss], name="holdfast-on-lost"
            ).start()
        elif not self.caller_loop.is_closed():
            self.caller_loop.call_soon_threadsafe(self._run_callback, loss)

    def _run_callback(self, loss: LeaseLost) -> None:
        if self._on_lost and self.is_enabled and inspect.isawaitable(result := self._on_lost(loss)):
            task = asyncio.ensure_future(result, loop=self.caller_loop)
            _callback_tasks.add(task)
            task.add_done_callback(_callback_tasks.discard)
