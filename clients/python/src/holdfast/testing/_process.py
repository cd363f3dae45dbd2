"""Runs the `holdfast` binary, on a temporary database or a test database and never on another."""

import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO
from urllib.parse import parse_qs, unquote, urlsplit

_START_TIMEOUT_SECONDS = 120
_STOP_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.02
# Less than the default, because parallel test workers share one PostgreSQL server.
_MAX_CONNECTIONS = 6


class SetupError(RuntimeError):
    """The test service is not running, or could not be started."""


def migrate_database(database_url: str) -> None:
    """Installs or upgrades holdfast's schema in a test database. Call it before your migrations."""
    env = _build_env(database_url)
    result = subprocess.run(
        [find_binary(), "migrate"], env=env, capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise SetupError(
            f"`holdfast migrate` exited with status {result.returncode}:\n{result.stderr}"
        )


@contextmanager
def run_process(database_url: str | None) -> Iterator[tuple[str, str]]:
    """Runs `holdfast serve` until the block ends, and yields its URL and an admin token."""
    env = _build_env(database_url)
    command = [find_binary(), "serve", "--max-connections", str(_MAX_CONNECTIONS)]
    if database_url is None:
        command += ["--ephemeral"]
    else:
        command += ["--listen", "127.0.0.1:0"]
        env["HOLDFAST_ADMIN_TOKEN"] = secrets.token_hex(24)

    with ExitStack() as stack:
        # The files have no names, so they are removed even if Python is killed.
        stdout, stderr = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        # In its own session, so that Ctrl-C does not stop it before the tests' teardown.
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        stack.callback(_stop_process, process)
        if database_url is None:
            address = json.loads(_wait_for_output(process, stdout, stderr, r".+(?=\n)"))
            yield address["url"], address["token"]
        else:
            stack.enter_context(_stop_if_orphaned(process))
            url = _wait_for_output(process, stdout, stderr, r"http://[\d.:]+(?=\s)")
            yield url, env["HOLDFAST_ADMIN_TOKEN"]


def find_binary() -> str:
    name = os.environ.get("HOLDFAST_BIN")
    if path := shutil.which(name or "holdfast"):
        return path
    reason = f"HOLDFAST_BIN={name} is not an executable file" if name else "it is not on the PATH"
    raise SetupError(
        f"these tests need the holdfast binary, but {reason}."
        " Install holdfast, or set HOLDFAST_BIN to its path."
    )


def _build_env(database_url: str | None) -> dict[str, str]:
    """Returns the environment without the settings of a deployed service."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name == "HOLDFAST_POSTGRES_BIN" or not name.startswith(("HOLDFAST_", "DATABASE_URL"))
    }
    if database_url is not None:
        _require_test_database(database_url)
        env["DATABASE_URL"] = database_url
    return env


def _require_test_database(database_url: str) -> None:
    url = urlsplit(database_url)
    # The messages omit the URL, which may contain a password.
    if url.scheme not in ("postgres", "postgresql"):
        raise SetupError("database_url must start with postgres:// or postgresql://")
    # A `dbname` parameter overrides the path.
    for name in parse_qs(url.query, keep_blank_values=True).get("dbname", [unquote(url.path[1:])]):
        if "test" not in re.split(r"[^a-z]+", name.lower()):
            raise SetupError(
                f"refusing to use the database {name!r}, because tests release every lock in it."
                " A test database's name must have the word 'test', as in test_app or app_test."
            )


def _wait_for_output(
    process: subprocess.Popen[bytes], stdout: IO[bytes], stderr: IO[bytes], pattern: str
) -> str:
    """Returns the first match of `pattern` in the process's standard output."""
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while not (match := re.search(pattern, _read_file(stdout))):
        if process.poll() is not None:
            failure = f"exited with status {process.returncode}"
        elif time.monotonic() > deadline:
            failure = f"did not start within {_START_TIMEOUT_SECONDS} s"
        else:
            time.sleep(_POLL_INTERVAL_SECONDS)
            continue
        raise SetupError(f"`holdfast serve` {failure}:\n{_read_file(stderr)}")
    return match[0]


def _read_file(file: IO[bytes]) -> str:
    # `pread` does not move the file offset, at which the service writes.
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


@contextmanager
def _stop_if_orphaned(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Stops `process` if Python is killed. Its connections would prevent dropping the database."""
    # `read` returns when this process dies, because that closes the pipe.
    command = ["/bin/sh", "-c", f"read line; kill {process.pid}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
