"""Type assertions for mypy, never executed: each method has the right type on both clients."""

from typing import assert_type

from holdfast import (
    AsyncClient,
    Awaiting,
    Blocking,
    Client,
    Event,
    Job,
    Lock,
    shared,
    translate_database_errors,
)


def check_sync_types(client: Client) -> None:
    assert_type(client.get_lock(1), Lock)
    client.get_lock("1")  # type: ignore[arg-type]
    with client.job(shared("well")) as job:
        assert_type(job, Job[Blocking])
        assert_type(job.release("well"), None)
    with client.batch() as batch:
        assert_type(batch.add(1, 2), list[int])
    for event in client.watch_locks():
        assert_type(event, Event)


async def check_async_types(client: AsyncClient) -> None:
    assert_type(await client.get_lock(1), Lock)
    async with client.job(shared("well")) as job:
        assert_type(job, Job[Awaiting])
        job.release("well")  # type: ignore[unused-coroutine]
    async with client.batch() as batch:
        assert_type(await batch.add(1, 2), list[int])
        async for dataset in batch:
            assert_type(dataset, int)


@translate_database_errors()
def write_rows(row_count: int) -> str:
    return str(row_count)


def check_decorator_keeps_signature() -> None:
    assert_type(write_rows(1), str)
    write_rows("1")  # type: ignore[arg-type]
