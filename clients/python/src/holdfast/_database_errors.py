"""Converts the SQLSTATEs of holdfast's SQL functions from a database driver's exceptions.

No driver is imported. Each is recognized by the attributes of its exceptions.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from .errors import BlockedFeature, StaleFencingToken, WriteBlocked
from .models import LostLock, Model, Operation

Function = TypeVar("Function", bound=Callable[..., Any])

# These packages raise their own exception, with the driver's as its __cause__.
_WRAPPER_PACKAGES = {"django", "sqlalchemy"}


class _Diagnostics(NamedTuple):
    sqlstate: str
    message: str
    detail: str


class _WriteBlockedDetail(Model, frozen=True):
    operation: Operation
    blocked_count: int
    blocked: list[BlockedFeature]


class _StaleTokenDetail(Model, frozen=True):
    feature_id: str
    fencing_token: int


def convert_database_error(error: BaseException) -> WriteBlocked | StaleFencingToken | None:
    """Returns the typed error for SQLSTATE HF001 or HF002, and None for any other `error`.

    `error` may come from psycopg 3, psycopg2, asyncpg, Django or SQLAlchemy, and becomes the
    result's `__cause__`. An error that is already converted is returned unchanged.
    """
    if isinstance(error, WriteBlocked | StaleFencingToken):
        return error
    converted: WriteBlocked | StaleFencingToken
    try:
        match _find_diagnostics(error):
            case _Diagnostics("HF001", message, detail):
                converted = _decode_write_blocked(message, detail)
            case _Diagnostics("HF002", message, detail):
                converted = _decode_stale_token(message, detail)
            case _:
                return None
    except msgspec.DecodeError:
        return None  # Other SQL code raised the same SQLSTATE, without holdfast's DETAIL.
    converted.__cause__ = error
    return converted


class translate_database_errors:
    """Re-raises a database error as `WriteBlocked` or `StaleFencingToken`, if it is one of them.

    Use it with `with` or `async with`, or as `@translate_database_errors()` on a function or a
    coroutine function. Put it outside the transaction, because COMMIT can raise both errors.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            return
        converted = convert_database_error(error)
        if converted is not None and converted is not error:
            raise converted from error

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(
        self, error_type: object, error: BaseException | None, traceback: object
    ) -> None:
        self.__exit__(error_type, error, traceback)

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                f"cannot decorate the generator function {function!r}, whose body runs after the"
                " call returns; use `with translate_database_errors()` inside it"
            )

        def call_blocking(*args: object, **kwargs: object) -> object:
            with self:
                return function(*args, **kwargs)

        async def call_async(*args: object, **kwargs: object) -> object:
            with self:
                return await function(*args, **kwargs)

        wrapper = call_async if inspect.iscoroutinefunction(function) else call_blocking
        return cast(Function, functools.wraps(function)(wrapper))


def _find_diagnostics(error: BaseException) -> _Diagnostics | None:
    """Returns what PostgreSQL reported, or None if `error` is not a driver's or a wrapper's."""
    # The cause of any other exception is not followed: an application that raises its own error
    # from a driver's has already handled it.
    while error.__cause__ and type(error).__module__.partition(".")[0] in _WRAPPER_PACKAGES:
        error = error.__cause__
    if diag := getattr(error, "diag", None):  # psycopg 3 and psycopg2
        source, names = diag, ("sqlstate", "message_primary", "message_detail")
    else:  # asyncpg
        source, names = error, ("sqlstate", "message", "detail")
    fields: list[Any] = [getattr(source, name, None) for name in names]
    return _Diagnostics(*fields) if all(isinstance(field, str) for field in fields) else None


def _decode_write_blocked(message: str, detail_json: str) -> WriteBlocked:
    detail = msgspec.json.decode(detail_json, type=_WriteBlockedDetail)
    error = WriteBlocked(message)
    error.operation = detail.operation
    error.blocked_count = detail.blocked_count
    error.blocked = detail.blocked
    return error


def _decode_stale_token(message: str, detail_json: str) -> StaleFencingToken:
    detail = msgspec.json.decode(detail_json, type=_StaleTokenDetail)
    error = StaleFencingToken(message, "taken", features=[LostLock(detail.feature_id)])
    error.feature_id = detail.feature_id
    error.fencing_token = detail.fencing_token
    return error
