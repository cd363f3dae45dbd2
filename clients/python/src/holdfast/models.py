"""The types in requests and responses. Each is named after its schema in openapi.yaml."""

from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

Role: TypeAlias = Literal["viewer", "curator", "agent", "application", "admin"]
ScopedRole: TypeAlias = Literal["viewer", "curator"]
HolderKind: TypeAlias = Literal["person", "job"]
HoldKind: TypeAlias = Literal["person", "job"]
Mode: TypeAlias = Literal["shared", "exclusive", "write"]
LockType: TypeAlias = Literal[
    "featureData", "observationModification", "observationDeletion", "observationCreation"
]
Operation: TypeAlias = Literal[
    "readFeature",
    "readObservations",
    "modifyBaseData",
    "modifyCalculationData",
    "modifyTypeSpecificData",
    "modifySpatialData",
    "approveFeature",
    "commentFeature",
    "deleteFeature",
    "createObservation",
    "modifyObservation",
    "approveObservations",
    "commentObservation",
    "deleteObservation",
]


class Model(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """`msgspec.to_builtins` converts any model back to the service's JSON."""


class HoldTimes(Model, frozen=True):
    """The times of one live hold on a curation lock."""

    locked_at: datetime
    last_active_at: datetime
    expires_at: datetime


class Lock(Model, frozen=True):
    """A dataset's curation lock. On a free dataset, `locked` is false."""

    dataset_id: int
    locked: bool
    locked_by: str | None
    locked_at: datetime | None
    last_active_at: datetime | None
    expires_at: datetime | None
    stolen_from: str | None
    stolen_at: datetime | None
    run_id: str | None
    agent_name: str | None
    in_person: bool
    person_hold: HoldTimes | None
    run_hold: HoldTimes | None


class Held(Model, frozen=True):
    """Who holds a dataset, relative to one user."""

    held: bool
    held_by_other: bool
    held_by_own_run: bool

    @property
    def may_commit(self) -> bool:
        """Whether neither another holder nor one of the user's own runs holds the dataset."""
        return not (self.held_by_other or self.held_by_own_run)


class Run(Model, frozen=True):
    """A batch run that holds datasets. `run_id` and `token_name` together identify it."""

    run_id: str
    agent_name: str | None
    token_name: str | None
    dataset_count: int
    last_active_at: datetime
    expires_at: datetime


class Acquired(Model, frozen=True):
    granted: bool
    reason: Literal["heldByAnother"] | None
    lock: Lock


class Refreshed(Model, frozen=True):
    refreshed: bool
    lock: Lock


class ForceReleased(Model, frozen=True):
    released: bool
    lock: Lock | None


class WantedLock(Model, frozen=True):
    """A requested lock, from `shared`, `exclusive` or `permit`. No `type` means all four types."""

    feature_id: str
    mode: Mode
    type: LockType | None = None
    operation: Operation | None = None


class LockRef(Model, frozen=True):
    """Selects locks to refresh or release. With `fencing_token`, it matches no newer lock."""

    feature_id: str
    mode: Mode | None = None
    type: LockType | None = None
    operation: Operation | None = None
    fencing_token: int | None = None


class FeatureLock(Model, frozen=True):
    """A lock, which has a `type`, or a write permit, which has an `operation`."""

    feature_id: str
    mode: Mode
    expires_at: datetime
    fencing_token: int
    renewed: bool
    type: LockType | None = None
    operation: Operation | None = None


class LostLock(Model, frozen=True):
    feature_id: str
    type: LockType | None = None
    operation: Operation | None = None


class Counts(Model, frozen=True):
    shared: int
    exclusive: int


class Status(Model, frozen=True):
    feature_id: str
    locked: bool
    expires_at: datetime | None
    writing: bool
    waiting: int
    locks: dict[LockType, Counts]


class Conflict(Status, frozen=True):
    cause: Literal["held", "locks", "permits", "waiters"]


class LockedFeature(Status, frozen=True):
    seen_at: datetime


class FeatureProcess(Model, frozen=True):
    token_name: str
    process: str
    features: int
    last_active_at: datetime
    expires_at: datetime


class Verdict(Model, frozen=True):
    allowed: bool
    blocked_by: list[LockType]
    blocked_until: datetime | None
    """The expiry of the last lock that blocks the operation, or None if it is allowed."""


class ReaderRights(Model, frozen=True):
    reader: str
    all_features: bool
    feature_ids: list[str]


class FeatureReader(Model, frozen=True):
    reader: str
    all_features: bool
    features: int


class Me(Model, frozen=True):
    name: str
    role: Role
    roles: list[Role]


class Token(Model, frozen=True):
    id: int
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None = None
    feature_prefix: str | None = None


class NewToken(Token, frozen=True, kw_only=True):
    token: str


class ScopedToken(Model, frozen=True):
    token: str
    expires_at: datetime
