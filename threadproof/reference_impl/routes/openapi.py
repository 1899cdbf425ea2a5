"""The OpenAPI document, made from the routes' own models and docstrings."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic.json_schema import models_json_schema

from threadproof.reference_impl.routes.base import Operation

_REFERENCE = "#/components/schemas/{model}"
_RESPONSES = {
    "2XX": {"description": "Done. The shapes are those that the LangGraph SDKs read."},
    "4XX": {"description": "Refused. `detail` says why."},
    "503": {"description": "A database did not answer in time."},
}


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _described(operation)
    bodies = dict.fromkeys(operation.body for operation in operations if operation.body)
    _, schemas = models_json_schema(
        [(body, "validation") for body in bodies], ref_template=_REFERENCE
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Threadproof reference server", "version": version("threadproof")},
        "paths": paths,
        "security": [{"bearer": []}, {"apiKey": []}, {}],
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
            },
        },
    }


def _described(operation: Operation) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    if operation.query:
        properties = operation.query.model_json_schema()["properties"]
        parameters += [
            {"name": name, "in": "query", "schema": schema} for name, schema in properties.items()
        ]
    described: dict[str, Any] = {
        "summary": operation.handler.__doc__,
        "parameters": parameters,
        "responses": _RESPONSES,
    }
    if operation.body:
        schema = {"$ref": _REFERENCE.format(model=operation.body.__name__)}
        described["requestBody"] = {"content": {"application/json": {"schema": schema}}}
    return described
