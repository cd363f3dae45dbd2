"""Methods that block on a `Client` and are awaited on an `AsyncClient`, with the right types."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from . import _background
from ._background import Coro


class Blocking:
    """The call style of `Client` and its scopes, as in `Job[Blocking]`."""


class Awaiting:
    """The call style of `AsyncClient` and its scopes, as in `Job[Awaiting]`."""


Style = TypeVar("Style", bound=Blocking | Awaiting)
P = ParamSpec("P")
T = TypeVar("T")


class HasCallStyle(Generic[Style]):
    _style: type[Style]

    def _require_style(self, style: type[Blocking | Awaiting]) -> None:
        if self._style is not style:
            raise TypeError(
                "use `with` and `for` on a Client, and `async with` and `async for` on an"
                " AsyncClient"
            )


class sync_or_async(Generic[P, T]):
    """Decorates a method that returns a coroutine, and runs that on the background loop.

    The decorated method blocks or is awaitable, according to its object's call style. The method's
    body runs in the caller's thread, so a lazy argument such as a database cursor is read by the
    thread that owns it.
    """

    def __init__(self, method: Callable[Concatenate[Any, P], Coro[T]]) -> None:
        self._method = method

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: HasCallStyle[Blocking], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: HasCallStyle[Awaiting], owner: type) -> Callable[P, Coro[T]]: ...
    def __get__(self, instance: HasCallStyle[Any] | None, owner: type) -> object:
        if instance is None:
            return self._method  # Lets help() show the method's signature and docstring.
        method = self._method.__get__(instance)

        def call_blocking(*args: P.args, **kwargs: P.kwargs) -> object:
            return _background.run_blocking(method(*args, **kwargs))

        async def call_async(*args: P.args, **kwargs: P.kwargs) -> object:
            return await _background.run_async(method(*args, **kwargs))

        return functools.wraps(method)(call_blocking if instance._style is Blocking else call_async)
