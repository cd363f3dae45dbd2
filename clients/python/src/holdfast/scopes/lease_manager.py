"""The lifecycle of a scope's locks: acquire, refresh, detect a loss, and release."""

import asyncio
import logging
import os
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from .._background import Coro
from ..errors import (
    FeatureLocked,
    HeldByAnother,
    HoldfastError,
    LeaseLost,
    Refused,
    Unavailable,
)
from .lease_timer import LeaseTimer, read_clock
from .loss_notifier import LossNotifier

logger = logging.getLogger("holdfast")

_MAX_RELEASE_SECONDS = 10
# How long an abandoned acquire is given to reach the service before the second release.
_LATE_ACQUIRE_DELAY_SECONDS = 0.5
_DEADLINE_CHECK_INTERVAL_SECONDS = 0.5

# The process in which each manager acquired its locks. Only the background loop uses this.
_pids_by_manager: WeakKeyDictionary["LeaseManager", int] = WeakKeyDictionary()


class LeaseManager(ABC):
    """The coroutines run on the background loop. Any thread may use `held` and `check`."""

    _steal = False

    def __init__(
        self, timer: LeaseTimer, notifier: LossNotifier, wait: float, retry_for: float
    ) -> None:
        self._timer = timer
        self._notifier = notifier
        self._wait = wait
        self._retry_for = retry_for
        # True from the end of the acquire until the caller exits the block.
        self._is_active = False
        self._loss: LeaseLost | None = None
        self._is_loss_reported = False
        self._background_tasks: list[asyncio.Task[Any]] = []
        self._watch_task: asyncio.Task[None] | None = None
        self._has_acquired = False
        # Acquire requests that got no response. The service may have granted any of them.
        self._unresolved_acquire_count = 0

    @abstractmethod
    async def _send_acquire(self, wait: float) -> bool:
        """Sends one acquire request, and returns whether every requested lock is now held."""

    @abstractmethod
    async def _send_refresh(self) -> None:
        """Sends one refresh request, and raises `LeaseLost` if the scope cannot continue."""

    @abstractmethod
    async def _send_release(self) -> None:
        """Sends one release request for every lock that the scope may hold."""

    @abstractmethod
    async def _watch_for_loss(self) -> None:
        """Detects a loss sooner than a refresh would, if the service streams such changes."""

    @abstractmethod
    async def _verify_on_exit(self) -> None:
        """Runs after a block that raised nothing, and raises `LeaseLost` for an undetected loss."""

    @property
    def held(self) -> bool:
        """Whether the locks can be trusted now. It sends no request. A loss is permanent."""
        # Reads the clock, so that the result is correct even if no background task has run.
        if self._is_active and self._loss is None and self._timer.trusted_seconds_left <= 0:
            message = f"the lease was not refreshed in time (ttl={self._timer.ttl})"
            self._loss = LeaseLost(message, "unconfirmed")
        return self._is_active and self._loss is None

    def check(self) -> None:
        """Raises `LeaseLost` unless `held` is true."""
        if not self.held:
            raise self._loss or LeaseLost("locks are held only inside the `with` block", "closed")

    @property
    def _partial_loss(self) -> LeaseLost | None:
        """The loss of some locks, in a scope that continues with the others."""
        return None

    @property
    def _may_hold_locks(self) -> bool:
        return self._has_acquired or self._unresolved_acquire_count > 0

    async def _start_lease(self) -> None:
        # Runs as a task, so that `_end_lease` can cancel it if the caller is interrupted.
        self._background_tasks = [asyncio.create_task(self._acquire_and_activate())]
        await self._background_tasks[0]

    async def _acquire_and_activate(self) -> None:
        await self._acquire_with_retry()
        self._is_active = True
        _pids_by_manager[self] = os.getpid()
        self.check()
        self._notifier.is_enabled = True
        if loss := self._partial_loss:
            self._notifier.notify_loss(loss)
        self._background_tasks = []
        self._start_background_task(self._run_refresh_loop())
        self._start_background_task(self._monitor_deadline())
        self._restart_watch(delay=0)

    async def _acquire_with_retry(self) -> None:
        self._timer.started_at = read_clock()
        wait_deadline = read_clock() + self._wait
        while True:
            try:
                had_acquired = self._has_acquired
                with self._track_acquire():
                    has_all_locks = await self._send_acquire(max(wait_deadline - read_clock(), 0))
                is_wait_over = read_clock() >= wait_deadline
                # The response does not say when during the wait the lease began, so a refresh
                # starts one at a known time. On the last attempt, a refresh also detects the loss
                # of a lock that an earlier attempt acquired.
                is_last_attempt = has_all_locks or is_wait_over
                if self._timer.seconds_until_refresh <= 0 or (had_acquired and is_last_attempt):
                    await self._refresh_lease()
                if is_wait_over or (has_all_locks and (self._steal or not self._partial_loss)):
                    return
            except (HeldByAnother, FeatureLocked, LeaseLost, Unavailable) as error:
                retry_for = self._retry_for if isinstance(error, Unavailable) else 0
                # A repeated steal could evict a newer holder.
                is_retry_unsafe = self._steal and self._may_hold_locks
                if read_clock() >= wait_deadline + retry_for or is_retry_unsafe:
                    raise
            await asyncio.sleep(random.uniform(0.2, 0.8))

    @contextmanager
    def _track_acquire(self) -> Iterator[None]:
        """Wraps an acquire request, and records whether the service may have granted any lock."""
        self._unresolved_acquire_count += 1
        try:
            yield
        except (Refused, Unavailable) as error:
            if isinstance(error, Refused) or not error.sent:
                self._unresolved_acquire_count -= 1
            raise
        self._unresolved_acquire_count -= 1
        self._has_acquired = True

    async def _refresh_lease(self) -> None:
        sent_at = read_clock()
        await self._send_refresh()
        # A response that arrives after the deadline must not make `held` true again.
        if self.held or not self._is_active:
            self._timer.started_at = sent_at

    def _start_background_task(self, coroutine: Coro[None]) -> asyncio.Task[None]:
        new_task = asyncio.create_task(coroutine)
        new_task.add_done_callback(self._handle_task_done)
        running_tasks = [task for task in self._background_tasks if not task.done()]
        self._background_tasks = [*running_tasks, new_task]
        return new_task

    def _restart_watch(self, delay: float) -> None:
        """Cancels any running `_watch_for_loss`, and starts another after `delay` seconds."""

        async def watch_after_delay() -> None:
            await asyncio.sleep(delay)
            await self._watch_for_loss()

        if self._watch_task:
            self._watch_task.cancel()
        self._watch_task = self._start_background_task(watch_after_delay())

    def _handle_task_done(self, finished_task: asyncio.Task[None]) -> None:
        """Reports the first exception of a background task as the loss of the scope's locks."""
        if finished_task.cancelled() or not (error := finished_task.exception()):
            return
        if self._is_loss_reported or not self._is_active:
            return
        self._is_loss_reported = True
        for task in self._background_tasks:
            task.cancel()
        self._loss = self._loss or _convert_to_loss(error)
        logger.warning("%r lost its locks: %s", self, self._loss)
        self._notifier.notify_loss(self._loss)

    async def _run_refresh_loop(self) -> None:
        while True:
            await asyncio.sleep(max(self._timer.seconds_until_refresh, self._timer.retry_delay))
            try:
                async with asyncio.timeout(self._timer.request_timeout):
                    await self._refresh_lease()
            except (LeaseLost, Refused):
                raise
            except (HoldfastError, TimeoutError) as error:
                logger.info("%r could not refresh its lease, and will retry: %r", self, error)

    async def _monitor_deadline(self) -> None:
        while True:
            self.check()
            # Polls, because the event loop's timers stop while the machine is suspended.
            await asyncio.sleep(
                min(self._timer.trusted_seconds_left, _DEADLINE_CHECK_INTERVAL_SECONDS)
            )

    async def _end_lease(self, block_succeeded: bool) -> None:
        try:
            if block_succeeded:
                self.check()
        finally:
            self._is_active = False
            await self._cancel_background_tasks()
            try:
                if block_succeeded and self._loss is None:
                    await self._verify_on_exit()
            finally:
                await self._release_all_locks()

    async def _cancel_background_tasks(self) -> None:
        # Cancels repeatedly, so that a task that suppresses a cancellation cannot hang the caller.
        while running_tasks := [task for task in self._background_tasks if task.cancel()]:
            await asyncio.wait(running_tasks, timeout=0.1)

    async def _release_all_locks(self) -> None:
        is_released = self._may_hold_locks and await self._release_with_retry(self._send_release)
        if is_released and self._unresolved_acquire_count:
            # An abandoned acquire may reach the service just after that release.
            await asyncio.sleep(_LATE_ACQUIRE_DELAY_SECONDS)
            await self._release_with_retry(self._send_release)

    async def _release_with_retry(self, send_release: Callable[[], Awaitable[object]]) -> bool:
        """Returns whether the release succeeded. A failure is only logged, since locks expire."""
        try:
            async with asyncio.timeout(min(self._timer.ttl, _MAX_RELEASE_SECONDS)):
                while True:
                    with suppress(Unavailable, TimeoutError):
                        await asyncio.wait_for(send_release(), self._timer.request_timeout)
                        return True
                    await asyncio.sleep(self._timer.retry_delay)
        except (HoldfastError, TimeoutError) as error:
            logger.warning("%r could not release its locks, which will expire: %r", self, error)
            return False


async def refresh_all_leases() -> None:
    """Refreshes this process's scopes now, and returns when each has detected any loss."""
    tasks = [
        manager._start_background_task(manager._refresh_lease())
        for manager, pid in _pids_by_manager.items()
        if pid == os.getpid() and manager.held
    ]
    await asyncio.gather(*tasks, return_exceptions=True)


def _convert_to_loss(error: BaseException) -> LeaseLost:
    if isinstance(error, LeaseLost):
        return error
    message = f"the lease cannot be refreshed: {error}"
    loss = LeaseLost(message, "denied" if isinstance(error, Refused) else "unconfirmed")
    loss.__cause__ = error
    return loss
