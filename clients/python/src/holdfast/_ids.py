"""Converts the caller's dataset and feature ids to the forms that the service accepts."""

import operator
from collections.abc import Iterable, Iterator
from typing import TypeAlias
from urllib.parse import quote

FeatureId: TypeAlias = str | int
FeatureIds: TypeAlias = FeatureId | Iterable[FeatureId]

# The service's limit on `datasetIds`.
MAX_DATASETS_PER_REQUEST = 50_000


def normalize_dataset_ids(ids: Iterable[int]) -> list[int]:
    """Accepts NumPy's integers too, and rejects floats, which lose precision above 2^53."""
    _reject_bytes(ids)
    return [operator.index(dataset_id) for dataset_id in ids]


def split_into_chunks(dataset_ids: list[int]) -> Iterator[list[int]]:
    """Yields chunks of `dataset_ids` that each fit in one request."""
    for start in range(0, len(dataset_ids), MAX_DATASETS_PER_REQUEST):
        yield dataset_ids[start : start + MAX_DATASETS_PER_REQUEST]


def normalize_feature_id(id: FeatureId) -> str:
    # str.__str__ returns the value of a str subclass, where str() returns an enum member's name.
    return str.__str__(id) if isinstance(id, str) else str(operator.index(id))


def normalize_feature_ids(ids: FeatureIds) -> list[str]:
    """Accepts one id or an iterable of ids. A string is one id, not an iterable of characters."""
    _reject_bytes(ids)
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        return [normalize_feature_id(ids)]
    return [normalize_feature_id(feature_id) for feature_id in ids]


def encode_path_segment(id: str | int) -> str:
    """Percent-encodes `id` as one segment of a URL's path."""
    if id in ("", ".", ".."):  # URL normalization would turn the path into another route's.
        raise ValueError(f"{id!r} is not a valid id: it cannot be a URL path segment")
    return quote(normalize_feature_id(id), safe="")


def _reject_bytes(ids: object) -> None:
    """Iterating over bytes yields integers, which would be mistaken for ids."""
    if isinstance(ids, bytes | bytearray):
        raise TypeError(f"an id cannot be of type {type(ids).__name__}; decode it first")
