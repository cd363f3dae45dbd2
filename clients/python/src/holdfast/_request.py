"""One request to the service, with its timeout and retries."""

import asyncio
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

import httpx
import msgspec

from ._connections import Connections
from ._responses import convert_error_response, convert_transport_error, decode_body
from .errors import Unavailable

T = TypeVar("T")

_PAGE_SIZE = 5000
_MAX_CONNECT_TIMEOUT_SECONDS = 5
_MIN_BACKOFF_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 1


@dataclass(frozen=True)
class Request:
    connections: Connections
    method: str
    path: str
    query: Mapping[str, Any]
    body: Mapping[str, object] | None
    timeout: float
    """The seconds that each attempt may take."""
    retry_for: float
    """The seconds during which the request is retried after `Unavailable`."""
    idempotent: bool
    """False if a duplicate could do harm. A repeated steal, for one, could evict a newer holder."""

    async def fetch_body(self, body_type: type[T]) -> T:
        return decode_body((await self._send_with_retry()).content, body_type)

    async def fetch_field(self, name: str, field_type: type[T]) -> T:
        return decode_body((await self._send_with_retry()).content, field_type, name)

    async def fetch_text(self) -> str:
        return (await self._send_with_retry()).text

    async def fetch_all_pages(self, page_type: type[list[T]]) -> list[T]:
        items: list[T] = []
        query = {**self.query, "limit": _PAGE_SIZE}
        while True:
            response = await replace(self, query=query)._send_with_retry()
            items += decode_body(response.content, page_type, "data")
            if "next" not in response.links:
                return items
            query = dict(httpx.URL(response.links["next"]["url"]).params)

    async def send_ignoring_body(self) -> None:
        await self._send_with_retry()

    def build_http_request(self, read_timeout: float | None = None) -> httpx.Request:
        """Omits the query parameters and body fields whose value is None."""
        connect_timeout = min(self.timeout / 2, _MAX_CONNECT_TIMEOUT_SECONDS)
        return self.connections.pool.build_request(
            self.method,
            self.path,
            params={
                name: value.isoformat() if isinstance(value, datetime) else value
                for name, value in _omit_none(self.query).items()
            },
            content=None if self.body is None else msgspec.json.encode(_omit_none(self.body)),
            headers=None if self.body is None else {"Content-Type": "application/json"},
            timeout=httpx.Timeout(read_timeout, connect=connect_timeout),
        )

    async def _send_with_retry(self) -> httpx.Response:
        deadline = time.monotonic() + self.retry_for
        backoff = _MIN_BACKOFF_SECONDS
        was_sent = False
        while True:
            try:
                return await self._send_once()
            except Unavailable as error:
                was_sent = error.sent = was_sent or error.sent
                delay = (error.retry_after or backoff) * random.uniform(1, 1.5)
                if (was_sent and not self.idempotent) or time.monotonic() + delay > deadline:
                    raise
            await asyncio.sleep(delay)
            backoff = min(backoff * 2, _MAX_BACKOFF_SECONDS)

    async def _send_once(self) -> httpx.Response:
        try:
            # httpx's timeout applies to each read, so it does not limit a slow response as a whole.
            async with asyncio.timeout(self.timeout):
                response = await self.connections.pool.send(self.build_http_request())
        except (httpx.RequestError, TimeoutError) as cause:
            raise convert_transport_error(cause) from cause
        if not response.is_success:
            raise convert_error_response(response)
        return response


def _omit_none(values: Mapping[str, T | None]) -> dict[str, T]:
    return {name: value for name, value in values.items() if value is not None}
