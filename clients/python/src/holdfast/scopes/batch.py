"""The scope for a run's holds on many datasets."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from .. import _background
from .._background import Coro
from .._call_style import Awaiting, Blocking, Style, sync_or_async
from .._ids import MAX_DATASETS_PER_REQUEST, normalize_dataset_ids, split_into_chunks
from .._responses import convert_transport_error
from ..errors import BatchRefused, LeaseLost, Refused, Unavailable
from ..models import Lock
from ..routes import Api
from .curation import CurationScope, build_dataset_loss
from .lease_manager import logger
from .lease_timer import LeaseTimer, read_clock
from .loss_notifier import OnLost

T = TypeVar("T")

# Consecutive `add` calls within this delay open one watch stream, instead of one each.
_WATCH_RESTART_DELAY_SECONDS = 0.1


@dataclass(slots=True, eq=False)
class _Entry:
    """A dataset in the batch's queue. A dataset that is added again gets a new entry."""

    dataset_id: int
    lease_started_at: float = float("-inf")
    """When the last successful acquire or refresh of this dataset was sent."""
    joined_lock: Lock | None = None
    """The dataset's lock, while it also has the person's hold."""
    last_event_at: float = float("-inf")
    """When the watch stream last reported this dataset."""

    def record_lock(self, lock: Lock) -> None:
        self.joined_lock = lock if lock.person_hold else None


class Batch(CurationScope[Style]):
    """The scope that `client.batch` returns. `held` stays true when single datasets are lost."""

    def __init__(
        self,
        client: Api[Style],
        timer: LeaseTimer,
        wait: float,
        on_lost: OnLost | None,
        *,
        datasets: Iterable[int],
        run_id: str | None,
        release_completed: bool,
        on_behalf_of: str | None,
        agent_name: str | None,
        steal: bool,
        if_held_by: str | None,
        seen_at: datetime | None,
    ) -> None:
        super().__init__(client, timer, wait, on_lost)
        self.run_id = f"run-{uuid.uuid4().hex}" if run_id is None else run_id
        # These mappings are replaced and never mutated, because the caller may be iterating them.
        self.refused: Mapping[int, Lock] = {}
        """The datasets that the batch could not acquire, each with the holder's lock."""
        self.lost: Mapping[int, Lock | None] = {}
        """The datasets that the batch lost, each with its new lock, or None if it became free."""
        self.joined: Mapping[int, Lock] = {}
        """The datasets that the loop skipped because the person had joined, each with its lock."""
        self._queue = [_Entry(id) for id in dict.fromkeys(normalize_dataset_ids(datasets))]
        # The caller's thread removes entries, so the background loop iterates only over copies.
        self._held_entries: dict[int, _Entry] = {}
        # The datasets that an acquire may have granted, and that have not been released since.
        self._unreleased_ids: set[int] = set()
        # Serializes adds and releases, so that a release cannot end a hold that was added later.
        self._write_lock = asyncio.Lock()
        self._release_completed = release_completed
        self._on_behalf_of = on_behalf_of
        self._agent_name = agent_name
        self._steal = steal
        self._if_held_by = if_held_by
        self._seen_at = seen_at

    def __repr__(self) -> str:
        return f"<Batch {self.run_id}>"

    def __iter__(self) -> Iterator[int]:
        """Yields each dataset that is still held, and that the person has not joined.

        Raises `LeaseLost` if the whole lease is lost.
        """
        for step in self._iterate_queue():
            if isinstance(step, int):
                yield step
            elif self._style is Blocking:  # Waiting would block an `AsyncClient`'s event loop.
                step.result()

    async def __aiter__(self) -> AsyncIterator[int]:
        """Like `__iter__`, but awaits each release before it continues."""
        self._require_style(Awaiting)
        for step in self._iterate_queue():
            if isinstance(step, int):
                yield step
            else:
                await _background.await_shielded(step)

    def holds(self, dataset: int) -> bool:
        return self.held and dataset in self._held_entries

    def is_joined(self, dataset: int) -> bool:
        """Returns whether the batch's person now holds `dataset` together with the batch."""
        entry = self._held_entries.get(dataset)
        return self.held and entry is not None and entry.joined_lock is not None

    def check(self, dataset: int | None = None) -> None:
        """Raises `LeaseLost` unless `held` is true and the batch holds `dataset`, if given."""
        super().check()
        if dataset is not None and dataset not in self._held_entries:
            lock = self.lost.get(dataset) or self.refused.get(dataset) or self.joined.get(dataset)
            raise build_dataset_loss({dataset: lock})

    @sync_or_async
    def add(self, *datasets: int) -> Coro[list[int]]:
        """Acquires `datasets` without waiting, and appends them to the loop.

        Returns the ids that it acquired, and records the others in `refused`. It ignores a dataset
        that the batch already holds.
        """
        return self._add_datasets(list(dict.fromkeys(normalize_dataset_ids(datasets))))

    @sync_or_async
    def release(self, *datasets: int) -> Coro[None]:
        """Releases `datasets` now, and keeps the others."""
        return self._remove_datasets(normalize_dataset_ids(datasets))

    def _iterate_queue(self) -> Iterator[int | Future[None]]:
        """Yields each dataset id to process, and the future of each release that it starts."""
        for entry in self._queue:  # A list's iterator also yields the items appended meanwhile.
            self.check()
            if not self._is_entry_held(entry):
                continue
            if joined_lock := entry.joined_lock:
                self.joined = {**self.joined, entry.dataset_id: joined_lock}
            else:
                yield entry.dataset_id
            # A skipped dataset is released because the run's hold blocks the person's commit.
            if (joined_lock or self._release_completed) and self._is_entry_held(entry):
                release = self._remove_datasets([entry.dataset_id])
                yield self._api._connections.submit_cleanup(release)

    def _is_entry_held(self, entry: _Entry) -> bool:
        return self._held_entries.get(entry.dataset_id) is entry

    async def _acquire_with_retry(self) -> None:
        await super()._acquire_with_retry()
        if self._queue and len(self.refused) == len(self._queue):
            error = BatchRefused(
                f"run {self.run_id!r} acquired none of its {len(self._queue)} datasets:"
                f" {_describe_refusals(self.refused.values())}"
            )
            error.refused = dict(self.refused)
            raise error
        self._warn_of_other_runs(self.refused.values())

    def _warn_of_other_runs(self, refused_locks: Iterable[Lock]) -> None:
        if run_locks := [lock for lock in refused_locks if lock.run_id]:
            logger.warning(
                "%r skips %d datasets that other runs hold: %s",
                self,
                len(run_locks),
                _describe_refusals(run_locks),
            )

    async def _send_acquire(self, wait: float) -> bool:
        await self._acquire_entries(
            [entry for entry in self._queue if not self._is_entry_held(entry)]
        )
        return not self.refused

    async def _acquire_entries(self, entries: list[_Entry]) -> list[_Entry]:
        """Sends one acquire request, records its outcomes, and returns the granted entries."""
        dataset_ids = [entry.dataset_id for entry in entries]
        new_ids = set(dataset_ids) - self._unreleased_ids
        self._unreleased_ids |= new_ids
        sent_at = read_clock()
        try:
            outcomes = await self._api.acquire_locks(
                dataset_ids,
                on_behalf_of=self._on_behalf_of,
                ttl=self._timer.ttl,
                steal=self._steal,
                if_held_by=self._if_held_by,
                seen_at=self._seen_at,
                run_id=self.run_id,
                agent_name=self._agent_name,
            )
        except Refused:
            # An invalid id would make the service reject the release on exit too.
            self._unreleased_ids -= new_ids
            raise
        self.refused = _omit_keys(self.refused, outcomes) | {
            id: outcome.lock for id, outcome in outcomes.items() if not outcome.granted
        }
        # An admin's release would also end the hold of another token's run with the same `run_id`.
        self._unreleased_ids -= new_ids & self.refused.keys()
        self.lost = _omit_keys(self.lost, outcomes)
        self.joined = _omit_keys(self.joined, outcomes)
        granted_entries = [entry for entry in entries if outcomes[entry.dataset_id].granted]
        for entry in granted_entries:
            entry.lease_started_at = sent_at
            # The person may have joined a run that this batch resumes.
            entry.record_lock(outcomes[entry.dataset_id].lock)
            self._held_entries[entry.dataset_id] = entry
        return granted_entries

    async def _add_datasets(self, dataset_ids: list[int]) -> list[int]:
        async with self._write_lock:
            self.check()
            entries = [_Entry(id) for id in dataset_ids if id not in self._held_entries]
            if (dataset_count := len(self._held_entries) + len(entries)) > MAX_DATASETS_PER_REQUEST:
                raise ValueError(
                    f"the batch would hold {dataset_count} datasets, but the limit is"
                    f" {MAX_DATASETS_PER_REQUEST}; release some first"
                )
            granted_entries = await self._acquire_added_entries(entries) if entries else []
            if granted_entries:
                self._queue += granted_entries
                # A refresh that was sent during the acquire did not include these datasets.
                self._timer.started_at = min(
                    self._timer.started_at, granted_entries[0].lease_started_at
                )
            self.check()
            if granted_entries:
                self._restart_watch(_WATCH_RESTART_DELAY_SECONDS)
            self._warn_of_other_runs(self.refused[id] for id in dataset_ids if id in self.refused)
            return [entry.dataset_id for entry in granted_entries]

    async def _acquire_added_entries(self, entries: list[_Entry]) -> list[_Entry]:
        deadline = read_clock() + self._retry_for
        while True:
            try:
                # The timeout limits how much of the lease has elapsed when the response arrives.
                async with asyncio.timeout(self._timer.request_timeout):
                    with self._track_acquire():
                        return await self._acquire_entries(entries)
            except TimeoutError as cause:
                error: Unavailable = convert_transport_error(cause)
            except Unavailable as cause:
                error = cause
            # A repeated steal could evict a newer holder.
            if read_clock() >= deadline or (self._steal and error.sent):
                raise error
            await asyncio.sleep(self._timer.retry_delay)
            self.check()

    def _remove_datasets(self, dataset_ids: list[int]) -> Coro[None]:
        """Removes the datasets from the batch now, and returns the coroutine that releases them."""
        for dataset_id in dataset_ids:
            self._held_entries.pop(dataset_id, None)
        return self._release_early(dataset_ids)

    async def _release_early(self, dataset_ids: list[int]) -> None:
        async with self._write_lock:
            if self._is_active:  # Otherwise the release on exit includes these datasets.
                removed_ids = [id for id in dataset_ids if id not in self._held_entries]
                await self._release_with_retry(lambda: self._release_datasets(removed_ids))

    @property
    def _partial_loss(self) -> LeaseLost | None:
        return build_dataset_loss(self.lost) if self.lost else None

    async def _send_refresh(self) -> None:
        sent_at = read_clock()
        # Repeats if an `add` that was sent earlier completes during the request, because the timer
        # assumes that every lease started at `sent_at` or later.
        while entries := [
            entry
            for entry in self._held_entries.copy().values()
            if entry.lease_started_at < sent_at
        ]:
            await self._refresh_entries(entries)

    async def _refresh_entries(self, entries: list[_Entry]) -> None:
        sent_at = read_clock()
        # Not `refresh_run`: a curator may not call it, and its response omits the new holders.
        outcomes = await self._api.refresh_locks(
            [entry.dataset_id for entry in entries],
            on_behalf_of=self._on_behalf_of,
            ttl=self._timer.ttl,
            run_id=self.run_id,
        )
        lost_datasets = {}
        for entry in filter(self._is_entry_held, entries):
            outcome = outcomes[entry.dataset_id]
            if not outcome.refreshed:
                lost_datasets[entry.dataset_id] = outcome.lock
                continue
            entry.lease_started_at = max(entry.lease_started_at, sent_at)
            if entry.last_event_at < sent_at:  # Otherwise the event may be newer than the response.
                entry.record_lock(outcome.lock)
        self._handle_lost_datasets(lost_datasets)

    async def _send_release(self) -> None:
        async with self._write_lock:
            for dataset_ids in split_into_chunks(list(self._unreleased_ids)):
                await self._release_datasets(dataset_ids)

    async def _release_datasets(self, dataset_ids: list[int]) -> None:
        await self._api.release_locks(
            dataset_ids, on_behalf_of=self._on_behalf_of, run_id=self.run_id
        )
        # An acquire without a response may still be granted, so its datasets are released again.
        if not self._unresolved_acquire_count:
            self._unreleased_ids.difference_update(dataset_ids)

    def _get_held_datasets(self) -> Collection[int]:
        return self._held_entries.copy()

    def _owns_lock(self, lock: Lock) -> bool:
        return lock.run_id == self.run_id

    def _handle_changed_locks(self, locks: Mapping[int, Lock]) -> None:
        received_at = read_clock()
        for dataset_id, lock in locks.items():
            if entry := self._held_entries.get(dataset_id):
                entry.record_lock(lock)
                entry.last_event_at = received_at

    def _handle_lost_datasets(self, current_locks: Mapping[int, Lock | None]) -> None:
        # Ignores the datasets that the batch released, or has already reported as lost.
        newly_lost = {id: lock for id, lock in current_locks.items() if id in self._held_entries}
        if newly_lost:
            loss = build_dataset_loss(newly_lost)
            self.lost = {**self.lost, **loss.datasets}
            for dataset_id in newly_lost:
                self._held_entries.pop(dataset_id, None)
            if self._is_active:
                self._notifier.notify_loss(loss)


def _omit_keys(values: Mapping[int, T], keys: Collection[int]) -> dict[int, T]:
    return {key: value for key, value in values.items() if key not in keys}


def _describe_refusals(locks: Collection[Lock]) -> str:
    """Describes one of `locks`, and prefers one that a run holds, since that may have crashed."""
    lock = max(locks, key=lambda lock: lock.run_id is not None)
    description = f"dataset {lock.dataset_id} is held by {lock.locked_by}"
    if lock.run_id is None:
        return description
    return (
        f"{description} in run {lock.run_id!r}. If that run has crashed, resume it with"
        f" run_id={lock.run_id!r}, under the same token name and on_behalf_of"
    )
