"""The types that a writer asks for, so that a reader can deliver values that fit."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any
from uuid import UUID

lazy import pyarrow as pa

_ARROW_DIGITS = 38


class Kind(Enum):
    TEXT = "text"
    INTEGER = "a whole number"
    DECIMAL = "a decimal number"
    FLOAT = "a number"
    BOOLEAN = "true or false"
    DATE = "a date"
    TIME = "a time of day"
    TIMESTAMP = "a date and time"
    INSTANT = "a date and time with a zone"
    UUID = "a UUID"
    JSON = "JSON"


PYTHON_TYPES = {
    str: Kind.TEXT,
    int: Kind.INTEGER,
    Decimal: Kind.DECIMAL,
    float: Kind.FLOAT,
    bool: Kind.BOOLEAN,
    date: Kind.DATE,
    time: Kind.TIME,
    datetime: Kind.TIMESTAMP,
    UUID: Kind.UUID,
}
KIND = b"tminus.kind"


@dataclass(frozen=True)
class Field:
    """One column, and what fits it."""

    name: str
    kind: Kind
    header: str = ""  # its name in the input, if that is another
    nullable: bool = True
    optional: bool = False  # the input may lack it; the column then keeps its default
    has_default: bool = False
    in_key: bool = False
    sensitive: bool = False
    length: int | None = None
    padded: bool = False  # CHAR(n): the database does not keep trailing spaces
    choices: tuple[str, ...] = ()
    precision: int | None = None
    scale: int | None = None
    bits: int = 64
    unsigned: bool = False
    fraction_digits: int = 6
    fixed: Any = None  # an Arrow scalar: the writer fills this column, and the input may only agree
    unusable: str = ""  # why no input may fill it

    @property
    def input_name(self) -> str:
        return self.header or self.name

    @property
    def is_arrow_decimal(self) -> bool:
        """Other decimals travel as exact text."""
        if self.kind != Kind.DECIMAL or self.precision is None or self.scale is None:
            return False
        return 0 <= self.scale <= self.precision <= _ARROW_DIGITS

    @cached_property
    def arrow_type(self) -> pa.DataType:
        if self.is_arrow_decimal:
            return pa.decimal128(self.precision, self.scale)
        if self.kind == Kind.INTEGER:
            bits = next(width for width in (16, 32, 64) if width >= self.bits)
            return pa.type_for_alias(f"{'u' if self.unsigned else ''}int{bits}")
        return {
            Kind.FLOAT: pa.float64(),
            Kind.BOOLEAN: pa.bool_(),
            Kind.DATE: pa.date32(),
            Kind.TIMESTAMP: pa.timestamp("us"),
            Kind.INSTANT: pa.timestamp("us", "UTC"),
        }.get(self.kind, pa.string())

    @cached_property
    def arrow_field(self) -> pa.Field:
        """It says what a text stands for, where Arrow has no type for that."""
        is_disguised = self.kind != Kind.TEXT and self.arrow_type == pa.string()
        return pa.field(self.name, self.arrow_type, metadata={KIND: self.kind.name} if is_disguised else None)


@dataclass(frozen=True)
class Shape:
    """What a writer takes."""

    target: str
    fields: tuple[Field, ...]
    generated: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    is_table: bool = False
    takes_all: bool = False  # the input's other columns come along, as text
    wants_text: bool = False  # so a reader need not type what it has as text

    def loosened(self) -> Shape:
        """For a processor, which may add, mend or drop any column before the writer sees it."""
        fields = {
            field.input_name: Field(
                field.input_name,
                field.kind,
                optional=True,
                sensitive=field.sensitive,
                precision=field.precision,
                scale=field.scale,
            )
            for field in self.fields
            if not field.unusable
        }
        return Shape(self.target, tuple(fields.values()), takes_all=True)

    def with_fields(self, fields: Sequence[Field]) -> Shape:
        """They replace those of the same name."""
        names = {normalise(field.name) for field in fields}
        others = (field for field in self.fields if normalise(field.input_name) not in names)
        return replace(self, fields=(*others, *fields))


ANYTHING = Shape("the writer", (), takes_all=True)


@lru_cache(4096)
def normalise(name: str) -> str:
    """Names match in any letter case or spacing."""
    return re.sub(r"[\s_.\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def field_for(name: str, python_type: object, **options: Any) -> Field | None:
    """None for a type that has no spelling of its own."""
    kind = next((kind for known, kind in PYTHON_TYPES.items() if known is python_type), None)
    return Field(name, kind, **options) if kind else None
