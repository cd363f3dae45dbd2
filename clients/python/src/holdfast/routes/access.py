"""Routes for tokens and read rights."""

from collections.abc import Iterable
from datetime import datetime

from .._background import Coro
from .._call_style import Style, sync_or_async
from .._ids import FeatureIds, encode_path_segment, normalize_dataset_ids, normalize_feature_ids
from ..models import FeatureReader, Me, NewToken, ReaderRights, Role, ScopedRole, ScopedToken, Token
from .base import Routes

_TOKENS_PATH = "/v1/admin/tokens"
_READERS_PATH = "/v1/admin/feature-readers"


class AccessRoutes(Routes[Style]):
    @sync_or_async
    def get_me(self) -> Coro[Me]:
        return self._build_request("GET", "/v1/me").fetch_body(Me)

    @sync_or_async
    def issue_scoped_token(
        self,
        name: str,
        role: ScopedRole,
        *,
        datasets: Iterable[int] | None = None,
        all_datasets: bool = False,
        features: FeatureIds | None = None,
        ttl: int | None = None,
    ) -> Coro[ScopedToken]:
        """Issues a short-lived token for a browser, limited to `datasets` and `features`."""
        body = {
            "name": name,
            "role": role,
            "datasetIds": None if datasets is None else normalize_dataset_ids(datasets),
            "allDatasets": all_datasets or None,
            "featureIds": None if features is None else normalize_feature_ids(features),
            "ttlSeconds": ttl,
        }
        # Safe to retry: nobody knows a token whose response was lost, and it soon expires.
        return self._build_request("POST", "/v1/tokens", body=body).fetch_body(ScopedToken)

    @sync_or_async
    def create_token(
        self,
        name: str,
        role: Role,
        *,
        expires_at: datetime | None = None,
        feature_prefix: str | None = None,
    ) -> Coro[NewToken]:
        body = {
            "name": name,
            "role": role,
            "expiresAt": expires_at,
            "featurePrefix": feature_prefix,
        }
        return self._build_request("POST", _TOKENS_PATH, body=body, idempotent=False).fetch_body(
            NewToken
        )

    @sync_or_async
    def list_tokens(self) -> Coro[list[Token]]:
        return self._build_request("GET", _TOKENS_PATH).fetch_field("data", list[Token])

    @sync_or_async
    def revoke_token(self, id: int) -> Coro[None]:
        # A retry would raise NotFound after a first attempt that succeeded.
        return self._build_request(
            "DELETE", f"{_TOKENS_PATH}/{encode_path_segment(id)}", idempotent=False
        ).send_ignoring_body()

    @sync_or_async
    def list_feature_readers(self) -> Coro[list[FeatureReader]]:
        return self._build_request("GET", _READERS_PATH).fetch_all_pages(list[FeatureReader])

    @sync_or_async
    def get_read_rights(self, reader: str) -> Coro[ReaderRights]:
        return self._build_request(
            "GET", f"{_READERS_PATH}/{encode_path_segment(reader)}"
        ).fetch_body(ReaderRights)

    @sync_or_async
    def grant_read_rights(
        self, reader: str, features: FeatureIds | None = None, *, all_features: bool = False
    ) -> Coro[None]:
        body = _build_rights_body(reader, features, all_features)
        return self._build_request("POST", f"{_READERS_PATH}/grant", body=body).send_ignoring_body()

    @sync_or_async
    def revoke_read_rights(
        self, reader: str, features: FeatureIds | None = None, *, all_features: bool = False
    ) -> Coro[None]:
        body = _build_rights_body(reader, features, all_features)
        return self._build_request(
            "POST", f"{_READERS_PATH}/revoke", body=body
        ).send_ignoring_body()


def _build_rights_body(
    reader: str, features: FeatureIds | None, all_features: bool
) -> dict[str, object]:
    ids = None if features is None else normalize_feature_ids(features)
    return {"reader": reader, "featureIds": ids, "allFeatures": all_features or None}
