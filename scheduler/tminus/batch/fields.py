"""The types that a writer asks for, so that a reader can deliver values that fit."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import pyarrow as pa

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


@dataclass(frozen=True)
class Field:
    """One column, and what fits it."""

    name: str
    kind: Kind
    header: str = ""  # its name in the input, if that is another
    nullable: bool = True
    optional: bool = False  # the input may lack it; the column then keeps its default
    in_key: bool = False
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
    def is_arrow_decimal(self) -> bool:
        """Other decimals travel as exact text."""
        if self.kind != Kind.DECIMAL or self.precision is None or self.scale is None:
            return False
        return 0 <= self.scale <= self.precision <= _ARROW_DIGITS

    @property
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


@dataclass(frozen=True)
class Shape:
    """What a writer takes."""

    target: str
    fields: tuple[Field, ...]
    generated: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
