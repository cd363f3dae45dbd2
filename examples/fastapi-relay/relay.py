"""Relays a curation UI's lock requests to holdfast, under one `agent` token."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import holdfast
import msgspec
from fastapi import FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse

logger = logging.getLogger(__name__)

# A person waits for each response, so a request to holdfast fails within 2 s, including retries.
client = holdfast.AsyncClient(timeout=1.5, retry_for=0.5)

# Sent with every refresh, which would otherwise reuse the lease that another client last gave.
LEASE_SECONDS = 30 * 60


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with client:
        yield


app = FastAPI(lifespan=lifespan)

# Replace this header with your own authentication, and check who may access each dataset.
Curator = Annotated[str, Header(alias="X-Curator", min_length=1)]


@app.post("/datasets/{dataset}/lock")
async def open_dataset(dataset: int, curator: Curator, take_from: str | None = None) -> object:
    """With `take_from`, steals the lock, but only if that user is still its holder."""
    lock = await client.acquire_lock(
        dataset,
        on_behalf_of=curator,
        ttl=LEASE_SECONDS,
        steal=take_from is not None,
        if_held_by=take_from,
    )
    return msgspec.to_builtins(lock)


@app.put("/datasets/{dataset}/draft")
async def save_draft(dataset: int, curator: Curator) -> dict[str, bool | None]:
    # Save the draft here. A failure to refresh the lock must not fail the save.
    try:
        await client.refresh_lock(dataset, on_behalf_of=curator, ttl=LEASE_SECONDS, kind="person")
    except holdfast.NotHeld:
        return {"held": False}
    except holdfast.HoldfastError:
        return {"held": None}
    return {"held": True}


@app.post("/datasets/{dataset}/commit", status_code=204)
async def commit_draft(dataset: int, curator: Curator) -> None:
    """Refuses while another holder, or one of the curator's own batch runs, holds the dataset."""
    try:
        status = await client.get_hold_status(dataset, curator, kind="person")
    except (holdfast.Unavailable, holdfast.Internal) as error:
        logger.warning("committing dataset %d without checking its lock: %s", dataset, error)
    else:
        if not status.may_commit:
            raise HTTPException(409, msgspec.to_builtins(await client.get_lock(dataset)))
    # Commit here, with your own version check: the lock is advisory.


@app.delete("/datasets/{dataset}/lock", status_code=204)
async def close_dataset(dataset: int, curator: Curator) -> None:
    await client.release_lock(dataset, on_behalf_of=curator, kind="person")


@app.exception_handler(holdfast.HoldfastError)
async def convert_error(_: Request, error: holdfast.HoldfastError) -> JSONResponse:
    if isinstance(error, holdfast.HeldByAnother):
        return JSONResponse({"detail": msgspec.to_builtins(error.lock)}, 409)
    # holdfast's 401 is about the relay's token, not the curator's session, so it becomes a 502.
    status = 400 if isinstance(error, holdfast.InvalidArgument) else 502
    return JSONResponse({"detail": str(error)}, status)
