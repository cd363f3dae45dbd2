"""Converts HTTP responses to values and errors."""

from typing import TypeVar

import httpx
import msgspec

from . import errors
from .models import Conflict, Lock, LostLock

T = TypeVar("T")

_ERROR_TYPES_BY_REASON = {
    member.reason: member
    for member in vars(errors).values()
    if isinstance(member, type) and issubclass(member, errors.HoldfastError) and member.reason
}
# What a proxy returns when it times out, limits the request rate or cannot reach the service.
_TRANSIENT_PROXY_STATUSES = {408, 429, 502, 503, 504}


class _ErrorDetail(msgspec.Struct):
    reason: str
    location: str | None = None


class _ErrorBody(msgspec.Struct):
    message: str
    errors: list[_ErrorDetail]


def decode_body(body: bytes | str, value_type: type[T], field: str | None = None) -> T:
    """Decodes the JSON `body`, or only its top-level `field`, as a `value_type`."""
    try:
        if field is None:
            return msgspec.json.decode(body, type=value_type)
        fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        return msgspec.json.decode(fields[field], type=value_type)
    except (msgspec.DecodeError, UnicodeDecodeError, KeyError) as error:
        message = f"the response body does not match holdfast's API: {error}"
        raise errors.UnexpectedReply(message) from error


def convert_error_response(response: httpx.Response) -> errors.HoldfastError:
    """Returns the error for an unsuccessful response, from the service or from a proxy."""
    try:
        error = _decode_service_error(response)
    except errors.UnexpectedReply:
        is_transient = response.status_code in _TRANSIENT_PROXY_STATUSES
        error_type = errors.Unreachable if is_transient else errors.UnexpectedReply
        error = error_type(
            f"{response.url.host} responded with {response.status_code} {response.reason_phrase}"
        )
    error.status = response.status_code
    error.request_id = response.headers.get("X-Request-Id")
    retry_after = response.headers.get("Retry-After", "")
    if isinstance(error, errors.Unavailable) and retry_after.isdecimal():
        error.retry_after = float(retry_after)
    return error


def _decode_service_error(response: httpx.Response) -> errors.HoldfastError:
    error_body = decode_body(response.content, _ErrorBody, "error")
    detail = error_body.errors[0] if error_body.errors else _ErrorDetail("")
    # A newer service may send a reason that this release has no type for.
    is_transient = response.is_server_error or response.status_code in _TRANSIENT_PROXY_STATUSES
    fallback_type = errors.Unavailable if is_transient else errors.Refused
    error = _ERROR_TYPES_BY_REASON.get(detail.reason, fallback_type)(error_body.message)
    match error:
        case errors.HeldByAnother() | errors.NotHeld():
            error.lock = decode_body(response.content, Lock)
        case errors.FeatureLocked():
            error.conflicts = decode_body(response.content, list[Conflict], "conflicts")
        case errors.LockLost():
            error.lost = decode_body(response.content, list[LostLock], "lost")
        case errors.Refused():
            error.location = detail.location
    return error


def convert_transport_error(cause: Exception) -> errors.Unreachable:
    """Returns the error for a request that got no response."""
    error = errors.Unreachable(f"no response from holdfast: {str(cause) or type(cause).__name__}")
    error.sent = not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
    return error
