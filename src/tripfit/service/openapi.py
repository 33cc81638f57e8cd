"""The OpenAPI document, made from the same types that check and encode the messages."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from tripfit.data.messages import Id
from tripfit.service.answers import Budget, Health, Problem
from tripfit.service.endpoint import Endpoint

BUDGET_PATH = "/v1/users/{user_id}/budget"

_REFERENCE = "#/components/schemas/{name}"
_REFUSALS = {
    "400": "A field is wrong or past its limit; `detail` names it.",
    "401": "The token is missing or wrong.",
    "403": "The Host or Origin is not the service's own.",
    "409": "The model was trained without bookings.",
}
_BODY_REFUSALS = {
    "413": "The body is too large.",
    "415": "The body is not application/json.",
    "503": "It could not be kept, and nothing came of it. Send it again.",
}


def document(endpoints: Sequence[Endpoint], *, guarded: bool) -> dict[str, Any]:
    """Describe the routes that take a body, and those that read."""
    kinds: list[object] = [Id, Budget, Health, Problem]
    kinds += [kind for endpoint in endpoints for kind in (endpoint.body, endpoint.answer)]
    references, schemas = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    schema_of = dict(zip(kinds, references, strict=True))

    def content(kind: object, description: str) -> dict[str, Any]:
        media = {"application/json": {"schema": schema_of[kind]}}
        return {"description": description, "content": media}

    def operation(summary: str | None, answer: object, refusals: dict[str, str]) -> dict[str, Any]:
        refused = {status: content(Problem, why) for status, why in refusals.items()}
        return {"summary": summary, "responses": {"200": content(answer, "Done."), **refused}}

    paths: dict[str, Any] = {}
    for endpoint in endpoints:
        summary = inspect.getdoc(endpoint.handler)
        post = operation(summary, endpoint.answer, _REFUSALS | _BODY_REFUSALS)
        post["requestBody"] = {**content(endpoint.body, "The request."), "required": True}
        paths[endpoint.path] = {"post": post}
    budget = operation("A traveller's budget, live bookings included.", Budget, _REFUSALS)
    user_id = {"name": "user_id", "in": "path", "required": True, "schema": schema_of[Id]}
    paths[BUDGET_PATH] = {"get": {**budget, "parameters": [user_id]}}
    health = operation("Whether this worker can do its job.", Health, {})
    health["responses"]["503"] = content(Health, "The log cannot be written.")
    paths["/healthz"] = {"get": {**health, "security": []}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "tripfit", "version": version("tripfit")},
        "paths": paths,
        "security": [{"token": []}] if guarded else [],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
