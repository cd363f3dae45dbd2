"""The base class of `Batch` and `Editing`, which detects lost datasets through a watch stream."""

import asyncio
from abc import abstractmethod
from collections.abc import Collection, Mapping

from .._call_style import Style
from ..errors import HoldfastError, LeaseLost
from ..models import Lock
from .scope import Scope


class CurationScope(Scope[Style]):
    @abstractmethod
    def _get_held_datasets(self) -> Collection[int]: ...

    @abstractmethod
    def _owns_lock(self, lock: Lock) -> bool: ...

    @abstractmethod
    def _handle_lost_datasets(self, current_locks: Mapping[int, Lock | None]) -> None:
        """Raises `LeaseLost` if the scope cannot continue without these datasets."""

    def _handle_changed_locks(self, locks: Mapping[int, Lock]) -> None:
        """Receives the locks in each watch event, after the lost datasets have been handled."""

    async def _watch_for_loss(self) -> None:
        try:
            async for event in self._api.watch_locks(self._get_held_datasets(), renewals=False):
                if asyncio.current_task() is not self._watch_task:
                    return  # The HTTP library suppressed this task's cancellation.
                # A snapshot omits free datasets, so every held dataset must be looked up in it.
                dataset_ids = self._get_held_datasets() if event.kind == "snapshot" else event.locks
                lost_datasets = {
                    dataset_id: lock
                    for dataset_id in dataset_ids
                    if not ((lock := event.locks.get(dataset_id)) and self._owns_lock(lock))
                }
                if lost_datasets:
                    self._handle_lost_datasets(lost_datasets)
                self._handle_changed_locks(event.locks)
        except LeaseLost:
            raise
        except HoldfastError:
            pass  # Without a stream, the next refresh still detects a loss.

    async def _verify_on_exit(self) -> None:
        """Sends nothing: the stream reports a loss almost at once, and these locks are advisory."""


def build_dataset_loss(current_locks: Mapping[int, Lock | None]) -> LeaseLost:
    """Returns the error for lost datasets, given the current lock of each by dataset id."""
    new_locks = {
        dataset_id: lock if lock and lock.locked else None
        for dataset_id, lock in current_locks.items()
    }
    first_id, first_lock = next(iter(new_locks.items()))
    state = f"is now held by {first_lock.locked_by}" if first_lock else "was released or expired"
    suffix = f", and {len(new_locks) - 1} more were lost" if len(new_locks) > 1 else ""
    return LeaseLost(f"dataset {first_id} {state}{suffix}", datasets=new_locks)
