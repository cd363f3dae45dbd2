"""`Client` and `AsyncClient`, which have a method for each route and create scopes."""

import itertools
import os
import ssl
from collections.abc import Iterable
from datetime import datetime
from typing import Self

import httpx

from . import _background
from ._call_style import Awaiting, Blocking, Style
from ._connections import Connections
from .models import WantedLock
from .routes import Api
from .scopes.batch import Batch
from .scopes.editing import Editing
from .scopes.job import Job
from .scopes.lease_timer import LeaseTimer
from .scopes.loss_notifier import OnLost


class BaseClient(Api[Style]):
    def __init__(
        self,
        url: str | None = None,
        token: str | httpx.Auth | None = None,
        *,
        timeout: float = 10,
        retry_for: float = 10,
        verify: ssl.SSLContext | None = None,
    ) -> None:
        """`url` defaults to $HOLDFAST_URL, and `token` to $HOLDFAST_TOKEN.

        Each attempt of a request may take `timeout` seconds. An idempotent request is retried for
        `retry_for` seconds while the service is unavailable.
        """
        if url is None:
            url = os.environ.get("HOLDFAST_URL", "http://127.0.0.1:8080")
        if token is None and (token := os.environ.get("HOLDFAST_TOKEN")) is None:
            raise ValueError("token is required: pass it, or set HOLDFAST_TOKEN")
        super().__init__(Connections(url, token, verify), self._style, timeout, retry_for)

    def editing(
        self,
        dataset: int,
        *,
        on_behalf_of: str | None = None,
        steal: bool = False,
        if_held_by: str | None = None,
        seen_at: datetime | None = None,
        wait: float = 0,
        ttl: int = 60,
        grace: float | None = None,
        on_lost: OnLost | None = None,
    ) -> Editing[Style]:
        """Returns a scope that holds `dataset` for a person, or raises `HeldByAnother` on entry."""
        return Editing(
            self,
            LeaseTimer(ttl, grace),
            wait,
            on_lost,
            dataset=dataset,
            on_behalf_of=on_behalf_of,
            steal=steal,
            if_held_by=if_held_by,
            seen_at=seen_at,
        )

    def batch(
        self,
        datasets: Iterable[int] = (),
        *,
        run_id: str | None = None,
        release_completed: bool = False,
        on_behalf_of: str | None = None,
        agent_name: str | None = None,
        steal: bool = False,
        if_held_by: str | None = None,
        seen_at: datetime | None = None,
        wait: float = 0,
        ttl: int = 60,
        grace: float | None = None,
        on_lost: OnLost | None = None,
    ) -> Batch[Style]:
        """Returns a scope that holds those of `datasets` that are available.

        Entering it raises `BatchRefused` if none is. `run_id` names the run, and resumes it if it
        still has holds; the default is a random id. With `release_completed`, the loop releases
        each dataset when its iteration ends.
        """
        return Batch(
            self,
            LeaseTimer(ttl, grace),
            wait,
            on_lost,
            datasets=datasets,
            run_id=run_id,
            release_completed=release_completed,
            on_behalf_of=on_behalf_of,
            agent_name=agent_name,
            steal=steal,
            if_held_by=if_held_by,
            seen_at=seen_at,
        )

    def job(
        self,
        *locks: Iterable[WantedLock],
        wait: float = 0,
        ttl: int = 60,
        grace: float | None = None,
        on_lost: OnLost | None = None,
    ) -> Job[Style]:
        """Returns a scope that holds all of `locks` under a new process name.

        Entering it raises `FeatureLocked` if any of them is unavailable for `wait` seconds.
        """
        return Job(self, LeaseTimer(ttl, grace), wait, on_lost, locks=itertools.chain(*locks))


class Client(BaseClient[Blocking]):
    """The client for synchronous code. It is thread-safe."""

    _style = Blocking

    def close(self) -> None:
        _background.submit_coroutine(self._connections.close()).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient[Awaiting]):
    """The client for asyncio code. Several event loops may share it."""

    _style = Awaiting

    async def aclose(self) -> None:
        await _background.await_shielded(_background.submit_coroutine(self._connections.close()))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
