"""Fails when openapi.yaml has a route, an input, a field or a reason that the library lacks."""

import re
from datetime import timedelta
from typing import get_args

import msgspec.inspect as types
import pytest
import yaml
from service import ADMIN_TOKEN, REPOSITORY_ROOT

from holdfast import Client, errors, exclusive, models

SPEC = yaml.load((REPOSITORY_ROOT / "openapi.yaml").read_text(), yaml.CSafeLoader)
SCHEMAS = SPEC["components"]["schemas"]
MODELS = [
    member
    for member in vars(models).values()
    if isinstance(member, type) and issubclass(member, models.Model) and member is not models.Model
]
# The client sends leases in seconds, and sends `after` only when it follows a Link header.
UNUSED_INPUTS = {"ttlMinutes", "after"}
# The schema has these fields only so that a FeatureLock from an acquire is a valid LockRef.
OMITTED_FIELDS = {"LockRef": {"expiresAt", "renewed"}}
# Schemas that the library decodes as a dict, and so has no model for.
DICT_SCHEMAS = {"FeatureOperations", "CountsByType", "VerdictsByOperation"}


def resolve_schema(schema):
    if "$ref" in schema:
        return resolve_schema(SCHEMAS[schema["$ref"].rpartition("/")[2]])
    if "allOf" not in schema:
        return schema
    parts = [resolve_schema(part) for part in schema["allOf"]]
    return {
        "type": "object",
        "properties": {name: field for part in parts for name, field in part["properties"].items()},
        "required": [name for part in parts for name in part.get("required", [])],
    }


def describe_schema(schema):
    """Returns the JSON types that `schema` allows, in the same form as `describe_type`."""
    name = schema.get("$ref", "").rpartition("/")[2]
    schema = resolve_schema(schema)
    if "oneOf" in schema:
        return set().union(*map(describe_schema, schema["oneOf"]))
    if "enum" in schema:
        return {f'"{value}"' for value in schema["enum"]}
    if "items" in schema:
        return {("list", frozenset(describe_schema(schema["items"])))}
    if name in DICT_SCHEMAS:
        values = set().union(*map(describe_schema, schema["properties"].values()))
        return {("dict", frozenset(f'"{key}"' for key in schema["properties"]), frozenset(values))}
    if "properties" in schema:
        return {name}
    if schema.get("format") == "date-time":
        return {"datetime"}
    return {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])


def describe_type(type_info):
    match type_info:
        case types.UnionType():
            return set().union(*map(describe_type, type_info.types))
        case types.LiteralType():
            return {f'"{value}"' for value in type_info.values}
        case types.ListType():
            return {("list", frozenset(describe_type(type_info.item_type)))}
        case types.DictType():
            return {
                (
                    "dict",
                    frozenset(describe_type(type_info.key_type)),
                    frozenset(describe_type(type_info.value_type)),
                )
            }
        case types.StructType():
            return {type_info.cls.__name__}
    scalar_names = {
        types.StrType: "string",
        types.IntType: "integer",
        types.BoolType: "boolean",
        types.NoneType: "null",
        types.DateTimeType: "datetime",
    }
    return {scalar_names[type(type_info)]}


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_model_matches_its_schema(model):
    schema = resolve_schema(SCHEMAS[model.__name__])
    expected = {
        name: (True, describe_schema(field))
        if name in schema["required"]
        else (False, describe_schema(field) | {"null"})
        for name, field in schema["properties"].items()
        if name not in OMITTED_FIELDS.get(model.__name__, ())
    }
    fields = types.type_info(model).fields
    actual = {field.encode_name: (field.required, describe_type(field.type)) for field in fields}
    assert actual == expected


@pytest.mark.parametrize("name", ["HolderKind", "HoldKind", "ScopedRole"])
def test_enum_outside_models_matches_its_schema(name):
    assert list(get_args(getattr(models, name))) == SCHEMAS[name]["enum"]


def test_every_reason_has_an_error_type():
    reasons = {getattr(member, "reason", None) for member in vars(errors).values()} - {None}
    assert reasons == set(SCHEMAS["Reason"]["enum"])


def call_every_route(client, dataset, feature):
    """Calls every route with every option, and checks the results."""
    client.check_live()
    client.check_ready()
    assert "holdfast_" in client.get_metrics()
    assert client.get_me() == models.Me("admin", "admin", ["admin"])
    now = client.get_time()

    run_options = {"on_behalf_of": "alice", "run_id": "run/1"}
    person_options = {"on_behalf_of": "alice", "kind": "person"}
    acquire_options = {
        "ttl": 60,
        "steal": True,
        "if_held_by": "bob",
        "seen_at": now,
        "agent_name": "annotator",
    }
    assert client.acquire_lock(dataset, **run_options, **acquire_options).run_id == "run/1"
    assert client.refresh_lock(dataset, **run_options, ttl=90, idle_seconds=5) == client.get_lock(
        dataset
    )
    assert client.is_lock_held(dataset, "alice", run_id="run/1")
    assert not client.is_lock_held(dataset, "alice", kind="person")
    with pytest.raises(errors.NotHeld):
        client.refresh_lock(dataset, **person_options)
    assert not client.release_lock(dataset, **person_options)
    assert client.release_lock(dataset, **run_options)

    ids = [dataset]
    assert client.acquire_locks(ids, **run_options, **acquire_options)[dataset].granted
    assert client.refresh_locks(ids, **run_options, ttl=90, idle_seconds=5)[dataset].refreshed
    assert not client.refresh_locks(ids, **person_options)[dataset].refreshed
    assert client.refresh_run("run/1", ttl=90, idle_seconds=5) == ids
    (run,) = (run for run in client.list_runs() if run.run_id == "run/1")
    assert (run.agent_name, run.token_name, run.dataset_count) == ("annotator", "admin", 1)
    (lock,) = client.list_active_locks(
        locked_by="alice", run_id="run/1", agent_name="annotator", kind="job"
    )
    assert client.get_locks(ids) == client.query_locks(ids) == {dataset: lock}
    assert next(iter(client.watch_locks(ids, renewals=False))).locks == {dataset: lock}
    assert next(iter(client.watch_locks(ids, kind="person"))).locks == {}
    assert (lock.person_hold, lock.run_hold.expires_at) == (None, run.expires_at)
    assert client.release_locks(ids, **person_options) == {dataset: False}
    force_options = {"locked_by": "bob", "seen_at": now, "on_behalf_of": "carol"}
    assert not client.force_release_lock(dataset, **force_options).released
    assert not client.force_release_locks(ids, **force_options)[dataset].released
    assert client.release_run("run/1") == ids
    assert client.release_locks(ids, **run_options) == {dataset: False}

    client.grant_read_rights("a/b", feature)
    assert client.get_read_rights("a/b").feature_ids == [feature]
    assert models.FeatureReader("a/b", False, 1) in client.list_feature_readers()
    locks = client.acquire_feature_locks("worker", exclusive(feature), ttl=60, wait=1)
    assert len(client.refresh_feature_locks("worker", locks, ttl=90)) == 4
    reader_options = {"on_behalf_of": "a/b"}
    status = client.get_feature_status(feature, **reader_options)
    assert client.query_feature_status(feature, **reader_options) == {feature: status}
    (listed_feature,) = (
        status for status in client.list_locked_features() if status.feature_id == feature
    )
    processes = client.list_feature_processes()
    assert ("worker", 1) in [(process.process, process.features) for process in processes]
    verdicts = client.get_feature_operations(feature, process="worker", **reader_options)
    assert verdicts["deleteFeature"] == models.Verdict(True, [], None)
    verdicts = client.check_operation(feature, "deleteFeature", process="other", **reader_options)
    assert not verdicts[feature].allowed
    assert verdicts[feature].blocked_until == status.expires_at
    assert client.force_release_feature(feature, seen_at=now - timedelta(seconds=1)) == 0
    assert client.release_feature_locks("worker", locks[:1]) == 1
    assert client.force_release_process("admin", "worker", seen_at=listed_feature.seen_at) == 3
    client.revoke_read_rights("a/b", feature)
    client.grant_read_rights("a/b", all_features=True)
    client.revoke_read_rights("a/b", all_features=True)

    token = client.create_token(
        "worker", "application", expires_at=now + timedelta(hours=1), feature_prefix="a/"
    )
    assert {listed.id: listed.feature_prefix for listed in client.list_tokens()}[token.id] == "a/"
    client.revoke_token(token.id)
    assert client.issue_scoped_token(
        "alice", "viewer", datasets=ids, features=feature, ttl=60
    ).token
    assert client.issue_scoped_token("alice", "curator", all_datasets=True).expires_at > now


def test_every_route_and_input_is_covered(proxy, dataset, feature):
    with Client(proxy.url, ADMIN_TOKEN) as client:
        call_every_route(client, dataset, feature)

    for path, methods in SPEC["paths"].items():
        for method, operation in methods.items():
            name = operation["operationId"]
            requests = proxy.find_requests(f"^{method.upper()} " + re.sub("{.*?}", "[^/]+", path))
            assert hasattr(Client, name) and requests, f"{name} is not covered"

            inputs = {
                parameter["name"]
                for parameter in operation.get("parameters", [])
                if parameter["in"] == "query"
            }
            for content in operation.get("requestBody", {}).get("content", {}).values():
                inputs |= set(resolve_schema(content["schema"])["properties"])
            sent_inputs = {
                key for request in requests for key in [*request.query, *(request.body or {})]
            }
            assert sent_inputs == inputs - UNUSED_INPUTS, name
