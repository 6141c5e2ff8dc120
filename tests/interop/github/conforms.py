"""Checks recorded requests against GitHub's OpenAPI description. Prints each operation met, and each fault."""

import json
import re
import sys

from jsonschema import Draft4Validator

description = json.load(open(sys.argv[1], encoding="utf-8"))


def resolved(item):
    if "$ref" not in item:
        return item
    _, section, kind, name = item["$ref"].split("/")
    return description[section][kind][name]


def pattern_of(template):
    """The name of a git ref is the one parameter that spans segments."""
    return re.sub(r"\{[^}]+\}", "[^/]+", template.replace("git/refs/{ref}", "git/refs/.+"))


def operation_for(request):
    matching = [
        template
        for template, methods in description["paths"].items()
        if request["method"].lower() in methods and re.fullmatch(pattern_of(template), request["path"])
    ]
    if not matching:
        return None
    return description["paths"][min(matching, key=lambda template: template.count("{"))][request["method"].lower()]


def errors(schema, value):
    """JSON Schema does not know OpenAPI's `nullable`, so a null that it allows is excused here."""
    validator = Draft4Validator({**schema, "components": description["components"]})
    found = validator.iter_errors(value)
    return [error.message[:200] for error in found if not (error.instance is None and error.schema.get("nullable"))]


def unknown_fields(schema, value):
    """The description allows any extra field, but GitHub would silently ignore a misspelt one."""
    schema = resolved(schema)
    if "oneOf" in schema and ("properties" if isinstance(value, dict) else "items") not in schema:
        return unknown_fields(schema["oneOf"][0], value)
    if isinstance(value, list):
        return [name for item in value for name in unknown_fields(schema["items"], item)]
    if not isinstance(value, dict):
        return []
    known = schema["properties"]
    return [fault for name in value for fault in (unknown_fields(known[name], value[name]) if name in known else [f"unknown field {name}"])]


def faults(request):
    operation = operation_for(request)
    if operation is None:
        return ["no such operation"]
    print(operation["operationId"])
    parameters = {parameter["name"]: parameter for parameter in map(resolved, operation.get("parameters", []))}
    found = []
    for name, value in request["query"].items():
        if name in parameters:
            found += errors(parameters[name]["schema"], int(value) if value.isdigit() else value)
        else:
            found.append(f"unknown parameter {name}")
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        found += errors(schema, request["body"]) + unknown_fields(schema, request["body"])
    return found


requests = json.load(open(sys.argv[2], encoding="utf-8"))
report = [f"{request['method']} {request['path']}: {fault}" for request in requests for fault in faults(request)]
sys.exit("\n".join(report) or None)
