"""What all records have in common."""

from pydantic import BaseModel, ConfigDict

Scalar = bool | int | float | str


class Record(BaseModel):
    """Written by us. Unknown fields are kept, so passing through an older release loses nothing."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Config(BaseModel):
    """Written by people, for whom an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def spell(value: object) -> str:
    """The one spelling of a setting, so that 1024 in YAML, JSON and CSV is the same value."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)
