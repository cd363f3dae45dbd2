"""Routes for the curation locks of many datasets, and of whole runs."""

from collections.abc import Iterable
from datetime import datetime

from .._background import Coro
from .._call_style import Style, sync_or_async
from .._ids import encode_path_segment, normalize_dataset_ids
from ..models import Acquired, HolderKind, HoldKind, Lock, Refreshed, Run
from ..watch import Watch
from .base import Routes

_LOCKS_PATH = "/v1/datasets/curation/locks"


class BulkRoutes(Routes[Style]):
    @sync_or_async
    def acquire_locks(
        self,
        datasets: Iterable[int],
        *,
        on_behalf_of: str | None = None,
        ttl: int | None = None,
        steal: bool = False,
        if_held_by: str | None = None,
        seen_at: datetime | None = None,
        run_id: str | None = None,
        agent_name: str | None = None,
    ) -> Coro[dict[int, Acquired]]:
        """Acquires each available dataset. The outcome for any other has the holder's lock."""
        query = {
            "onBehalfOf": on_behalf_of,
            "ttlSeconds": ttl,
            "steal": steal,
            "ifHeldBy": if_held_by,
            "seenAt": seen_at,
            "runId": run_id,
            "agentName": agent_name,
        }
        body = {"datasetIds": normalize_dataset_ids(datasets)}
        request = self._build_request(
            "POST", _LOCKS_PATH, query=query, body=body, idempotent=not steal or seen_at is not None
        )
        return request.fetch_field("data", dict[int, Acquired])

    @sync_or_async
    def refresh_locks(
        self,
        datasets: Iterable[int],
        *,
        on_behalf_of: str | None = None,
        ttl: int | None = None,
        idle_seconds: int | None = None,
        run_id: str | None = None,
        kind: HoldKind | None = None,
    ) -> Coro[dict[int, Refreshed]]:
        query = {
            "onBehalfOf": on_behalf_of,
            "ttlSeconds": ttl,
            "idleSeconds": idle_seconds,
            "runId": run_id,
            "kind": kind,
        }
        body = {"datasetIds": normalize_dataset_ids(datasets)}
        request = self._build_request("POST", f"{_LOCKS_PATH}/refresh", query=query, body=body)
        return request.fetch_field("data", dict[int, Refreshed])

    @sync_or_async
    def release_locks(
        self,
        datasets: Iterable[int],
        *,
        on_behalf_of: str | None = None,
        run_id: str | None = None,
        kind: HoldKind | None = None,
    ) -> Coro[dict[int, bool]]:
        query = {"onBehalfOf": on_behalf_of, "runId": run_id, "kind": kind}
        body = {"datasetIds": normalize_dataset_ids(datasets)}
        request = self._build_request("POST", f"{_LOCKS_PATH}/release", query=query, body=body)
        return request.fetch_field("data", dict[int, bool])

    @sync_or_async
    def query_locks(self, datasets: Iterable[int]) -> Coro[dict[int, Lock]]:
        """Returns the locks of `datasets` by id, and omits the free datasets."""
        body = {"datasetIds": normalize_dataset_ids(datasets)}
        return self._build_request("POST", f"{_LOCKS_PATH}/query", body=body).fetch_field(
            "data", dict[int, Lock]
        )

    @sync_or_async
    def get_locks(self, datasets: Iterable[int]) -> Coro[dict[int, Lock]]:
        """Like `query_locks`, for a list of ids that fits in a URL."""
        query = {"datasets": ",".join(map(str, normalize_dataset_ids(datasets)))}
        return self._build_request("GET", _LOCKS_PATH, query=query).fetch_field(
            "data", dict[int, Lock]
        )

    @sync_or_async
    def list_active_locks(
        self,
        *,
        locked_by: str | None = None,
        run_id: str | None = None,
        agent_name: str | None = None,
        kind: HolderKind | None = None,
    ) -> Coro[list[Lock]]:
        query = {"lockedBy": locked_by, "runId": run_id, "agentName": agent_name, "kind": kind}
        return self._build_request("GET", f"{_LOCKS_PATH}/active", query=query).fetch_all_pages(
            list[Lock]
        )

    def watch_locks(
        self,
        datasets: Iterable[int] | None = None,
        *,
        renewals: bool = True,
        kind: HolderKind | None = None,
    ) -> Watch[Style]:
        """Streams changes to `datasets`, or to all datasets. `renewals=False` omits refreshes."""
        ids = None if datasets is None else normalize_dataset_ids(datasets)
        body = {"datasetIds": ids, "renewals": renewals, "kind": kind}
        return Watch(self._build_request("POST", f"{_LOCKS_PATH}/watch", body=body), self._style)

    @sync_or_async
    def list_runs(self) -> Coro[list[Run]]:
        return self._build_request("GET", "/v1/runs").fetch_all_pages(list[Run])

    @sync_or_async
    def refresh_run(
        self, run_id: str, *, ttl: int | None = None, idle_seconds: int | None = None
    ) -> Coro[list[int]]:
        """Refreshes every hold that the run still has, and returns their dataset ids."""
        path = f"/v1/runs/{encode_path_segment(run_id)}/refresh"
        query = {"ttlSeconds": ttl, "idleSeconds": idle_seconds}
        return self._build_request("POST", path, query=query).fetch_field("data", list[int])

    @sync_or_async
    def release_run(self, run_id: str) -> Coro[list[int]]:
        return self._build_request(
            "POST", f"/v1/runs/{encode_path_segment(run_id)}/release"
        ).fetch_field("data", list[int])
