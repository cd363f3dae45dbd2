"""Scopes during restarts and outages, and with lost or delayed responses."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import delay_response, drop_response, ignore_request, respond_with_html
from service import ADMIN_TOKEN, wait_until

import holdfast
from holdfast import Client, LeaseLost, exclusive

ACQUIRE_ROUTE = "POST .*locks?"


class LockTarget:
    """A dataset or feature that no other test uses, and the kind of scope that locks it."""

    def __init__(self, kind, admin, id):
        self.kind, self.admin, self.id = kind, admin, id

    def create_scope(self, client, **options):
        requested = {"job": exclusive(self.id), "batch": [self.id], "editing": self.id}[self.kind]
        return getattr(client, self.kind)(requested, **options)

    def is_locked(self):
        get_status = self.admin.get_feature_status if self.kind == "job" else self.admin.get_lock
        return get_status(self.id).locked


@pytest.fixture(params=["job", "batch", "editing"])
def target(request, admin, dataset):
    return LockTarget(request.param, admin, dataset)


@pytest.fixture
def client(proxy):
    with Client(proxy.url, ADMIN_TOKEN) as client:
        yield client


def test_scopes_keep_their_locks_through_a_restart(admin, instance, datasets, feature):
    with (
        Client(instance.url, ADMIN_TOKEN) as client,
        client.job(exclusive(feature), ttl=9) as job,
        client.batch(datasets[1:], ttl=9) as batch,
        client.editing(datasets[0], ttl=9) as session,
    ):
        first_expiry = session.lock.expires_at
        instance.kill()
        # The first refresh is due after 1.5 s, so it fails during these 2 s.
        wait_until(lambda: (first_expiry - admin.get_time()).total_seconds() < 7)
        instance.start()
        wait_until(lambda: admin.get_time() > first_expiry)
        assert (job.held, session.held, list(batch)) == (True, True, datasets[1:])
    assert admin.query_locks(datasets) == {}
    assert not admin.get_feature_status(feature).locked


def test_waiter_acquires_after_a_restart(admin, instance, feature):
    def wait_for_lock():
        with Client(instance.url, ADMIN_TOKEN) as client, client.job(exclusive(feature), wait=60):
            return admin.get_feature_status(feature).locked

    with ThreadPoolExecutor() as executor:
        with admin.job(exclusive(feature)):
            waiter = executor.submit(wait_for_lock)
            wait_until(lambda: admin.get_feature_status(feature).waiting)
            instance.stop()
            instance.start()
        assert waiter.result()


def test_long_outage_is_reported_before_the_lock_expires(target, instance):
    locked_at_loss = []
    with Client(instance.url, ADMIN_TOKEN) as client:
        scope = target.create_scope(
            client, ttl=3, on_lost=lambda _: locked_at_loss.append(target.is_locked())
        )
        with pytest.raises(LeaseLost) as error, scope:
            instance.kill()
            wait_until(lambda: locked_at_loss)
            assert not scope.held
            wait_until(lambda: not target.is_locked())
            instance.start()
    assert (locked_at_loss, error.value.why) == ([True], "unconfirmed")


def test_batch_iteration_raises_when_the_lease_is_lost(client, proxy, datasets):
    proxy.inject_permanent_fault("/refresh", respond_with_html(502))
    processed = []
    with pytest.raises(LeaseLost), client.batch(datasets, ttl=2) as batch:
        for dataset in batch:
            processed.append(dataset)
            wait_until(lambda: not batch.holds(datasets[1]))
        processed.append("the loop ended")
    assert processed == datasets[:1]


def test_lease_is_measured_from_the_request_not_the_response(client, proxy, target):
    proxy.inject_fault(ACQUIRE_ROUTE, delay_response(until=lambda: not target.is_locked()))
    with pytest.raises(LeaseLost), target.create_scope(client, ttl=1) as scope:
        # Only a batch can be entered after losing a lock. The other scopes raise on entry.
        assert target.kind == "batch"
        scope.check(target.id)


def test_delayed_refresh_response_does_not_delay_the_deadline(client, proxy, admin, feature):
    # With ttl=8 the request timeout is 2 s, so the client accepts a response that is 1.6 s late.
    job = client.job(exclusive(feature), ttl=8, grace=0)
    with pytest.raises(LeaseLost), job:
        response_allowed = threading.Event()
        proxy.inject_fault("/refresh", delay_response(until=response_allowed.is_set))
        proxy.inject_permanent_fault("/refresh", respond_with_html(502))
        wait_until(lambda: proxy.find_requests("/refresh"))
        threading.Timer(1.6, response_allowed.set).start()
        wait_until(lambda: not admin.get_feature_status(feature).locked)
        held_after_expiry = job.held
    assert not held_after_expiry


@pytest.mark.parametrize(
    "fault", [drop_response, ignore_request, respond_with_html(504), respond_with_html(200)]
)
def test_failed_refresh_is_retried(client, proxy, feature, fault):
    proxy.inject_fault("/refresh", fault)
    with client.job(exclusive(feature), ttl=6) as job:
        wait_until(lambda: len(proxy.find_requests("/refresh")) > 1 or not job.held)
        assert job.held


def test_failed_acquire_and_release_are_retried(client, proxy, target):
    proxy.inject_fault(ACQUIRE_ROUTE, drop_response)
    proxy.inject_fault("(/release|DELETE .*)", respond_with_html(502))
    with target.create_scope(client) as scope:
        assert scope.held
        assert target.is_locked()
    assert not target.is_locked()


def test_acquire_without_response_is_released(proxy, target):
    lock_states = []

    def grant_and_drop_response(handler):
        drop_response(handler)
        lock_states.append(target.is_locked())

    proxy.inject_fault(ACQUIRE_ROUTE, grant_and_drop_response)
    client = Client(proxy.url, ADMIN_TOKEN, retry_for=0)
    with client, pytest.raises(holdfast.Unreachable), target.create_scope(client):
        pass
    assert lock_states == [True]
    assert not target.is_locked()


def test_acquire_that_arrives_after_the_release_is_released(proxy, admin, feature):
    steps = []

    def forward_at_step(name, step_index):
        def apply_fault(handler):
            wait_until(lambda: len(steps) == step_index)
            response = handler.fetch_upstream_response()
            steps.append((name, admin.get_feature_status(feature).locked))
            handler.wfile.write(response)

        return apply_fault

    proxy.inject_fault("/release", forward_at_step("release", step_index=0))
    proxy.inject_fault(ACQUIRE_ROUTE, forward_at_step("acquire", step_index=1))
    proxy.inject_fault("/release", forward_at_step("release", step_index=2))
    client = Client(proxy.url, ADMIN_TOKEN, timeout=1, retry_for=0)
    with client, pytest.raises(holdfast.Unreachable), client.job(exclusive(feature)):
        pass
    assert steps == [("release", False), ("acquire", True), ("release", False)]


def test_steal_without_response_is_not_retried(client, proxy, admin, dataset):
    admin.acquire_lock(dataset, on_behalf_of="bob")
    proxy.inject_fault(ACQUIRE_ROUTE, drop_response)
    with pytest.raises(holdfast.Unreachable), client.editing(dataset, steal=True, wait=60):
        pass
    assert len(proxy.find_requests(ACQUIRE_ROUTE)) == 1
    assert not admin.get_lock(dataset).locked


def test_granted_steal_is_not_retried_after_its_lease_expires(client, proxy, admin, dataset):
    def grant_and_steal_for_bob(handler):
        response = handler.fetch_upstream_response()
        first_expiry = admin.get_lock(dataset).expires_at
        admin.acquire_lock(dataset, on_behalf_of="bob", steal=True)
        wait_until(lambda: admin.get_time() > first_expiry)
        handler.wfile.write(response)

    proxy.inject_fault(ACQUIRE_ROUTE, grant_and_steal_for_bob)
    with pytest.raises(LeaseLost), client.editing(dataset, steal=True, wait=60, ttl=1):
        pass
    assert admin.get_lock(dataset).locked_by == "bob"


def test_failed_release_logs_a_warning(client, proxy, feature, caplog):
    proxy.inject_permanent_fault("/release", respond_with_html(502))
    with client.job(exclusive(feature), ttl=2):
        pass
    assert "could not release" in caplog.text
