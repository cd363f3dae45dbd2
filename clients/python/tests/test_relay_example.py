"""Runs the programs in examples/fastapi-relay as its README describes."""

import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from service import REPOSITORY_ROOT

RELAY_DIRECTORY = REPOSITORY_ROOT / "examples/fastapi-relay"


@contextmanager
def start_relay(service, token):
    """Yields a function that sends a request to the relay as the given curator."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, "-m", "uvicorn", "relay:app", "--fd", str(fd)]
        with (
            subprocess.Popen(
                command, cwd=RELAY_DIRECTORY, env=service.build_client_env(token), pass_fds=[fd]
            ) as server,
            httpx.Client(base_url=url, timeout=60) as http,
        ):
            try:
                yield lambda curator, method, path: http.request(
                    method, path, headers={"X-Curator": curator}
                )
            finally:
                server.terminate()


def test_relay_serves_two_curators(service, tokens, admin, dataset):
    lock_path, draft_path, commit_path = (
        f"/datasets/{dataset}/{name}" for name in ("lock", "draft", "commit")
    )
    with start_relay(service, tokens["agent"]) as send_request:
        assert send_request("bob", "POST", commit_path).status_code == 204
        assert send_request("alice", "POST", lock_path).json()["lockedBy"] == "alice"
        assert send_request("alice", "PUT", draft_path).json() == {"held": True}
        assert send_request("alice", "POST", commit_path).status_code == 204

        for path in (lock_path, f"{lock_path}?take_from=carol", commit_path):
            response = send_request("bob", "POST", path)
            assert (response.status_code, response.json()["detail"]["lockedBy"]) == (409, "alice")

        assert (
            send_request("bob", "POST", f"{lock_path}?take_from=alice").json()["stolenFrom"]
            == "alice"
        )
        assert send_request("alice", "PUT", draft_path).json() == {"held": False}
        assert send_request("bob", "DELETE", lock_path).status_code == 204
        assert send_request("bob", "POST", "/datasets/-1/lock").status_code == 400
    assert not admin.get_lock(dataset).locked


def test_relay_does_not_forward_a_401(service):
    with start_relay(service, "revoked") as send_request:
        assert send_request("alice", "POST", "/datasets/1/lock").status_code == 502
        assert send_request("alice", "POST", "/datasets/1/commit").status_code == 502
        assert send_request("alice", "PUT", "/datasets/1/draft").json() == {"held": None}


def test_relay_commit_gate_normalizes_names_and_detects_own_run(service, tokens, agent, dataset):
    curator = "alice\xa0".encode("latin-1")  # The service trims the no-break space.
    with start_relay(service, tokens["agent"]) as send_request:
        with agent.batch([dataset], on_behalf_of="alice") as batch:
            lock = send_request(curator, "POST", f"/datasets/{dataset}/lock").json()
            assert lock["lockedBy"] == "alice"
            response = send_request(curator, "POST", f"/datasets/{dataset}/commit")
            assert (response.status_code, response.json()["detail"]["runId"]) == (409, batch.run_id)
        assert send_request(curator, "POST", f"/datasets/{dataset}/commit").status_code == 204


def test_relay_responds_quickly_when_the_service_hangs(instance, tokens, dataset):
    with start_relay(instance, tokens["agent"]) as send_request:
        assert send_request("alice", "POST", f"/datasets/{dataset}/lock").status_code == 200
        instance.process.send_signal(signal.SIGSTOP)
        for method, name, expected_status in [
            ("POST", "lock", 502),
            ("PUT", "draft", 200),
            ("POST", "commit", 204),
            ("DELETE", "lock", 502),
        ]:
            response = send_request("alice", method, f"/datasets/{dataset}/{name}")
            assert response.status_code == expected_status
            assert response.elapsed.total_seconds() < 3


@pytest.fixture
def run_nightly(service, tokens, tmp_path):
    """Returns a function that runs nightly.py, and can SIGKILL it when it reaches a dataset."""

    def run_program(*arguments, kill_at=None):
        crashing_program = f"""if True:
            import os, signal, nightly
            annotate_dataset = nightly.annotate_dataset
            nightly.annotate_dataset = lambda id: (
                os.kill(os.getpid(), signal.SIGKILL) if id == {kill_at} else annotate_dataset(id)
            )
            nightly.main()
        """
        program = ["-c", crashing_program] if kill_at else [RELAY_DIRECTORY / "nightly.py"]
        env = service.build_client_env(tokens["agent"]) | {"PYTHONPATH": str(RELAY_DIRECTORY)}
        command = [sys.executable, *program, *map(str, arguments)]
        return subprocess.run(
            command, check=False, env=env, cwd=tmp_path, text=True, capture_output=True
        )

    return run_program


def test_nightly_batch_resumes_after_sigkill(run_nightly, admin, datasets):
    completed, interrupted, joined = datasets
    options = ["--on-behalf-of", "alice", "--run-id"]
    result = run_nightly(*options, "night-1", *datasets, kill_at=interrupted)
    assert (result.returncode, result.stdout) == (-signal.SIGKILL, f"annotated {completed}\n")
    assert list(admin.query_locks(datasets)) == [interrupted, joined]

    result = run_nightly(*options, "night-2", interrupted, joined)
    assert (result.returncode, result.stdout) == (1, "")
    assert "run_id='night-1'" in result.stderr

    admin.acquire_lock(joined, on_behalf_of="alice")
    result = run_nightly(*options, "night-1", *datasets)
    expected_stdout = f"annotated {interrupted}\nskipped {joined}: joined by alice\n"
    assert (result.returncode, result.stdout) == (0, expected_stdout)
    (lock,) = admin.query_locks(datasets).values()
    assert (lock.dataset_id, lock.in_person, lock.run_hold) == (joined, True, None)


def test_nightly_batch_skips_held_dataset(run_nightly, admin, datasets):
    first, held, last = datasets
    admin.acquire_lock(held, on_behalf_of="alice")
    result = run_nightly(*datasets)
    expected_stdout = f"annotated {first}\nannotated {last}\nskipped {held}: held by alice\n"
    assert (result.returncode, result.stdout) == (0, expected_stdout)
    assert list(admin.query_locks(datasets)) == [held]
