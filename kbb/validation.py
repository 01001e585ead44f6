"""Refusing bad input at a cost that does not grow with how much of it is bad."""

from __future__ import annotations

from itertools import islice
from typing import Any

from pydantic import BaseModel, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema

MOST_UNKNOWN_FIELDS = 100


def _fail_fast(schema: Any) -> None:
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict", "tuple"):
            schema["fail_fast"] = True
        _fail_fast([inner for key, inner in schema.items() if key not in ("default", "metadata")])
    elif isinstance(schema, list | tuple):
        for inner in schema:
            _fail_fast(inner)


class FailsFast(BaseModel):
    """Each list and dict in it stops at its first bad item. A million errors would take gigabytes to report."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> CoreSchema:
        _fail_fast(schema := handler(source))
        return schema

    @model_validator(mode="before")
    @classmethod
    def _few_unknown_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict) or len(given) <= MOST_UNKNOWN_FIELDS:
            return given
        known = {name: given[name] for name in cls.model_fields if name in given}
        return dict(islice(given.items(), MOST_UNKNOWN_FIELDS)) | known
