"""The scopes on curation locks: `Editing` and `Batch`."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import respond_with_html
from service import wait_until

import holdfast
from holdfast import Client, LeaseLost


def get_holders(admin, datasets):
    return {id: lock.locked_by for id, lock in admin.query_locks(datasets).items()}


def test_editing_refreshes_its_lease_and_releases(agent, admin, dataset):
    with agent.editing(dataset, on_behalf_of="alice", ttl=3) as session:
        first_expiry = session.lock.expires_at
        wait_until(lambda: admin.get_time() > first_expiry)
        assert session.held
        assert get_holders(admin, [dataset]) == {dataset: "alice"}
    assert get_holders(admin, [dataset]) == {}


def test_editing_neither_shortens_nor_releases_a_longer_lease(agent, admin, dataset):
    browser_expiry = admin.acquire_lock(dataset, on_behalf_of="alice", ttl=300).expires_at
    with agent.editing(dataset, on_behalf_of="alice", ttl=6) as session:
        acquired_lock = session.lock
        assert acquired_lock.expires_at == browser_expiry
        wait_until(lambda: session.lock.last_active_at > acquired_lock.last_active_at)
        assert session.lock.expires_at == browser_expiry
    assert admin.get_lock(dataset).expires_at == browser_expiry


def test_editing_does_not_release_a_longer_lease_that_started_inside_it(agent, admin, dataset):
    with agent.editing(dataset, on_behalf_of="alice", ttl=60):
        browser_expiry = admin.acquire_lock(dataset, on_behalf_of="alice", ttl=300).expires_at
    assert admin.get_lock(dataset).expires_at == browser_expiry


def test_editing_a_held_dataset_fails_waits_or_steals(agent, admin, dataset):
    admin.acquire_lock(dataset, on_behalf_of="bob")
    for options in ({}, {"steal": True, "if_held_by": "carol"}):
        expect_conflict = pytest.raises(holdfast.HeldByAnother, match="bob")
        with expect_conflict, agent.editing(dataset, on_behalf_of="alice", **options):
            pass
    with agent.editing(dataset, on_behalf_of="alice", steal=True, if_held_by="bob") as session:
        assert session.lock.stolen_from == "bob"

    admin.acquire_lock(dataset, on_behalf_of="bob", ttl=1)
    with agent.editing(dataset, on_behalf_of="alice", wait=60) as session:
        assert (session.lock.locked_by, session.lock.stolen_from) == ("alice", None)


def test_editing_detects_steal_through_the_watch_stream(agent, admin, proxy, dataset):
    losses = []
    with (
        pytest.raises(LeaseLost),
        agent.editing(dataset, on_behalf_of="alice", on_lost=losses.append),
    ):
        admin.acquire_lock(dataset, on_behalf_of="bob", steal=True)
        wait_until(lambda: losses)
    assert losses[0].datasets[dataset].locked_by == "bob"
    assert proxy.find_requests("/refresh") == []
    assert get_holders(admin, [dataset]) == {dataset: "bob"}


def test_refresh_detects_steal_without_a_watch_stream(agent, admin, proxy, datasets):
    proxy.inject_permanent_fault("/watch", respond_with_html(403))
    session = agent.editing(datasets[0], on_behalf_of="alice", ttl=6)
    with pytest.raises(LeaseLost, match="bob"), session, agent.batch(datasets[1:], ttl=6) as batch:
        admin.acquire_locks(datasets[:2], on_behalf_of="bob", steal=True)
        wait_until(lambda: batch.lost and not session.held)
        assert list(batch) == datasets[2:]


def test_editing_does_not_release_the_same_persons_batch(agent, admin, datasets):
    with agent.batch(datasets, on_behalf_of="alice") as batch:
        with agent.editing(datasets[0], on_behalf_of="alice") as session:
            assert session.lock.run_id == batch.run_id
        assert admin.is_lock_held(datasets[0], "alice", run_id=batch.run_id)
        assert all(map(batch.holds, datasets))


def test_editing_is_lost_to_the_same_persons_run_and_does_not_release_it(agent, admin, dataset):
    with pytest.raises(LeaseLost), agent.editing(dataset, on_behalf_of="alice") as session:
        admin.acquire_lock(dataset, on_behalf_of="alice", run_id="alice-run", steal=True)
        wait_until(lambda: not session.held)
    assert admin.get_lock(dataset).run_id == "alice-run"


def test_batch_skips_refused_and_lost_datasets(agent, admin, dataset):
    refused, completed, stolen, forced, last = datasets = range(dataset, dataset + 5)
    admin.acquire_lock(refused, on_behalf_of="alice")
    losses, processed = [], []
    with agent.batch(datasets, agent_name="tagger", on_lost=losses.append) as batch:
        for current_dataset in batch:
            processed.append(current_dataset)
            if current_dataset == completed:
                assert admin.get_lock(completed).agent_name == "tagger"
                admin.acquire_lock(stolen, on_behalf_of="bob", steal=True)
                admin.force_release_lock(forced)
                wait_until(lambda: sum(len(loss.datasets) for loss in losses) == 2)
        assert batch.holds(last)
        assert not batch.holds(stolen)
        batch.check(last)
        with pytest.raises(LeaseLost, match="bob"):
            batch.check(stolen)

    assert processed == [completed, last]
    assert {id: lock.locked_by for id, lock in batch.refused.items()} == {refused: "alice"}
    assert (batch.lost[stolen].locked_by, batch.lost[forced]) == ("bob", None)
    assert get_holders(admin, datasets) == {refused: "alice", stolen: "bob"}


def test_two_batches_of_one_client_conflict(agent, admin, datasets):
    with agent.batch(datasets[:2]) as first:
        with agent.batch(datasets[1:]) as second:
            assert list(second) == datasets[2:]
        assert list(admin.query_locks(datasets)) == list(first) == datasets[:2]


def test_batch_refreshes_acquired_datasets_while_waiting_for_others(agent, admin, datasets):
    admin.acquire_lock(datasets[0], on_behalf_of="alice", ttl=4)
    with agent.batch(datasets, wait=60, ttl=3) as batch:
        assert (list(batch), batch.refused, batch.lost) == (datasets, {}, {})
        late_lock, early_lock, _ = admin.query_locks(datasets).values()
        assert early_lock.locked_at < late_lock.locked_at


def test_batch_reacquires_dataset_stolen_during_its_wait(agent, admin, datasets):
    first, last = datasets[:2]
    admin.acquire_lock(last, on_behalf_of="alice")

    def steal_first_and_release_last():
        wait_until(lambda: admin.get_lock(first).locked)
        admin.acquire_lock(first, on_behalf_of="bob", steal=True, ttl=3)
        admin.force_release_lock(last)

    with ThreadPoolExecutor() as executor:
        steal_future = executor.submit(steal_first_and_release_last)
        with agent.batch([first, last], wait=60) as batch:
            steal_future.result()
            assert admin.get_lock(first).run_id == batch.run_id
            assert (list(batch), batch.lost) == ([first, last], {})


def test_batch_reports_steal_during_its_wait_once(agent, admin, datasets):
    first, last = datasets[:2]
    admin.acquire_lock(last, on_behalf_of="alice")
    losses = []

    def steal_first():
        wait_until(lambda: admin.get_lock(first).locked)
        admin.acquire_lock(first, on_behalf_of="bob", steal=True)

    with ThreadPoolExecutor() as executor:
        steal_future = executor.submit(steal_first)
        with agent.batch([first, last], wait=2, on_lost=losses.append) as batch:
            steal_future.result()
            wait_until(lambda: losses)
            assert (list(batch.lost), list(batch.refused)) == ([first], [last])
    assert [list(loss.datasets) for loss in losses] == [[first]]


def test_batch_does_not_report_released_dataset_as_lost(agent, admin, datasets):
    with agent.batch(datasets) as batch:
        batch.release(datasets[0])
        assert list(admin.query_locks(datasets)) == datasets[1:]
        admin.force_release_lock(datasets[1])
        wait_until(lambda: datasets[1] in batch.lost)
        assert (list(batch), list(batch.lost)) == ([datasets[2]], [datasets[1]])


def test_curator_token_can_run_a_batch(service, tokens, admin, datasets):
    with Client(service.url, tokens["curator"]) as client, client.batch(datasets, ttl=3) as batch:
        first_expiry = admin.get_lock(datasets[0]).expires_at
        wait_until(lambda: admin.get_time() > first_expiry)
        assert list(batch) == datasets
    assert get_holders(admin, datasets) == {}


def test_empty_batch_yields_nothing(agent):
    with agent.batch([]) as batch:
        assert list(batch) == []
