"""Computes when a scope must refresh its lease, and until when its locks can be trusted."""

import sys
import time

if sys.platform == "win32":
    read_clock = time.monotonic
else:
    # On Linux and macOS, time.monotonic stops while the machine is suspended, but leases do not.
    _CLOCK_ID = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

    def read_clock() -> float:
        return time.clock_gettime(_CLOCK_ID)


class LeaseTimer:
    """All durations are in seconds, and all instants are values of `read_clock`."""

    def __init__(self, ttl: int, grace: float | None) -> None:
        if not isinstance(ttl, int) or ttl < 1:
            raise ValueError(f"ttl must be an integer of at least 1 second, got {ttl!r}")
        grace = min(ttl / 4, 10) if grace is None else grace
        if not 0 <= grace <= ttl / 2:
            raise ValueError(f"grace must be between 0 and half of ttl ({ttl / 2}), got {grace!r}")
        self.ttl = ttl
        # The last tenth of the lease is a margin for clock drift.
        self._trusted_duration = ttl * 0.9 - grace
        # Limited to 10 s, because a job detects a force-release only when it refreshes.
        self._refresh_interval = min(ttl / 6, 10)
        self.retry_delay = min(ttl / 20, 1)
        # Short enough to leave time for a retry after a request that hangs.
        self.request_timeout = min(max(ttl / 4, 1), 30)
        self.started_at = float("-inf")
        """When the last successful acquire or refresh was sent. The lease began no earlier."""

    @property
    def trusted_seconds_left(self) -> float:
        return self.started_at + self._trusted_duration - read_clock()

    @property
    def seconds_until_refresh(self) -> float:
        return self.started_at + self._refresh_interval - read_clock()
