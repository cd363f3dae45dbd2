"""The base class of the route groups, which builds requests with the client's settings."""

from collections.abc import Mapping

from .._call_style import HasCallStyle, Style
from .._connections import Connections
from .._request import Request


class Routes(HasCallStyle[Style]):
    def __init__(
        self, connections: Connections, style: type[Style], timeout: float, retry_for: float
    ) -> None:
        self._connections = connections
        self._style = style
        self._timeout = timeout
        self._retry_for = retry_for

    def _build_request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: Mapping[str, object] | None = None,
        idempotent: bool = True,
        wait: float = 0,
    ) -> Request:
        return Request(
            self._connections,
            method,
            path,
            query or {},
            body,
            timeout=self._timeout + wait,
            retry_for=self._retry_for,
            idempotent=idempotent,
        )
