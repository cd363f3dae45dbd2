"""Routes for the curation lock of one dataset."""

from datetime import datetime

from .._background import Coro
from .._call_style import Style, sync_or_async
from .._ids import encode_path_segment
from .._request import Request
from ..models import Held, HoldKind, Lock
from .base import Routes


def _build_lock_path(dataset: int) -> str:
    return f"/v1/datasets/{encode_path_segment(dataset)}/curation/lock"


class DatasetRoutes(Routes[Style]):
    @sync_or_async
    def acquire_lock(
        self,
        dataset: int,
        *,
        on_behalf_of: str | None = None,
        ttl: int | None = None,
        steal: bool = False,
        if_held_by: str | None = None,
        seen_at: datetime | None = None,
        run_id: str | None = None,
        agent_name: str | None = None,
    ) -> Coro[Lock]:
        """Acquires the dataset's lock, or raises `HeldByAnother`."""
        query = {
            "onBehalfOf": on_behalf_of,
            "ttlSeconds": ttl,
            "steal": steal,
            "ifHeldBy": if_held_by,
            "seenAt": seen_at,
            "runId": run_id,
            "agentName": agent_name,
        }
        return self._build_request(
            "POST",
            _build_lock_path(dataset),
            query=query,
            idempotent=not steal or seen_at is not None,
        ).fetch_body(Lock)

    @sync_or_async
    def refresh_lock(
        self,
        dataset: int,
        *,
        on_behalf_of: str | None = None,
        ttl: int | None = None,
        idle_seconds: int | None = None,
        run_id: str | None = None,
        kind: HoldKind | None = None,
    ) -> Coro[Lock]:
        """Refreshes the holder's lease, or raises `NotHeld`."""
        query = {
            "onBehalfOf": on_behalf_of,
            "ttlSeconds": ttl,
            "idleSeconds": idle_seconds,
            "runId": run_id,
            "kind": kind,
        }
        return self._build_request(
            "POST", f"{_build_lock_path(dataset)}/refresh", query=query
        ).fetch_body(Lock)

    @sync_or_async
    def release_lock(
        self,
        dataset: int,
        *,
        on_behalf_of: str | None = None,
        run_id: str | None = None,
        kind: HoldKind | None = None,
    ) -> Coro[bool]:
        """Releases the holder's own hold, and returns whether there was one."""
        query = {"onBehalfOf": on_behalf_of, "runId": run_id, "kind": kind}
        return self._build_request("DELETE", _build_lock_path(dataset), query=query).fetch_field(
            "released", bool
        )

    @sync_or_async
    def get_lock(self, dataset: int) -> Coro[Lock]:
        return self._build_request("GET", _build_lock_path(dataset)).fetch_body(Lock)

    @sync_or_async
    def is_lock_held(
        self,
        dataset: int,
        username: str | None = None,
        *,
        run_id: str | None = None,
        kind: HoldKind | None = None,
    ) -> Coro[bool]:
        """Returns whether `username` holds the lock. To check a commit, use `get_hold_status`."""
        return self._build_held_request(dataset, username, run_id, kind).fetch_field("held", bool)

    @sync_or_async
    def get_hold_status(
        self,
        dataset: int,
        username: str | None = None,
        *,
        run_id: str | None = None,
        kind: HoldKind | None = None,
    ) -> Coro[Held]:
        """Like `is_lock_held`, but returns the whole response, which has `may_commit`."""
        return self._build_held_request(dataset, username, run_id, kind).fetch_body(Held)

    def _build_held_request(
        self, dataset: int, username: str | None, run_id: str | None, kind: HoldKind | None
    ) -> Request:
        query = {"username": username, "runId": run_id, "kind": kind}
        return self._build_request("GET", f"{_build_lock_path(dataset)}/held", query=query)
