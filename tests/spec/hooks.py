"""Schemathesis hooks that adjust generated requests, and checks that it has no built-in for."""

import json
from typing import Any

import jsonschema
import schemathesis
from schemathesis import Case, CheckContext, HookContext, Response

# Headers that belong to HTTP itself, which the spec does not list.
TRANSPORT_HEADERS = {
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "date",
    "transfer-encoding",
    "vary",
}


@schemathesis.hook
def before_call(context: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    for fields in (case.query, case.body):
        if isinstance(fields, dict):
            limit_wait_seconds(fields)
            remove_conflicting_field(fields, "ttlMinutes", "ttlSeconds")
            remove_conflicting_field(fields, "runId", "kind")
            remove_conflicting_field(fields, "featureIds", "allFeatures")


def limit_wait_seconds(fields: dict[str, Any]) -> None:
    """Reduces a valid waitSeconds, which may be 300, to 1. An invalid value stays invalid."""
    wait_seconds = str(fields.get("waitSeconds")).removeprefix("+").removesuffix(".0")
    if wait_seconds.isdecimal() and 1 < int(wait_seconds) <= 300:
        fields["waitSeconds"] = 1


def remove_conflicting_field(fields: dict[str, Any], *exclusive_names: str) -> None:
    """Removes one of two mutually exclusive fields. Otherwise most requests would get a 400."""
    if all(name in fields for name in exclusive_names):
        # The choice depends only on the request, so that a failure is reproducible.
        del fields[exclusive_names[len(str(fields)) % 2]]


@schemathesis.check
def check_headers_are_documented(
    context: CheckContext, response: Response, case: Case[Any]
) -> None:
    response_spec = case.operation.responses.find_by_status_code(response.status_code)
    is_documented_method = case.method.lower() == case.operation.method.lower()
    if response_spec is not None and is_documented_method:
        documented_headers = {
            name.lower() for name in response_spec.definition.get("headers", {})
        }
        other_headers = {name.lower() for name in response.headers} - documented_headers
        assert other_headers <= TRANSPORT_HEADERS, (
            f"headers missing from the spec: {other_headers - TRANSPORT_HEADERS}"
        )


@schemathesis.check
def check_watch_starts_with_snapshot(
    context: CheckContext, response: Response, case: Case[Any]
) -> None:
    """OpenAPI 3.1 cannot give the events of a stream a schema, so this checks the first."""
    if response.headers.get("content-type") == ["text/event-stream"]:
        event_line, data_line = response.content.decode("utf-8").split("\n")[:2]
        assert event_line == "event: snapshot", event_line
        schema = {
            "$ref": "#/components/schemas/LocksById",
            "components": case.operation.schema.raw_schema["components"],
        }
        is_valid = jsonschema.Draft202012Validator(schema).is_valid
        assert is_valid(json.loads(data_line.removeprefix("data: "))), data_line
