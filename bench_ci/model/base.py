"""What all records have in common."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer
from pydantic_core import PydanticSerializationError

_SURROGATE = re.compile("[\ud800-\udfff]")


class Record(BaseModel):
    """Written by us. Unknown fields are kept, so passing through an older release loses nothing."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


def left_out_while_unset(*names: str) -> Any:
    """For fields added since a release. Stored objects and imported runs are known by a hash of their bytes."""

    def serialize(self: BaseModel, usual: SerializerFunctionWrapHandler) -> Any:
        fields = usual(self)
        for name in names:
            if not fields.get(name):
                fields.pop(name, None)
        return fields

    return model_serializer(mode="wrap")(serialize)


class Config(BaseModel):
    """Written by people, for whom an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def legible(value: Any) -> Any:
    """Text, or any JSON that holds some, as UTF-8 can spell it: a file name's stray byte becomes \\xe9."""
    if isinstance(value, str):
        return _SURROGATE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", value)
    if isinstance(value, dict):
        return {legible(key): legible(item) for key, item in value.items()}
    return list(map(legible, value)) if isinstance(value, list) else value


def as_json_text(record: BaseModel, include: set[str] | None = None) -> str:
    try:
        return record.model_dump_json(include=include)
    except PydanticSerializationError:
        # Paths, branches and messages may hold any bytes.
        return record.model_validate(legible(record.model_dump())).model_dump_json(include=include)


def spell(value: object) -> str:
    """The one spelling of a setting, so that 1024 in YAML, JSON and CSV is the same value."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)
