"""What the tables of the configuration file are made of."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from bearingd.core.frame import checked_id
from bearingd.errors import InputError

# By way of text, "1480" in quotes is a number and `true` is not, where pydantic would make it 1.
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(str)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(str)]
SensorId = Annotated[str, AfterValidator(checked_id)]
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _in_any_spelling(cls, table: object) -> object:
        """`RPM` is `rpm`, and `state-dir` is `state_dir`. A key that is neither keeps its spelling."""
        if not isinstance(table, dict):
            return table
        keys = [as_word(key) if as_word(key) in cls.model_fields else key for key in table]
        for key in keys:
            if keys.count(key) > 1:
                raise InputError(f"{key} is given twice")
        return dict(zip(keys, table.values(), strict=True))

    def overridden(self, **values: object) -> Self:
        """A copy with these values, which are checked already. None leaves a value as it is."""
        return self.model_copy(update={key: value for key, value in values.items() if value is not None})


def beside_file(path: Path, info: ValidationInfo) -> Path:
    """Paths in a file are relative to that file, wherever the daemon is started."""
    return Path(info.context or "") / path.expanduser()


def from_text(parse: Callable[[str], object]) -> PlainValidator:
    return PlainValidator(lambda value: parse(str(value)))


def as_word(value: object) -> str:
    """A term as people type it, such as `Inner race`, in the one spelling that the code has."""
    return re.sub(r"[\s_-]+", "_", str(value).strip().lower())


File = Annotated[Path, AfterValidator(beside_file)]
