"""Times a 5,000-dataset batch through the library, and the same requests through plain httpx.

Set HOLDFAST_URL, and HOLDFAST_TOKEN to an agent or admin token. Use a dedicated service: this
script acquires and releases locks on datasets from 9,000,000,000 up.
"""

import os
import statistics
import time
import uuid
from collections.abc import Callable

import httpx

import holdfast

DATASETS = list(range(9_000_000_000, 9_000_005_000))
ROUND_COUNT = 30
LOCKS_PATH = "/v1/datasets/curation/locks"


def lock_with_httpx(http: httpx.Client) -> None:
    query, body = {"runId": uuid.uuid4().hex}, {"datasetIds": DATASETS}
    response = http.post(
        LOCKS_PATH, params={**query, "ttlSeconds": 60}, json=body
    ).raise_for_status()
    assert sum(outcome["granted"] for outcome in response.json()["data"].values()) == len(DATASETS)
    http.post(f"{LOCKS_PATH}/release", params=query, json=body).raise_for_status().json()


def lock_with_route_methods(client: holdfast.Client) -> None:
    run_id = uuid.uuid4().hex
    outcomes = client.acquire_locks(DATASETS, run_id=run_id, ttl=60)
    assert sum(outcome.granted for outcome in outcomes.values()) == len(DATASETS)
    client.release_locks(DATASETS, run_id=run_id)


def lock_with_scope(client: holdfast.Client) -> None:
    with client.batch(DATASETS) as batch:
        assert sum(1 for _ in batch) == len(DATASETS)


def main() -> None:
    url, token = os.environ["HOLDFAST_URL"], os.environ["HOLDFAST_TOKEN"]
    with (
        httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}) as http,
        holdfast.Client(url, token) as client,
    ):
        variants: dict[str, Callable[[], None]] = {
            "httpx alone": lambda: lock_with_httpx(http),
            "acquire_locks, release_locks": lambda: lock_with_route_methods(client),
            "with client.batch": lambda: lock_with_scope(client),
        }
        durations_ms: dict[str, list[float]] = {name: [] for name in variants}
        for _ in range(ROUND_COUNT):  # Interleaved, so that background load affects all equally.
            for name, run_variant in variants.items():
                started_at = time.perf_counter()
                run_variant()
                durations_ms[name].append((time.perf_counter() - started_at) * 1000)

    print(f"Acquiring and releasing {len(DATASETS):,} datasets, {ROUND_COUNT} times")
    for name, samples in durations_ms.items():
        median = statistics.median(samples)
        print(f"{name:30} median {median:6.1f} ms, best {min(samples):6.1f} ms")


if __name__ == "__main__":
    main()
