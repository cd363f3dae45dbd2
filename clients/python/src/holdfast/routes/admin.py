"""Admin routes, which list and force-release the locks of other holders."""

from collections.abc import Iterable
from datetime import datetime

from .._background import Coro
from .._call_style import Style, sync_or_async
from .._ids import FeatureId, encode_path_segment, normalize_dataset_ids
from ..models import FeatureProcess, ForceReleased, LockedFeature
from .base import Routes


class AdminRoutes(Routes[Style]):
    @sync_or_async
    def force_release_lock(
        self,
        dataset: int,
        *,
        locked_by: str | None = None,
        seen_at: datetime | None = None,
        on_behalf_of: str | None = None,
    ) -> Coro[ForceReleased]:
        """Spares a lock that was acquired after `seen_at`. `on_behalf_of` is only logged."""
        path = f"/v1/admin/datasets/{encode_path_segment(dataset)}/curation/lock"
        query = {"lockedBy": locked_by, "seenAt": seen_at, "onBehalfOf": on_behalf_of}
        request = self._build_request("DELETE", path, query=query, idempotent=seen_at is not None)
        return request.fetch_body(ForceReleased)

    @sync_or_async
    def force_release_locks(
        self,
        datasets: Iterable[int],
        *,
        locked_by: str | None = None,
        seen_at: datetime | None = None,
        on_behalf_of: str | None = None,
    ) -> Coro[dict[int, ForceReleased]]:
        """Like `force_release_lock`, for each of `datasets`."""
        request = self._build_request(
            "POST",
            "/v1/admin/datasets/curation/locks/release",
            query={"lockedBy": locked_by, "seenAt": seen_at, "onBehalfOf": on_behalf_of},
            body={"datasetIds": normalize_dataset_ids(datasets)},
            idempotent=seen_at is not None,
        )
        return request.fetch_field("data", dict[int, ForceReleased])

    @sync_or_async
    def list_locked_features(self) -> Coro[list[LockedFeature]]:
        return self._build_request("GET", "/v1/admin/feature-locks").fetch_all_pages(
            list[LockedFeature]
        )

    @sync_or_async
    def list_feature_processes(self) -> Coro[list[FeatureProcess]]:
        return self._build_request("GET", "/v1/admin/feature-processes").fetch_all_pages(
            list[FeatureProcess]
        )

    @sync_or_async
    def force_release_feature(
        self, feature: FeatureId, *, seen_at: datetime | None = None
    ) -> Coro[int]:
        """Releases the feature's locks, or only those granted by `seen_at`. Returns their count."""
        path = f"/v1/admin/features/{encode_path_segment(feature)}/locks"
        query = {"seenAt": seen_at}
        request = self._build_request("DELETE", path, query=query, idempotent=seen_at is not None)
        return request.fetch_field("released", int)

    @sync_or_async
    def force_release_process(
        self, token_name: str, process: str | None = None, *, seen_at: datetime | None = None
    ) -> Coro[int]:
        """Releases the locks of `process`, or if it is None, of every process of `token_name`."""
        path = "/v1/admin/feature-locks/release"
        body = {"tokenName": token_name, "process": process, "seenAt": seen_at}
        request = self._build_request("POST", path, body=body, idempotent=seen_at is not None)
        return request.fetch_field("released", int)
