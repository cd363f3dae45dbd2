"""A batch whose datasets change while it runs: added, completed, or joined by its person."""

import threading

import pytest
from proxy import delay_response, drop_response, respond_with_html
from service import wait_until

from holdfast import BatchRefused, InvalidArgument, LeaseLost, Unreachable


def test_release_completed_releases_each_dataset_after_its_iteration(agent, admin, datasets):
    with agent.batch(datasets, release_completed=True) as batch:
        held_ids = [list(admin.query_locks(datasets)) for _ in batch]
        assert held_ids == [datasets, datasets[1:], datasets[2:]]
        assert (admin.query_locks(datasets), batch.lost) == ({}, {})


def test_release_completed_keeps_the_dataset_of_an_interrupted_iteration(agent, admin, datasets):
    with agent.batch(datasets, release_completed=True) as batch:
        for _ in batch:
            break
        assert list(admin.query_locks(datasets)) == list(batch) == datasets


def test_added_datasets_are_iterated_refreshed_and_released(agent, admin, datasets):
    first, refused, added = datasets
    admin.acquire_lock(refused, on_behalf_of="bob")
    with agent.batch([first], ttl=3) as batch:
        iterator = iter(batch)
        assert next(iterator) == first
        assert batch.add(*datasets, added) == [added]
        first_expiry = admin.get_lock(added).expires_at
        wait_until(lambda: admin.get_time() > first_expiry)
        assert (list(iterator), list(batch.refused)) == ([added], [refused])
        assert admin.get_lock(added).run_id == batch.run_id
    assert list(admin.query_locks(datasets)) == [refused]
    with pytest.raises(LeaseLost, match="with"):
        batch.add(first)


def test_added_dataset_is_watched_and_can_be_added_again(agent, admin, proxy, dataset):
    with agent.batch() as batch:
        batch.add(dataset)
        admin.force_release_lock(dataset)
        wait_until(lambda: batch.lost)
        assert proxy.find_requests("/refresh") == []
        assert batch.add(dataset) == [dataset]
        assert (list(batch), batch.lost) == ([dataset], {})


def test_stale_refresh_response_does_not_affect_a_dataset_added_again(agent, admin, proxy, dataset):
    proxy.inject_permanent_fault("/watch", respond_with_html(403))
    is_refused, is_added = threading.Event(), threading.Event()

    def refuse_and_delay_response(handler):
        admin.force_release_lock(dataset)
        delay_response(until=lambda: is_refused.set() or is_added.is_set())(handler)

    proxy.inject_fault("/refresh", refuse_and_delay_response)
    with agent.batch([dataset], ttl=9) as batch:
        wait_until(is_refused.is_set)
        batch.release(dataset)
        batch.add(dataset)
        is_added.set()
        wait_until(lambda: batch.lost or len(proxy.find_requests("/refresh")) > 1)
        assert (list(batch), batch.lost) == ([dataset], {})


def test_add_is_retried_unless_it_steals(agent, admin, proxy, datasets):
    with agent.batch() as batch:
        proxy.inject_fault("/locks", drop_response)
        assert batch.add(*datasets) == datasets
    with agent.batch(steal=True) as batch:
        proxy.inject_fault("/locks", drop_response)
        with pytest.raises(Unreachable):
            batch.add(*datasets)
        assert list(admin.query_locks(datasets)) == datasets
    assert admin.query_locks(datasets) == {}


def test_invalid_add_does_not_affect_the_batch(agent, admin, datasets):
    with agent.batch(datasets) as batch:
        with pytest.raises(InvalidArgument):
            batch.add(-1)
        with pytest.raises(ValueError, match="50001 datasets"):
            batch.add(*range(10**7, 10**7 + 49_998))
        assert list(batch) == datasets
    assert admin.query_locks(datasets) == {}


@pytest.mark.parametrize("has_watch", [True, False])
def test_loop_skips_and_releases_a_joined_dataset(agent, admin, proxy, datasets, has_watch):
    in_progress, joined, left = datasets
    if not has_watch:
        proxy.inject_permanent_fault("/watch", respond_with_html(403))
    with agent.batch(datasets, on_behalf_of="alice", ttl=600 if has_watch else 6) as batch:
        iterator = iter(batch)
        assert next(iterator) == in_progress
        admin.acquire_locks(datasets, on_behalf_of="alice")
        wait_until(lambda: all(map(batch.is_joined, datasets)))
        admin.release_lock(left, on_behalf_of="alice", kind="person")
        wait_until(lambda: not batch.is_joined(left))
        assert bool(proxy.find_requests("/refresh")) != has_watch

        assert (list(iterator), list(batch.joined), batch.lost) == ([left], [joined], {})
        assert admin.get_hold_status(joined, "alice").may_commit
        assert not admin.get_hold_status(in_progress, "alice").may_commit
        batch.check(in_progress)
        with pytest.raises(LeaseLost, match="alice"):
            batch.check(joined)
    assert list(admin.query_locks(datasets)) == [in_progress, joined]


def test_run_of_another_token_is_not_resumed_or_released(agent, admin, datasets):
    agent.acquire_locks(datasets, on_behalf_of="alice", run_id="shared-id")
    with (
        pytest.raises(BatchRefused),
        admin.batch(datasets, on_behalf_of="alice", run_id="shared-id"),
    ):
        pass
    assert agent.release_run("shared-id") == datasets


def test_partial_refusal_by_another_run_logs_a_warning(agent, datasets, caplog):
    agent.acquire_locks(datasets[1:], run_id="crashed")
    with agent.batch(datasets) as batch:
        assert list(batch) == datasets[:1]
    assert "skips 2 datasets" in caplog.text
    assert "run_id='crashed'" in caplog.text
