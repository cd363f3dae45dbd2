"""Builds the lists of feature locks and write permits that an acquire requests."""

from ._ids import FeatureIds, normalize_feature_ids
from .models import LockType, Mode, Operation, WantedLock


def shared(features: FeatureIds, *types: LockType) -> list[WantedLock]:
    """Returns shared locks on one feature or many. Without `types`, they have all four types."""
    return _build_locks(features, "shared", types)


def exclusive(features: FeatureIds, *types: LockType) -> list[WantedLock]:
    """Returns exclusive locks on one feature or many. Without `types`, they have all four types."""
    return _build_locks(features, "exclusive", types)


def permit(
    features: FeatureIds, operation: Operation, *more_operations: Operation
) -> list[WantedLock]:
    """Returns write permits, which conflict with the locks that would block these operations."""
    return [
        WantedLock(feature_id, "write", operation=permitted_operation)
        for feature_id in normalize_feature_ids(features)
        for permitted_operation in (operation, *more_operations)
    ]


def _build_locks(features: FeatureIds, mode: Mode, types: tuple[LockType, ...]) -> list[WantedLock]:
    return [
        WantedLock(feature_id, mode, lock_type)
        for feature_id in normalize_feature_ids(features)
        for lock_type in types or [None]
    ]
