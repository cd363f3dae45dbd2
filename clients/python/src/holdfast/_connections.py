"""A client's HTTP connection pool, and the background tasks that must end before it closes."""

import asyncio
import os
import ssl
from collections.abc import Callable
from concurrent.futures import Future
from typing import ClassVar

import httpx

from . import _background
from ._background import Coro


class Connections:
    redirect: ClassVar[Callable[["Connections"], "Connections"] | None] = None
    """Set by `holdfast.testing`. Returns the connections that a request uses in place of these."""

    def __init__(self, url: str, token: str | httpx.Auth, verify: ssl.SSLContext | None) -> None:
        self.url = httpx.URL(url)
        if self.url.scheme not in ("http", "https") or not self.url.host:
            # The message omits the URL, which may contain a password.
            raise ValueError(
                "url must be an http or https URL with a host, such as https://locks.example.org"
            )
        self._auth = None if isinstance(token, str) else token
        self._headers = {"Authorization": _format_bearer(token)} if isinstance(token, str) else {}
        self._verify = verify or httpx.create_ssl_context()
        # Keyed by process id, so that a forked child never uses its parent's sockets.
        self._pools_by_pid: dict[int, httpx.AsyncClient] = {}
        self._cleanups_by_pid: dict[int, set[Future[None]]] = {}

    @property
    def pool(self) -> httpx.AsyncClient:
        connections = Connections.redirect(self) if Connections.redirect else self
        return connections._get_own_pool()

    def _get_own_pool(self) -> httpx.AsyncClient:
        pid = os.getpid()
        if pid not in self._pools_by_pid:
            self._pools_by_pid[pid] = httpx.AsyncClient(
                base_url=self.url,
                auth=self._auth,
                headers=self._headers,
                verify=self._verify,
                # With a limit, waiters and watch streams could leave no connection for a refresh.
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            )
        return self._pools_by_pid[pid]

    def submit_cleanup(self, coroutine: Coro[None]) -> Future[None]:
        """Starts a coroutine that `close` must wait for, such as a scope's release."""
        pending_cleanups = self._cleanups_by_pid.setdefault(os.getpid(), set())
        future = _background.submit_coroutine(coroutine)
        pending_cleanups.add(future)
        future.add_done_callback(pending_cleanups.discard)
        return future

    async def close(self) -> None:
        pending_cleanups = self._cleanups_by_pid.get(os.getpid(), set()).copy()
        await asyncio.gather(*map(asyncio.wrap_future, pending_cleanups), return_exceptions=True)
        await self._get_own_pool().aclose()


def _format_bearer(token: str) -> str:
    # Validated here because httpx's error for an invalid header would contain the secret.
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("token must be a non-empty string of printable ASCII characters")
    return f"Bearer {token}"
