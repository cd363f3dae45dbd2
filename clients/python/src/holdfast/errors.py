"""The library's exceptions: for the service's error reasons, for scopes, and for SQLSTATEs."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import ClassVar, Literal

from .models import Conflict, Lock, LockType, LostLock, Model, Operation


class HoldfastError(Exception):
    """The base class of the library's exceptions."""

    reason: ClassVar[str | None] = None
    """The service's `reason`, on the types that correspond to one."""
    status: int | None = None
    """The HTTP status, if there was a response."""
    request_id: str | None = None
    """The request's id in the service's log."""


class Refused(HoldfastError):
    """The service rejected the request. An immediate retry would be rejected too."""

    location: str | None = None
    """The name of the invalid field, if there is one."""


class InvalidArgument(Refused):
    reason = "INVALID_ARGUMENT"


class UnknownQueryParameter(Refused):
    reason = "UNKNOWN_QUERY_PARAMETER"


class Unauthenticated(Refused):
    reason = "UNAUTHENTICATED"


class Forbidden(Refused):
    reason = "FORBIDDEN"


class NotFound(Refused):
    reason = "NOT_FOUND"


class MethodNotAllowed(Refused):
    reason = "METHOD_NOT_ALLOWED"


class TooLarge(Refused):
    reason = "TOO_LARGE"


class HeldByAnother(Refused):
    reason = "HELD_BY_ANOTHER"
    lock: Lock


class NotHeld(Refused):
    reason = "NOT_HELD"
    lock: Lock


class FeatureLocked(Refused):
    reason = "FEATURE_LOCKED"
    conflicts: list[Conflict]


class LockLost(Refused):
    """A refresh found that the locks in `lost` are no longer held. It refreshed the others."""

    reason = "LOCK_LOST"
    lost: list[LostLock]


class Internal(HoldfastError):
    """An internal error in the service. A write may or may not have happened."""

    reason = "INTERNAL"


class UnexpectedReply(HoldfastError):
    """A response that did not come from holdfast, such as a redirect or a proxy's error page."""


class Unavailable(HoldfastError):
    """A transient failure. A write may or may not have happened, unless `sent` is false."""

    sent: bool = True
    retry_after: float | None = None


class Unreachable(Unavailable):
    """A failed connection, a timeout, or an error response from a proxy."""


class Overloaded(Unavailable):
    reason = "OVERLOADED"


class DatabaseUnavailable(Unavailable):
    reason = "DATABASE_UNAVAILABLE"


class IssuerUnavailable(Unavailable):
    reason = "ISSUER_UNAVAILABLE"


class BatchRefused(HoldfastError):
    """A batch acquired none of the datasets that it was created with, so its block did not run."""

    refused: dict[int, Lock]
    """Each dataset, with its holder's lock."""


class LeaseLost(HoldfastError):
    """A scope does not hold its locks, or can no longer confirm that it does.

    `why` is one of:
    - `taken`: the locks were stolen, force-released or expired.
    - `unconfirmed`: no refresh succeeded in time.
    - `denied`: the service rejected a refresh, for example because the token was revoked.
    - `closed`: the scope was used outside its `with` block.
    """

    def __init__(
        self,
        message: str,
        why: Literal["taken", "unconfirmed", "denied", "closed"] = "taken",
        datasets: Mapping[int, Lock | None] | None = None,
        features: Sequence[LostLock] = (),
    ) -> None:
        super().__init__(message)
        self.why = why
        self.datasets = dict(datasets or {})
        """The lost datasets, each with its new lock, or None if it became free."""
        self.features = list(features)
        """The lost feature locks and permits."""


class StaleFencingToken(LeaseLost):
    """SQLSTATE HF002: `fencing_token` is not live on `feature_id`, so the transaction failed.

    The lock expired or was released. Acquire it again, and redo the work.
    """

    feature_id: str
    fencing_token: int


class BlockedFeature(Model, frozen=True):
    """A feature on which locks of the types in `blocked_by` block a write."""

    feature_id: str
    blocked_by: list[LockType]
    blocked_until: datetime
    """The expiry of the last blocking lock. Its holder may refresh or release it before then."""


class WriteBlocked(HoldfastError):
    """SQLSTATE HF001: another process's lock blocks `operation`, so the transaction failed."""

    operation: Operation
    blocked_count: int
    """The number of blocked features, which may exceed `len(blocked)`."""
    blocked: list[BlockedFeature]
    """Up to 100 of the blocked features."""

    @property
    def blocked_until(self) -> datetime:
        """The latest `blocked_until` in `blocked`."""
        return max(feature.blocked_until for feature in self.blocked)
