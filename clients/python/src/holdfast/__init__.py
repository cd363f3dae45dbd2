"""A client for the holdfast lock service. The other response types are in `holdfast.models`."""

from . import models
from ._call_style import Awaiting, Blocking
from ._database_errors import convert_database_error, translate_database_errors
from ._lock_builders import exclusive, permit, shared
from .client import AsyncClient, Client
from .errors import (
    BatchRefused,
    BlockedFeature,
    DatabaseUnavailable,
    FeatureLocked,
    Forbidden,
    HeldByAnother,
    HoldfastError,
    Internal,
    InvalidArgument,
    IssuerUnavailable,
    LeaseLost,
    LockLost,
    MethodNotAllowed,
    NotFound,
    NotHeld,
    Overloaded,
    Refused,
    StaleFencingToken,
    TooLarge,
    Unauthenticated,
    Unavailable,
    UnexpectedReply,
    UnknownQueryParameter,
    Unreachable,
    WriteBlocked,
)
from .models import Lock, LockType, Operation
from .scopes.batch import Batch
from .scopes.editing import Editing
from .scopes.job import Job
from .watch import Event

__all__ = [
    "AsyncClient",
    "Awaiting",
    "Batch",
    "BatchRefused",
    "BlockedFeature",
    "Blocking",
    "Client",
    "DatabaseUnavailable",
    "Editing",
    "Event",
    "FeatureLocked",
    "Forbidden",
    "HeldByAnother",
    "HoldfastError",
    "Internal",
    "InvalidArgument",
    "IssuerUnavailable",
    "Job",
    "LeaseLost",
    "Lock",
    "LockLost",
    "LockType",
    "MethodNotAllowed",
    "NotFound",
    "NotHeld",
    "Operation",
    "Overloaded",
    "Refused",
    "StaleFencingToken",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "UnexpectedReply",
    "UnknownQueryParameter",
    "Unreachable",
    "WriteBlocked",
    "convert_database_error",
    "exclusive",
    "models",
    "permit",
    "shared",
    "translate_database_errors",
]
