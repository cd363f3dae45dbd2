"""Scopes in a process that is paused, interrupted, killed or forked."""

import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest
from service import ADMIN_TOKEN, wait_until

from holdfast import BatchRefused, exclusive


@pytest.fixture
def start_program(service, feature):
    @contextmanager
    def start_process(code):
        preamble = f"""
            import os, signal, sys, holdfast
            signal.signal(signal.SIGINT, signal.default_int_handler)
            client = holdfast.Client()
            locks = holdfast.exclusive({feature!r})
        """
        command = [sys.executable, "-u", "-c", textwrap.dedent(preamble) + textwrap.dedent(code)]
        env = service.build_client_env(ADMIN_TOKEN)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, env=env, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    return start_process


def test_paused_process_detects_loss_as_soon_as_it_resumes(start_program, admin, feature):
    code = """
        with client.job(locks, ttl=2) as job:
            sys.setswitchinterval(60)  # No other thread runs between SIGCONT and `job.held`.
            print(job.held)
            os.kill(os.getpid(), signal.SIGSTOP)
            print(job.held)
    """
    with start_program(code) as process:
        assert process.stdout.readline() == "True\n"
        with admin.job(exclusive(feature), wait=60):
            process.send_signal(signal.SIGCONT)
            stdout, stderr = process.communicate()
    assert stdout == "False\n"
    assert "LeaseLost: the lease was not refreshed in time" in stderr


def test_sigint_releases_locks(start_program, admin, feature):
    with start_program("with client.job(locks): print('entered'); sys.stdin.read()") as process:
        assert process.stdout.readline() == "entered\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert not admin.get_feature_status(feature).locked


def test_killed_batch_is_resumed_without_a_steal(start_program, admin, datasets):
    first, stolen, last = datasets
    code = f"with client.batch({datasets}, run_id='killed'): print('entered'); sys.stdin.read()"
    with start_program(code) as process:
        assert process.stdout.readline() == "entered\n"
        process.kill()
        assert process.wait() == -signal.SIGKILL
    admin.acquire_lock(stolen, on_behalf_of="bob", steal=True)

    with pytest.raises(BatchRefused, match="run_id='killed'") as error, admin.batch(datasets):
        pass
    assert list(error.value.refused) == datasets

    with admin.batch(datasets, run_id="killed") as batch:
        assert (list(batch), list(batch.refused)) == ([first, last], [stolen])
        assert admin.get_lock(first).stolen_from is None
    assert [lock.locked_by for lock in admin.query_locks(datasets).values()] == ["bob"]


def test_sigint_cancels_a_waiter(start_program, admin, feature):
    code = """
        try:
            with client.job(locks, wait=300):
                pass
        except KeyboardInterrupt:
            sys.stdin.read()
    """
    with admin.job(exclusive(feature)), start_program(code) as process:
        wait_until(lambda: admin.get_feature_status(feature).waiting)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: not admin.get_feature_status(feature).waiting)
        assert process.poll() is None


def test_forked_child_can_send_requests_and_does_not_release_parents_locks(start_program):
    code = """
        with client, client.job(locks):
            if os.fork() == 0:
                print(client.get_me().name)
                sys.exit()
            os.wait()
            print(client.get_feature_status(locks[0].feature_id).locked)
    """
    with start_program(code) as process:
        stdout, stderr = process.communicate()
    assert (stdout, process.returncode) == ("admin\nTrue\n", 0), stderr
