"""The scope for a job's feature locks and write permits."""

import asyncio
import math
import uuid
from collections.abc import Iterable
from typing import Any, LiteralString, TypeAlias

from .._background import Coro
from .._call_style import Style, sync_or_async
from .._ids import FeatureId, FeatureIds, normalize_feature_id, normalize_feature_ids
from ..errors import HoldfastError, LeaseLost, LockLost
from ..models import LockRef, Operation, WantedLock
from ..routes import Api
from .lease_timer import LeaseTimer
from .loss_notifier import OnLost
from .scope import Scope

# `Any`, because django-stubs accepts no `object` as a query parameter.
Statement: TypeAlias = tuple[LiteralString, tuple[Any, ...]]

# The service's limit on one request's waitSeconds.
_MAX_WAIT_SECONDS = 300


class Job(Scope[Style]):
    """The scope that `client.job` returns. Losing any one of its locks makes `held` false."""

    fencing_token: int
    """The fencing token that all of the job's locks and permits share."""

    def __init__(
        self,
        client: Api[Style],
        timer: LeaseTimer,
        wait: float,
        on_lost: OnLost | None,
        *,
        locks: Iterable[WantedLock],
    ) -> None:
        super().__init__(client, timer, wait, on_lost)
        self.process = f"job-{uuid.uuid4().hex}"
        self._requested_locks = list(locks)
        if not self._requested_locks:
            raise ValueError("locks is empty; a job needs at least one lock or permit")
        self._locks_by_feature: dict[str, list[LockRef]] = {}

    def __repr__(self) -> str:
        return f"<Job {self.process}>"

    @sync_or_async
    def release(self, *features: FeatureId) -> Coro[None]:
        """Releases `features` now, and keeps the others. Raises `LeaseLost` if any was lost."""
        return self._release_early(normalize_feature_ids(features))

    def guard_sql(self, features: FeatureIds, operation: Operation) -> Statement:
        """Returns a statement that exempts a transaction's later writes from the job's locks."""
        sql = "SELECT holdfast.guard_all(%s, %s, %s)"
        return sql, (normalize_feature_ids(features), operation, self.fencing_token)

    def require_locks_sql(self) -> Statement:
        """Returns a statement that requires every lock that the job has not released to be live.

        The database checks the locks when the statement runs, and again at commit.
        """
        sql = "SELECT holdfast.require_locks(%s, %s)"
        return sql, (list(self._locks_by_feature), self.fencing_token)

    async def _send_acquire(self, wait: float) -> bool:
        granted_locks = await self._api.acquire_feature_locks(
            self.process,
            self._requested_locks,
            ttl=self._timer.ttl,
            wait=math.ceil(min(wait, _MAX_WAIT_SECONDS)),
        )
        self.fencing_token = granted_locks[0].fencing_token
        if any(lock.fencing_token != self.fencing_token for lock in granted_locks):
            await self._send_release()
            raise LeaseLost("some locks were force-released between two attempts to acquire them")
        # Built from the request. The response has one entry per lock type, so for a large job it
        # would exceed the size limit of a refresh request.
        self._locks_by_feature = {}
        for lock in self._requested_locks:
            feature_id = normalize_feature_id(lock.feature_id)
            self._locks_by_feature.setdefault(feature_id, []).append(
                LockRef(lock.feature_id, lock.mode, lock.type, lock.operation, self.fencing_token)
            )
        return True

    async def _send_refresh(self) -> None:
        await self._refresh_features(self._locks_by_feature)

    async def _refresh_features(self, feature_ids: Iterable[str]) -> None:
        locks = [
            lock
            for feature_id in feature_ids
            for lock in self._locks_by_feature.get(feature_id, [])
        ]
        try:
            await self._api.refresh_feature_locks(self.process, locks, ttl=self._timer.ttl)
        except LockLost as error:
            # Ignores the features that the job released while this request was in flight.
            if lost := [lock for lock in error.lost if lock.feature_id in self._locks_by_feature]:
                message = f"the lock on feature {lost[0].feature_id} was force-released or expired"
                raise LeaseLost(message, features=lost) from None

    async def _watch_for_loss(self) -> None:
        """Returns at once, because the service has no watch stream for feature locks."""

    async def _verify_on_exit(self) -> None:
        await self._verify_features(self._locks_by_feature)

    async def _verify_features(self, feature_ids: Iterable[str]) -> None:
        """Raises `LeaseLost` if one of these features was force-released since the last refresh."""
        try:
            await asyncio.wait_for(self._refresh_features(feature_ids), self._timer.request_timeout)
        except LeaseLost as loss:
            self._loss = self._loss or loss
            raise
        except (HoldfastError, TimeoutError):
            pass  # The caller has just checked that the lease is live by the local clock.

    async def _release_early(self, feature_ids: list[str]) -> None:
        self.check()
        await self._verify_features(feature_ids)
        locks = [
            lock
            for feature_id in feature_ids
            for lock in self._locks_by_feature.pop(feature_id, [])
        ]
        await self._release_with_retry(lambda: self._api.release_feature_locks(self.process, locks))

    async def _send_release(self) -> None:
        # Lists the locks, so that the release waits for an acquire of them that is committing.
        await self._api.release_feature_locks(self.process, self._requested_locks)
