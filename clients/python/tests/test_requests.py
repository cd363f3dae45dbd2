"""The route methods, used without a scope: ids, errors, retries and watch streams."""

import sqlite3
import threading
from datetime import timedelta

import pytest
from proxy import drop_response, ignore_request, respond_with_html
from service import ADMIN_TOKEN, wait_until

import holdfast
from holdfast import Client, exclusive, shared
from holdfast.models import LostLock


def test_dataset_ids_above_2_to_the_53_keep_their_precision(admin):
    ids = [2**53 + 1, 2**63 - 1]
    with admin.batch(ids) as batch:
        assert list(batch) == ids
        assert {id: lock.dataset_id for id, lock in admin.query_locks(ids).items()} == {
            id: id for id in ids
        }
        assert not admin.get_lock(2**53).locked
    assert admin.query_locks(ids) == {}


@pytest.mark.parametrize("id", ["a/b", "../me", "50%2F", "North Well 7", "a?b#c+d", "brønn", 2**60])
def test_feature_ids_with_special_characters_round_trip(admin, id):
    with admin.job(exclusive(id)):
        status = admin.get_feature_status(id)
        assert (status.feature_id, status.locked) == (str(id), True)
        assert list(admin.query_feature_status(id)) == [str(id)]
    assert not admin.get_feature_status(id).locked


def test_invalid_ids_are_rejected_before_any_request(agent, proxy):
    for invalid_ids in ("42", b"42", [42.0]):
        with pytest.raises(TypeError):
            agent.batch(invalid_ids)
    with pytest.raises(TypeError):
        agent.editing("42")
    with pytest.raises(TypeError, match="decode"):
        shared(b"well-7")
    for invalid_id in ("", ".", ".."):
        with pytest.raises(ValueError, match="not a valid id"):
            agent.release_run(invalid_id)
    assert proxy.requests == []


def test_empty_list_or_string_does_not_select_everything(admin, dataset, feature):
    admin.acquire_lock(dataset, on_behalf_of="alice")
    admin.acquire_feature_locks("p", shared(feature))
    assert admin.release_feature_locks("p", []) == 0
    assert admin.get_locks([]) == {}
    assert next(iter(admin.watch_locks([]))).locks == {}
    with pytest.raises(holdfast.InvalidArgument):
        admin.force_release_lock(dataset, locked_by="")
    assert admin.release_feature_locks("p") == 4


def test_lazy_argument_is_read_in_the_callers_thread(admin, dataset):
    database = sqlite3.connect(":memory:")  # Raises an error if another thread uses it.
    rows = (id for _ in range(1) for (id,) in database.execute("SELECT ?", [dataset]))
    assert admin.acquire_locks(rows)[dataset].granted
    database.close()


def test_list_fetches_all_pages(agent, proxy):
    ids = list(range(10**6, 10**6 + 5001))
    agent.acquire_locks(ids, run_id="long")
    assert [lock.dataset_id for lock in agent.list_active_locks(run_id="long")] == ids
    assert len(proxy.find_requests("/active")) == 2
    agent.release_run("long")


def test_errors_have_the_fields_of_the_response(admin, agent, dataset, feature):
    admin.acquire_lock(dataset, on_behalf_of="alice")
    with pytest.raises(holdfast.HeldByAnother) as held_error:
        agent.acquire_lock(dataset, on_behalf_of="bob")
    assert (held_error.value.status, held_error.value.lock.locked_by) == (409, "alice")
    assert held_error.value.request_id
    with pytest.raises(holdfast.NotHeld) as not_held_error:
        agent.refresh_lock(dataset, on_behalf_of="bob")
    assert not_held_error.value.lock.locked_by == "alice"

    admin.acquire_feature_locks("first", exclusive(feature))
    with pytest.raises(holdfast.FeatureLocked) as locked_error:
        admin.acquire_feature_locks("second", shared(feature))
    (conflict,) = locked_error.value.conflicts
    assert (conflict.feature_id, conflict.cause) == (feature, "locks")
    with pytest.raises(holdfast.LockLost) as lost_error:
        admin.refresh_feature_locks("second", shared(feature, "featureData"))
    assert lost_error.value.lost == [LostLock(feature, "featureData")]

    with pytest.raises(holdfast.InvalidArgument) as invalid_error:
        admin.acquire_lock(dataset, ttl=10**9)
    assert invalid_error.value.location == "ttlSeconds"
    with pytest.raises(holdfast.Forbidden):
        agent.list_tokens()
    with pytest.raises(holdfast.NotFound):
        admin.revoke_token(10**9)


def test_commit_gate_uses_the_services_comparison_of_names(agent, dataset):
    def may_commit(name, **options):
        return agent.get_hold_status(dataset, name, **options).may_commit

    decomposed_name = "Zoe\u0308"
    assert may_commit(decomposed_name)
    agent.acquire_lock(dataset, on_behalf_of=decomposed_name, run_id="gate")
    assert not may_commit(decomposed_name)
    assert may_commit(decomposed_name, run_id="gate")
    assert agent.acquire_lock(dataset, on_behalf_of=decomposed_name).locked_by != decomposed_name
    assert not may_commit(decomposed_name)
    agent.release_run("gate")
    assert may_commit(decomposed_name)
    assert not may_commit("bob")


def test_refresh_with_idle_seconds_keeps_last_active_at(agent, admin, dataset):
    first_hold = agent.acquire_lock(dataset, on_behalf_of="alice").person_hold
    wait_until(lambda: admin.get_time() > first_hold.locked_at)
    hold = agent.refresh_lock(dataset, on_behalf_of="alice", idle_seconds=600).person_hold
    assert hold.last_active_at == first_hold.last_active_at
    assert hold.expires_at > first_hold.expires_at


def test_seen_at_spares_a_newer_lock_and_allows_a_retry(admin, proxy, dataset):
    lock = admin.acquire_lock(dataset, on_behalf_of="alice")
    earlier = lock.locked_at - timedelta(seconds=1)
    with Client(proxy.url, ADMIN_TOKEN) as client:
        proxy.inject_fault("/lock", drop_response)
        with pytest.raises(holdfast.HeldByAnother):
            client.acquire_lock(dataset, steal=True, seen_at=earlier)
        with (
            pytest.raises(holdfast.HeldByAnother),
            client.editing(dataset, steal=True, seen_at=earlier),
        ):
            pass
        with (
            pytest.raises(holdfast.BatchRefused),
            client.batch([dataset], steal=True, seen_at=earlier),
        ):
            pass
        assert not client.force_release_lock(dataset, seen_at=earlier).released
        proxy.inject_fault("/release", drop_response)
        assert not client.force_release_locks([dataset], seen_at=earlier)[dataset].released
        assert client.force_release_locks([dataset], seen_at=admin.get_time())[dataset].lock == lock


def test_invalid_token_is_rejected_and_omitted_from_the_error(service):
    with Client(service.url, "wrong") as client, pytest.raises(holdfast.Unauthenticated):
        client.get_me()
    with pytest.raises(ValueError) as error:
        Client(service.url, "secret\nline")
    assert "secret" not in str(error.value)


def test_url_and_token_default_to_environment_variables(service, monkeypatch):
    monkeypatch.setenv("HOLDFAST_URL", service.url)
    monkeypatch.setenv("HOLDFAST_TOKEN", ADMIN_TOKEN + "\n")
    with Client() as client:
        assert client.get_me().name == "admin"
    monkeypatch.setenv("HOLDFAST_URL", "")
    with pytest.raises(ValueError, match="URL"):
        Client()


@pytest.mark.parametrize(
    "fault", [drop_response, respond_with_html(502), respond_with_html(504, forward_first=True)]
)
def test_idempotent_request_is_retried(agent, proxy, dataset, fault):
    proxy.inject_fault("/lock", fault)
    assert agent.acquire_lock(dataset, on_behalf_of="alice").locked_by == "alice"
    assert len(proxy.requests) == 2


@pytest.mark.parametrize("fault", [drop_response, respond_with_html(504, forward_first=True)])
@pytest.mark.parametrize(
    "send_request",
    [
        lambda client: client.acquire_lock(1, steal=True),
        lambda client: client.acquire_locks([1], steal=True),
        lambda client: client.force_release_lock(1),
        lambda client: client.force_release_locks([1]),
        lambda client: client.force_release_feature("nothing"),
        lambda client: client.force_release_process("nobody"),
        lambda client: client.create_token("once", "viewer"),
    ],
)
def test_non_idempotent_request_is_sent_once(proxy, send_request, fault):
    proxy.inject_fault("", fault)
    with Client(proxy.url, ADMIN_TOKEN) as client, pytest.raises(holdfast.Unreachable) as error:
        send_request(client)
    assert error.value.sent
    assert len(proxy.requests) == 1


def test_steal_is_retried_after_connection_failure(instance, dataset):
    instance.kill()
    with Client(instance.url, ADMIN_TOKEN, retry_for=60) as client:
        with pytest.raises(holdfast.Unreachable) as error:
            client.check_live()
        assert not error.value.sent
        restart_timer = threading.Timer(0.3, instance.start)
        restart_timer.start()
        assert client.acquire_lock(dataset, steal=True).locked
        restart_timer.join()


def test_request_without_response_times_out(proxy):
    proxy.inject_fault("/me", ignore_request)
    client = Client(proxy.url, ADMIN_TOKEN, timeout=0.5, retry_for=0)
    with client, pytest.raises(holdfast.Unreachable):
        client.get_me()


@pytest.mark.parametrize("status", [200, 302, 403])
def test_html_response_raises_unexpected_reply(agent, proxy, dataset, status):
    proxy.inject_fault("/lock", respond_with_html(status))
    with pytest.raises(holdfast.UnexpectedReply):
        agent.get_lock(dataset)


def test_watch_reports_disconnect_and_reconnects(admin, instance, datasets):
    first, second, _ = datasets
    name = "line\u2028separator"  # str.splitlines would split an event at U+2028.
    admin.acquire_lock(first, on_behalf_of=name)
    with Client(instance.url, ADMIN_TOKEN) as client:
        events = iter(client.watch_locks(datasets))
        event = next(events)
        assert (event.kind, event.locks[first].locked_by) == ("snapshot", name)
        admin.release_lock(first, on_behalf_of=name)
        event = next(events)
        assert (event.kind, event.locks[first].locked) == ("change", False)

        instance.kill()
        assert next(events).kind == "disconnected"
        admin.acquire_lock(second)
        instance.start()
        event = next(events)
        assert (event.kind, list(event.locks)) == ("snapshot", [second])


def test_ending_a_watch_loop_closes_its_stream(instance):
    with Client(instance.url, ADMIN_TOKEN) as client:
        for _ in client.watch_locks([1]):
            assert "\nholdfast_watchers 1\n" in client.get_metrics()
            break
        wait_until(lambda: "\nholdfast_watchers 0\n" in client.get_metrics())
