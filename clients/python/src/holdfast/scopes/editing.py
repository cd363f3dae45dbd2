"""The scope for a person's hold on one dataset."""

import operator
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from .._call_style import Style
from ..errors import NotHeld
from ..models import Lock
from ..routes import Api
from .curation import CurationScope, build_dataset_loss
from .lease_timer import LeaseTimer
from .loss_notifier import OnLost


class Editing(CurationScope[Style]):
    """The scope that `client.editing` returns."""

    lock: Lock
    """The lock as of the last refresh. It has a `run_id` if this person's batch also holds it."""

    def __init__(
        self,
        client: Api[Style],
        timer: LeaseTimer,
        wait: float,
        on_lost: OnLost | None,
        *,
        dataset: int,
        on_behalf_of: str | None,
        steal: bool,
        if_held_by: str | None,
        seen_at: datetime | None,
    ) -> None:
        super().__init__(client, timer, wait, on_lost)
        self.dataset = operator.index(dataset)
        self._on_behalf_of = on_behalf_of
        self._steal = steal
        self._if_held_by = if_held_by
        self._seen_at = seen_at

    def __repr__(self) -> str:
        return f"<Editing {self.dataset}>"

    async def _send_acquire(self, wait: float) -> bool:
        self.lock = await self._api.acquire_lock(
            self.dataset,
            on_behalf_of=self._on_behalf_of,
            ttl=self._timer.ttl,
            steal=self._steal,
            if_held_by=self._if_held_by,
            seen_at=self._seen_at,
        )
        return True

    async def _send_refresh(self) -> None:
        try:
            self.lock = await self._api.refresh_lock(
                self.dataset, on_behalf_of=self._on_behalf_of, ttl=self._timer.ttl, kind="person"
            )
        except NotHeld as error:
            raise build_dataset_loss({self.dataset: error.lock}) from None

    async def _send_release(self) -> None:
        if self._has_acquired and await self._has_longer_lease():
            return
        await self._api.release_lock(self.dataset, on_behalf_of=self._on_behalf_of, kind="person")

    async def _has_longer_lease(self) -> bool:
        """Returns whether another client, such as a browser, gave the hold more than `ttl`."""
        lock = await self._api.get_lock(self.dataset)
        hold = lock.person_hold
        ttl = timedelta(seconds=self._timer.ttl)
        return hold is not None and hold.expires_at - hold.last_active_at > ttl

    def _get_held_datasets(self) -> Collection[int]:
        return [self.dataset]

    def _owns_lock(self, lock: Lock) -> bool:
        return lock.in_person and lock.locked_by == self.lock.locked_by

    def _handle_lost_datasets(self, current_locks: Mapping[int, Lock | None]) -> None:
        raise build_dataset_loss(current_locks)
