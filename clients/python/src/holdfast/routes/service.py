"""Routes for the service's clock, health and metrics."""

from dataclasses import replace
from datetime import datetime

from .._background import Coro
from .._call_style import Style, sync_or_async
from .base import Routes


class ServiceRoutes(Routes[Style]):
    @sync_or_async
    def get_time(self) -> Coro[datetime]:
        """Returns the time on the database's clock, which every `expires_at` refers to."""
        return self._build_request("GET", "/v1/time").fetch_field("now", datetime)

    @sync_or_async
    def check_live(self) -> Coro[None]:
        """Raises `Unavailable`, without retrying, unless the instance is running."""
        return replace(self._build_request("GET", "/healthz"), retry_for=0).send_ignoring_body()

    @sync_or_async
    def check_ready(self) -> Coro[None]:
        """Raises `Unavailable`, without retrying, unless the instance can reach its database."""
        return replace(self._build_request("GET", "/readyz"), retry_for=0).send_ignoring_body()

    @sync_or_async
    def get_metrics(self) -> Coro[str]:
        return self._build_request("GET", "/metrics").fetch_text()
