"""Routes for feature locks and write permits."""

from collections.abc import Iterable
from typing import TypeAlias

from .._background import Coro
from .._call_style import Style, sync_or_async
from .._ids import FeatureId, FeatureIds, encode_path_segment, normalize_feature_ids
from ..models import FeatureLock, LockRef, Operation, Status, Verdict, WantedLock
from .base import Routes

_LOCKS_PATH = "/v1/feature-locks"

AnyLock: TypeAlias = WantedLock | FeatureLock | LockRef


class FeatureRoutes(Routes[Style]):
    @sync_or_async
    def acquire_feature_locks(
        self,
        process: str,
        locks: Iterable[WantedLock],
        *,
        ttl: int | None = None,
        wait: int = 0,
        renew: bool = True,
    ) -> Coro[list[FeatureLock]]:
        """Acquires all of `locks`, or acquires none and raises `FeatureLocked`.

        With `renew=False`, a lock that `process` already holds is a conflict too.
        """
        body = {
            "process": process,
            "locks": list(locks),
            "ttlSeconds": ttl,
            "waitSeconds": wait,
            "renew": renew,
        }
        request = self._build_request("POST", _LOCKS_PATH, body=body, wait=wait, idempotent=renew)
        return request.fetch_field("data", list[FeatureLock])

    @sync_or_async
    def refresh_feature_locks(
        self, process: str, locks: Iterable[AnyLock], *, ttl: int | None = None
    ) -> Coro[list[FeatureLock]]:
        """Refreshes the `locks` that are still held, and raises `LockLost` if any is not."""
        body = {"process": process, "locks": list(locks), "ttlSeconds": ttl}
        request = self._build_request("POST", f"{_LOCKS_PATH}/refresh", body=body)
        return request.fetch_field("data", list[FeatureLock])

    @sync_or_async
    def release_feature_locks(
        self, process: str, locks: Iterable[AnyLock] | None = None
    ) -> Coro[int]:
        """Releases `locks`, or all locks of `process` if it is None. Returns their count."""
        body = {"process": process, "locks": None if locks is None else list(locks)}
        return self._build_request("POST", f"{_LOCKS_PATH}/release", body=body).fetch_field(
            "released", int
        )

    @sync_or_async
    def get_feature_status(
        self, feature: FeatureId, *, on_behalf_of: str | None = None
    ) -> Coro[Status]:
        path = f"/v1/features/{encode_path_segment(feature)}/locks"
        return self._build_request("GET", path, query={"onBehalfOf": on_behalf_of}).fetch_body(
            Status
        )

    @sync_or_async
    def query_feature_status(
        self, features: FeatureIds, *, on_behalf_of: str | None = None
    ) -> Coro[dict[str, Status]]:
        query = {"onBehalfOf": on_behalf_of}
        body = {"featureIds": normalize_feature_ids(features)}
        request = self._build_request("POST", f"{_LOCKS_PATH}/query", query=query, body=body)
        return request.fetch_field("data", dict[str, Status])

    @sync_or_async
    def get_feature_operations(
        self, feature: FeatureId, *, process: str | None = None, on_behalf_of: str | None = None
    ) -> Coro[dict[Operation, Verdict]]:
        query = {"process": process, "onBehalfOf": on_behalf_of}
        request = self._build_request(
            "GET", f"/v1/features/{encode_path_segment(feature)}/operations", query=query
        )
        return request.fetch_field("operations", dict[Operation, Verdict])

    @sync_or_async
    def check_operation(
        self,
        features: FeatureIds,
        operation: Operation,
        *,
        process: str | None = None,
        on_behalf_of: str | None = None,
    ) -> Coro[dict[str, Verdict]]:
        """Returns whether `operation` is allowed now. A lock can still block a later write."""
        query = {"onBehalfOf": on_behalf_of}
        body = {
            "featureIds": normalize_feature_ids(features),
            "operation": operation,
            "process": process,
        }
        request = self._build_request("POST", f"{_LOCKS_PATH}/check", query=query, body=body)
        return request.fetch_field("data", dict[str, Verdict])
