"""Behaviour that is specific to `AsyncClient`. All other logic is shared with `Client`."""

import asyncio

import anyio
import pytest
from proxy import withhold_response
from service import ADMIN_TOKEN, wait_until

from holdfast import AsyncClient, LeaseLost, exclusive, shared

pytestmark = pytest.mark.anyio


@pytest.fixture
async def client(proxy):
    async with AsyncClient(proxy.url, ADMIN_TOKEN) as client:
        yield client


async def wait_until_async(condition):
    await asyncio.to_thread(wait_until, condition)


async def hold_until_cancelled(scope, entered=None):
    async with scope:
        if entered:
            entered.set()
        await asyncio.Event().wait()


async def test_requests_scopes_and_watches_are_awaitable(client, datasets, features):
    async with client.job(shared(features)) as job, client.batch(datasets) as batch:
        await job.release(features[0])
        await batch.release(datasets[0])
        assert not (await client.get_feature_status(features[0])).locked
        async for event in client.watch_locks(datasets):
            assert list(event.locks) == datasets[1:]
            break
    assert await client.query_locks(datasets) == {}


async def test_async_batch_resumes_adds_and_releases_completed(client, admin, datasets):
    first, joined, added = datasets
    admin.acquire_locks([first, joined], on_behalf_of="alice", run_id="async-run")
    admin.acquire_lock(joined, on_behalf_of="alice")
    options = {"on_behalf_of": "alice", "run_id": "async-run", "release_completed": True}
    processed = []
    async with client.batch([first, joined], **options) as batch:
        async for dataset in batch:
            processed.append(dataset)
            if dataset == first:
                assert await batch.add(added) == [added]
            else:
                locks = admin.list_active_locks(run_id="async-run")
                assert [lock.dataset_id for lock in locks] == [added]
    assert (processed, list(batch.joined)) == ([first, added], [joined])


async def test_plain_for_on_async_batch_releases_in_the_background(client, admin, datasets):
    async with client.batch(datasets, release_completed=True) as batch:
        assert list(batch) == datasets
        assert await batch.add(datasets[-1]) == datasets[-1:]
        assert list(admin.query_locks(datasets)) == datasets[-1:]


async def test_wrong_call_style_raises_type_error(client, admin, feature):
    with pytest.raises(TypeError, match="async"), client.job(shared(feature)):
        pass
    with pytest.raises(TypeError, match="async"):
        await hold_until_cancelled(admin.job(shared(feature)))


async def test_lease_is_refreshed_while_event_loop_is_blocked(client, admin, dataset):
    async with client.editing(dataset, ttl=3) as session:
        first_expiry = session.lock.expires_at
        wait_until(lambda: admin.get_time() > first_expiry)
        assert session.held
        assert admin.get_lock(dataset).locked


async def test_loss_is_detected_while_event_loop_is_blocked(client, admin, dataset):
    with pytest.raises(LeaseLost):
        async with client.editing(dataset) as session:
            admin.force_release_lock(dataset)
            wait_until(lambda: not session.held)


async def test_cancelling_the_block_releases_locks(client, admin, feature):
    entered = asyncio.Event()
    task = asyncio.create_task(hold_until_cancelled(client.job(exclusive(feature)), entered))
    await entered.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not admin.get_feature_status(feature).locked


async def test_repeated_cancellation_releases_locks(service, admin, feature):
    # Under anyio, which Starlette uses, every await in a cancelled scope is cancelled.
    async with AsyncClient(service.url, ADMIN_TOKEN) as client:
        with anyio.CancelScope() as cancel_scope:
            async with client.job(exclusive(feature)):
                cancel_scope.cancel()
                await asyncio.Event().wait()
    assert not admin.get_feature_status(feature).locked


async def test_cancelling_before_acquire_response_releases_locks(client, admin, proxy, feature):
    proxy.inject_fault("/feature-locks", withhold_response)
    task = asyncio.create_task(hold_until_cancelled(client.job(exclusive(feature))))
    await wait_until_async(lambda: admin.get_feature_status(feature).locked)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not admin.get_feature_status(feature).locked


async def test_many_waiters_do_not_block_refresh_and_can_be_cancelled(client, admin, feature):
    async with client.job(exclusive(feature)) as job:
        scopes = [client.job(exclusive(feature), wait=300) for _ in range(110)]
        tasks = [asyncio.create_task(hold_until_cancelled(scope)) for scope in scopes]
        await wait_until_async(lambda: admin.get_feature_status(feature).waiting == 110)
        assert await client.refresh_feature_locks(job.process, exclusive(feature))
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await wait_until_async(lambda: admin.get_feature_status(feature).waiting == 0)
    assert not admin.get_feature_status(feature).locked


async def test_on_lost_runs_on_the_callers_loop(client, admin, datasets):
    loops = asyncio.Queue()

    async def record_loop_async(_):
        await loops.put(asyncio.get_running_loop())

    def record_loop(_):
        loops.put_nowait(asyncio.get_running_loop())

    for dataset, on_lost in zip(datasets, [record_loop, record_loop_async], strict=False):
        async with client.batch([dataset], on_lost=on_lost):
            admin.force_release_lock(dataset)
            assert await loops.get() is asyncio.get_running_loop()


async def test_on_lost_is_not_called_after_the_block(client, admin, dataset):
    losses = []
    async with client.batch([dataset], on_lost=losses.append) as batch:
        admin.force_release_lock(dataset)
        wait_until(lambda: batch.lost)  # Blocks the loop, so the callback stays queued.
    assert losses == []
