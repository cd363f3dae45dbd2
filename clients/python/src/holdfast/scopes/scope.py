"""The synchronous and asynchronous context manager protocols of a `LeaseManager`."""

import asyncio
import os
from concurrent.futures import Future
from typing import Self

from .. import _background
from .._call_style import Awaiting, Blocking, HasCallStyle, Style
from ..routes import Api
from .lease_manager import LeaseManager
from .lease_timer import LeaseTimer
from .loss_notifier import LossNotifier, OnLost


class Scope(LeaseManager, HasCallStyle[Style]):
    def __init__(
        self, client: Api[Style], timer: LeaseTimer, wait: float, on_lost: OnLost | None
    ) -> None:
        super().__init__(timer, LossNotifier(on_lost), wait, client._retry_for)
        self._style = client._style
        # This API does not retry, because the lease manager must know when each request was sent.
        self._api = Api(client._connections, Awaiting, client._timeout, retry_for=0)
        self._owner_pid: int | None = None

    def __enter__(self) -> Self:
        self._mark_entered(Blocking)
        try:
            _background.submit_coroutine(self._start_lease()).result()
        except BaseException:
            self._submit_exit(block_succeeded=False).result()
            raise
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._owner_pid == os.getpid():  # A forked child must not release its parent's locks.
            self._submit_exit(block_succeeded=error_type is None).result()

    async def __aenter__(self) -> Self:
        self._mark_entered(Awaiting)
        self._notifier.caller_loop = asyncio.get_running_loop()
        try:
            await _background.await_shielded(_background.submit_coroutine(self._start_lease()))
        except BaseException:
            await _background.await_shielded(self._submit_exit(block_succeeded=False))
            raise
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._owner_pid == os.getpid():
            await _background.await_shielded(self._submit_exit(block_succeeded=error_type is None))

    def _mark_entered(self, style: type[Blocking | Awaiting]) -> None:
        self._require_style(style)
        if self._owner_pid is not None:
            raise RuntimeError("a scope can be entered only once")
        self._owner_pid = os.getpid()

    def _submit_exit(self, block_succeeded: bool) -> Future[None]:
        self._notifier.is_enabled = False
        return self._api._connections.submit_cleanup(self._end_lease(block_succeeded))
