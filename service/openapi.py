"""The OpenAPI document: what all operations share, and the bodies that routes read for themselves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, TypeAdapter

from service import problems
from service.auth import required_scope

Schema = dict[str, Any]

BYTES = "application/octet-stream"
BINARY: Schema = {"type": "string", "format": "binary"}

DESCRIPTION = """\
Policy evaluation from a log of transitions or an MDP spec: upload a **dataset** or post an **MDP**, submit a **job**,
and query the **model** that it yields.

Every `/v1` call needs `Authorization: Bearer <token>`. Errors are `application/problem+json`, whose `detail` names
the field, row or value at fault and the remedy.
"""

ERRORS = {
    401: "The token is missing, wrong or revoked.",
    403: "The key lacks the scope that this call needs.",
    404: "There is no resource with this id.",
    408: "The body stopped coming. Send it again.",
    409: "The resource's state does not allow this, as when an unfinished job needs it.",
    413: "The input is over a limit. `detail` names the setting.",
    415: "The body is not of a type that this call takes.",
    422: "The input cannot be used. `detail` says why, and what to change.",
    429: "The queue is full. Try again later.",
    503: "The database or the storage does not answer, or the server is busy. Try again later.",
    507: "The server's disk is full. Nothing was stored.",
}


def json_content(kind: Any, example: Any) -> Schema:
    """The schema of a type. The definitions that it refers to travel with it, until `_hoist` collects them."""
    schemas, definitions = TypeAdapter.json_schemas(
        [("body", "validation", TypeAdapter(kind))], ref_template="#/components/schemas/{model}"
    )
    return {"application/json": {"schema": schemas["body", "validation"], "example": example, **definitions}}


def body(content: Schema) -> Schema:
    """`openapi_extra` for a route that reads its own body."""
    return {"requestBody": {"required": True, "content": content}}


def list_parameter(name: str, choices: Sequence[str], description: str) -> Schema:
    """`openapi_extra` for a repeatable query parameter that a route reads for itself."""
    schema = {"type": "array", "items": {"type": "string", "enum": list(choices)}}
    return {"parameters": [{"name": name, "in": "query", "description": description, "schema": schema}]}


def download(description: str, *media_types: str) -> dict[int | str, Schema]:
    """`responses` for a route that answers with a file. Client generators take the first type, so that is `BYTES`."""
    return {200: {"description": description, "content": {kind: {"schema": BINARY} for kind in (BYTES, *media_types)}}}


def upload_body(title: str, description: str, options: type[BaseModel] | None = None) -> Schema:
    """A file with plain optional fields beside it, which is the form that client generators handle."""
    fields = options.model_json_schema()["properties"] if options else {}
    properties = {"file": BINARY | {"description": description}} | {name: _plain(f) for name, f in fields.items()}
    form = {
        "title": title,
        "description": "A file to upload.",
        "type": "object",
        "properties": properties,
        "required": ["file"],
    }
    reference = {"$ref": f"#/components/schemas/{title}"}
    return body({"multipart/form-data": {"schema": reference, "$defs": {title: form}}})


def _plain(field: Schema) -> Schema:
    """A form has no null: a field is given or left out. Without the empty example, /docs would fill one in."""
    given = field.get("anyOf", [{}])[0]
    plain = {key: value for key, value in (field | given).items() if key != "anyOf" and value is not None}
    return plain | {"example": ""}


def install(app: FastAPI) -> None:
    generate = app.openapi

    def document() -> Schema:
        return app.openapi_schema or _complete(generate())

    app.openapi = document  # type: ignore[method-assign]


def _complete(document: Schema) -> Schema:
    schemas = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _hoist(operation, schemas)
            _add_access_and_errors(method.upper(), path, operation)
    for replaced in ("HTTPValidationError", "ValidationError"):
        schemas.pop(replaced, None)
    schemas["ProblemDetails"] = problems.ProblemDetails.model_json_schema()
    document["components"] = {
        "schemas": dict(sorted(schemas.items())),
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "The first token or a key."}},
    }
    return document


def _hoist(operation: Schema, schemas: Schema) -> None:
    for content in operation.get("requestBody", {}).get("content", {}).values():
        for name, schema in content.pop("$defs", {}).items():
            schemas.setdefault(name, schema)


def _add_access_and_errors(method: str, path: str, operation: Schema) -> None:
    responses = operation["responses"]
    statuses = {int(status) for status in responses if status >= "400"}
    if scope := required_scope(method, path):
        operation["security"] = [{"token": []}]
        operation["x-scope"] = scope
        statuses |= {401, 403, 422, 503}
    if "{" in path:
        statuses.add(404)
    if content := operation.get("requestBody", {}).get("content"):
        statuses |= {408, 413, 507} | ({415} if "multipart/form-data" in content else set())
    if method == "DELETE":
        statuses.add(409)
    problem = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    for status in sorted(statuses):
        responses[str(status)] = {"description": ERRORS.get(status) or responses[str(status)]["description"]}
        responses[str(status)]["content"] = problem
