"""The scope on feature locks and write permits: `Job`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import delay_request
from service import wait_until

import holdfast
from holdfast import Client, LeaseLost, exclusive, permit, shared
from holdfast.models import WantedLock


def find_locked_features(admin, features):
    return [id for id, status in admin.query_feature_status(features).items() if status.locked]


def test_job_refreshes_its_lease_and_releases(application, admin, feature):
    with application.job(exclusive(feature), ttl=3) as job:
        first_expiry = admin.get_time().timestamp() + 3
        wait_until(lambda: admin.get_time().timestamp() > first_expiry)
        assert job.held
        assert find_locked_features(admin, feature) == [feature]
    assert not job.held
    assert find_locked_features(admin, feature) == []
    with pytest.raises(LeaseLost) as error:
        job.check()
    assert error.value.why == "closed"
    with pytest.raises(RuntimeError, match="only once"), job:
        pass


def test_job_releases_after_an_exception(application, admin, feature):
    with pytest.raises(ZeroDivisionError), application.job(exclusive(feature)):
        raise ZeroDivisionError
    assert find_locked_features(admin, feature) == []


def test_two_jobs_of_one_client_conflict(application, admin, features):
    with application.job(exclusive(features[0])):
        with pytest.raises(holdfast.FeatureLocked), application.job(shared(features), wait=1):
            pass
        assert find_locked_features(admin, features) == features[:1]


def test_job_may_lock_one_feature_in_both_modes(application, admin, features):
    with application.job(shared(features), exclusive(features[0], "featureData")):
        assert admin.get_feature_status(features[0]).locks["featureData"].exclusive == 1
    assert find_locked_features(admin, features) == []


def test_permits_conflict_with_locks_but_not_with_permits(application, admin, features):
    first, second, source = features
    permits = permit([first, second], "createObservation", "modifyObservation")
    with application.job(permits, shared(source)) as job:
        with application.job(permits):
            pass
        with pytest.raises(holdfast.FeatureLocked) as error, application.job(shared(first)):
            pass
        assert error.value.conflicts[0].cause == "permits"
        job.release(first)
        assert not admin.get_feature_status(first).writing
        assert admin.get_feature_status(second).writing
    assert not admin.get_feature_status(second).writing


def test_force_released_permit_is_a_loss(application, admin, feature):
    with pytest.raises(LeaseLost) as loss, application.job(permit(feature, "createObservation")):
        admin.force_release_feature(feature)
    assert [(lock.feature_id, lock.operation) for lock in loss.value.features] == [
        (feature, "createObservation")
    ]


def test_force_released_lock_with_integer_id_is_a_loss(application, admin):
    with pytest.raises(LeaseLost), application.job([WantedLock(7_007_007, "exclusive")]):
        admin.force_release_feature(7_007_007)


def test_job_with_10000_features_acquires_and_releases(application, admin):
    features = [f"a-well-with-a-long-name/{index}" for index in range(10_000)]
    with application.job(shared(features)):
        assert len(find_locked_features(admin, features)) == 10_000
    assert find_locked_features(admin, features) == []


def test_job_is_held_after_a_wait_longer_than_its_ttl(application, admin, proxy, feature):
    (earlier,) = admin.acquire_feature_locks("earlier", exclusive(feature, "featureData"), ttl=4)
    with application.job(exclusive(feature), wait=1000, ttl=3) as job:
        assert job.held
        assert job.fencing_token > earlier.fencing_token
    (acquire_request,) = proxy.find_requests("/feature-locks")
    assert acquire_request.body["waitSeconds"] == 300


def test_job_keeps_other_locks_after_an_early_release(application, admin, proxy, features):
    *sources, target = features
    with application.job(shared(sources), exclusive(target), ttl=6) as job:
        job.release(sources[0])
        assert sorted(find_locked_features(admin, features)) == sorted(features[1:])
        refresh_count = len(proxy.find_requests("/refresh"))
        wait_until(lambda: len(proxy.find_requests("/refresh")) > refresh_count + 1)
        assert job.held


def test_release_during_a_refresh_is_not_a_loss(application, proxy, features):
    released = threading.Event()
    with application.job(shared(features), ttl=8) as job:
        proxy.inject_fault("/refresh", delay_request(until=released.is_set))
        wait_until(lambda: proxy.find_requests("/refresh"))
        job.release(features[0])
        released.set()
        wait_until(lambda: len(proxy.find_requests("/refresh")) > 2 or not job.held)
        assert job.held


def test_force_release_is_reported_by_held_on_lost_and_check(application, admin, features):
    losses = []
    job = application.job(shared(features, "featureData"), ttl=6, on_lost=losses.append)
    with pytest.raises(LeaseLost) as exit_error, job:
        admin.force_release_feature(features[1])
        wait_until(lambda: losses)
        assert not job.held
        with pytest.raises(LeaseLost):
            job.check()
    assert losses == [exit_error.value]
    assert (losses[0].why, [lock.feature_id for lock in losses[0].features]) == (
        "taken",
        [features[1]],
    )
    assert find_locked_features(admin, features) == []


def test_force_release_since_last_refresh_is_detected_on_exit(application, admin, feature):
    with pytest.raises(LeaseLost), application.job(exclusive(feature)) as job:
        admin.force_release_feature(feature)
        assert job.held


def test_force_release_since_last_refresh_is_detected_on_early_release(
    application, admin, features
):
    with pytest.raises(ZeroDivisionError), application.job(shared(features)) as job:
        admin.force_release_feature(features[0])
        with pytest.raises(LeaseLost):
            job.release(features[0])
        assert not job.held
        raise ZeroDivisionError  # LeaseLost must not replace this exception.


def test_newer_lock_of_the_same_process_does_not_hide_a_loss(application, admin, feature):
    with pytest.raises(LeaseLost), application.job(exclusive(feature)) as job:
        admin.force_release_feature(feature)
        # Simulates a proxy that resends the job's acquire.
        application.acquire_feature_locks(job.process, exclusive(feature))


def test_revoked_token_is_a_loss(service, admin, feature):
    token = admin.create_token("short-lived", "application")
    with (
        Client(service.url, token.token) as client,
        pytest.raises(LeaseLost) as error,
        client.job(exclusive(feature), ttl=12) as job,
    ):
        admin.revoke_token(token.id)
        wait_until(lambda: not job.held)
    assert error.value.why == "denied"


def test_on_lost_may_use_the_client(application, admin, feature):
    names = []
    job = application.job(
        exclusive(feature), ttl=3, on_lost=lambda _: names.append(application.get_me().name)
    )
    with pytest.raises(LeaseLost), job:
        admin.force_release_feature(feature)
        wait_until(lambda: names)
    assert names == ["application"]


def test_jobs_in_threads_are_mutually_exclusive(application, feature):
    fencing_tokens = []

    def run_job(_):
        with application.job(exclusive(feature), wait=60) as job:
            fencing_tokens.append(job.fencing_token)
            application.get_time()
            fencing_tokens.append(job.fencing_token)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(run_job, range(8)))
    assert fencing_tokens == sorted(fencing_tokens)
    assert len(set(fencing_tokens)) == 8


@pytest.mark.parametrize("options", [{"ttl": 0}, {"ttl": 1.5}, {"ttl": 10, "grace": 6}])
def test_invalid_ttl_or_grace_raises_value_error(application, options):
    with pytest.raises(ValueError):
        application.job(shared("well"), **options)
