"""Runs the real service: the binary in HOLDFAST_BIN, or else the debug build."""

import os
import re
import subprocess
import time
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[3]
BINARY_PATH = os.environ.get("HOLDFAST_BIN", REPOSITORY_ROOT / "target/debug/holdfast")
ADMIN_TOKEN = os.urandom(24).hex()
WAIT_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.02
CREATE_PROTECTED_TABLE = """
    CREATE TABLE observations (
        feature_id text, day date, value numeric NOT NULL, PRIMARY KEY (feature_id, day)
    );
    SELECT holdfast.protect('observations', 'feature_id', on_insert => 'createObservation',
        on_update => 'modifyObservation', on_delete => 'deleteObservation');
"""


class Service:
    """One instance. Without a `database_url`, it runs its own PostgreSQL in `directory`."""

    def __init__(self, directory, database_url=None):
        self.directory = Path(directory)
        self.address = "127.0.0.1:0"
        self.env = {"PATH": os.environ["PATH"], "HOLDFAST_ADMIN_TOKEN": ADMIN_TOKEN}
        if database_url:
            self.env["DATABASE_URL"] = database_url
        else:
            self.env["HOLDFAST_DATA_DIR"] = str(self.directory / "data")
        self.database_url = database_url or (
            f"postgresql:///postgres?user=holdfast&host={self.directory}/data/postgres"
        )

    @property
    def url(self):
        return f"http://{self.address}"

    def build_client_env(self, token):
        """Returns the environment for a subprocess that uses this instance and its database."""
        return os.environ | {
            "HOLDFAST_URL": self.url,
            "HOLDFAST_TOKEN": token,
            "DATABASE_URL": self.database_url,
        }

    def start(self):
        """Starts the instance and waits until it listens. A restart reuses the same port."""
        stdout_path, stderr_path = self.directory / "stdout", self.directory / "stderr"
        with stdout_path.open("w") as stdout, stderr_path.open("w") as stderr:
            command = [BINARY_PATH, "serve", "--listen", self.address]
            self.process = subprocess.Popen(command, env=self.env, stdout=stdout, stderr=stderr)
        while not (url_match := re.search(r"http://([\d.:]+)\s", stdout_path.read_text())):
            assert self.process.poll() is None, stderr_path.read_text()
            time.sleep(POLL_INTERVAL_SECONDS)
        self.address = url_match[1]

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()


def wait_until(condition):
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition was still false after {WAIT_TIMEOUT_SECONDS} s")
        time.sleep(POLL_INTERVAL_SECONDS)
