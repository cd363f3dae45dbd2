"""Fails unless every body in an OpenAPI file has an example that is valid for its schema."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator


def find_bodies(node: Any, location: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(node, dict):
        for key, child in node.items():
            if key == "content":
                yield from ((location, body) for body in child.values())
            else:
                yield from find_bodies(child, f"{location} {key}")


def build_example(schema: dict[str, Any], spec: dict[str, Any]) -> Any:
    """Returns the schema's own example, or composes one from its parts as an API viewer does."""
    if "$ref" in schema:
        return build_example(
            spec["components"]["schemas"][schema["$ref"].split("/")[-1]], spec
        )
    if declared_values := schema.get("examples", schema.get("enum")):
        return declared_values[0]
    if "oneOf" in schema:
        return build_example(
            next(variant for variant in schema["oneOf"] if "$ref" in variant), spec
        )
    if "allOf" in schema:
        return {
            name: value
            for part in schema["allOf"]
            for name, value in build_example(part, spec).items()
        }
    if "properties" in schema:
        return {
            name: build_example(field, spec)
            for name, field in schema["properties"].items()
        }
    if "items" in schema:
        return [build_example(schema["items"], spec)]
    # Any other scalar must declare an example. This list fails validation.
    return {"boolean": True, "integer": 1}.get(
        schema["type"], ["the schema has no example"]
    )


def find_example_errors(body: dict[str, Any], spec: dict[str, Any]) -> Iterator[str]:
    examples = [example["value"] for example in body.get("examples", {}).values()]
    examples += [body["example"]] if "example" in body else []
    examples = examples or [build_example(body["schema"], spec)]
    validator = Draft202012Validator(
        body.get("schema", {}) | {"components": spec["components"]}
    )
    for example in examples:
        yield from (error.message for error in validator.iter_errors(example))


def main() -> None:
    spec = yaml.load(Path(sys.argv[1]).read_text(encoding="utf-8"), yaml.CSafeLoader)
    bodies = list(find_bodies(spec, "in"))
    messages = [
        f"{location}: {error}"
        for location, body in bodies
        for error in find_example_errors(body, spec)
    ]
    if messages or not bodies:
        sys.exit("\n".join(messages) or "the file describes no bodies")
    print(f"{len(bodies)} bodies have valid examples")


if __name__ == "__main__":
    main()
