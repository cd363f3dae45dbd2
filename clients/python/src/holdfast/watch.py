"""The stream of changes to curation locks."""

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

import httpx
import httpx_sse

from . import _background
from ._call_style import Awaiting, Blocking, HasCallStyle, Style
from ._request import Request
from ._responses import convert_error_response, decode_body
from .errors import Internal, Unavailable, UnexpectedReply
from .models import Lock

# The service sends a keep-alive comment every 15 s, so this timeout tolerates one missing comment.
_READ_TIMEOUT_SECONDS = 35


@dataclass(frozen=True)
class Event:
    """A `snapshot` has every held lock, and a `change` has the locks that changed.

    After `disconnected`, the state of the locks is unknown until the next snapshot.
    """

    kind: Literal["snapshot", "change", "disconnected"]
    locks: dict[int, Lock]


class Watch(HasCallStyle[Style]):
    """An endless iterable of events, for `for` or `async for`. Ending the loop closes it."""

    def __init__(self, request: Request, style: type[Style]) -> None:
        self._request = request
        self._style = style

    def __iter__(self) -> Iterator[Event]:
        self._require_style(Blocking)
        events = self._stream_with_reconnect()
        while True:
            yield _background.run_blocking(_get_next_event(events))

    async def __aiter__(self) -> AsyncIterator[Event]:
        self._require_style(Awaiting)
        events = self._stream_with_reconnect()
        while True:
            yield await _background.run_async(_get_next_event(events))

    async def _stream_with_reconnect(self) -> AsyncGenerator[Event, None]:
        is_disconnect_reported = False
        while True:
            try:
                async with aclosing(self._stream_one_response()) as events:
                    async for event in events:
                        is_disconnect_reported = False
                        yield event
            except (httpx.RequestError, Unavailable, Internal):
                pass
            if not is_disconnect_reported:
                is_disconnect_reported = True
                yield Event("disconnected", {})
            await asyncio.sleep(random.uniform(0.5, 1.5))

    async def _stream_one_response(self) -> AsyncGenerator[Event, None]:
        pool = self._request.connections.pool
        http_request = self._request.build_http_request(_READ_TIMEOUT_SECONDS)
        async with aclosing(await pool.send(http_request, stream=True)) as response:
            if not response.is_success:
                await response.aread()
                raise convert_error_response(response)
            content_type = response.headers.get("Content-Type", "")
            if "text/event-stream" not in content_type:
                raise UnexpectedReply(
                    f"the response has Content-Type {content_type!r}, expected text/event-stream"
                )
            async for message in httpx_sse.EventSource(response).aiter_sse():
                if message.event == "snapshot":
                    yield Event("snapshot", decode_body(message.data, dict[int, Lock], "data"))
                elif message.event == "change":
                    yield Event("change", decode_body(message.data, dict[int, Lock], "data"))


async def _get_next_event(events: AsyncIterator[Event]) -> Event:
    # An abandoned generator is closed by the loop that first called anext on it. This wrapper makes
    # that call on the background loop.
    return await anext(events)
