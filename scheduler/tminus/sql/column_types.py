"""What fits a column, judged by its SQL type."""

import re
from dataclasses import replace
from typing import Any

from sqlalchemy import types
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

from tminus.batch.values.fields import Field, Kind

_BITS = ((mysql.TINYINT, 8), (types.SmallInteger, 16), (mysql.MEDIUMINT, 24), (types.BigInteger, 64))
_SIMPLE = (
    (types.Boolean, Kind.BOOLEAN),
    (types.Date, Kind.DATE),
    (types.Uuid, Kind.UUID),
    (types.JSON, Kind.JSON),
)
_SQLITE_TYPES = (
    (r"(?:DECIMAL|NUMERIC)_TEXT", types.Numeric),
    ("UUID", types.Uuid),
    ("JSON_TEXT", types.JSON),
    ("BOOL", types.Boolean),
    ("DATETIME|TIMESTAMP", types.DateTime),
    ("DATE", types.Date),
    ("TIME", types.Time),
    (".*INT", types.BigInteger),
    (".*(?:CHAR|CLOB|TEXT)|BLOB|ANY|$", types.String),
    (".*(?:REAL|FLOA|DOUB)|NUM|DEC|MONEY", types.Float),  # SQLite stores NUMERIC and DECIMAL as floats too
)


def field_of(name: str, sql_type: TypeEngine[Any], dialect: str) -> Field:
    while isinstance(sql_type, types.TypeDecorator):
        sql_type = sql_type.impl_instance
    field = Field(name, Kind.TEXT, unsigned=bool(getattr(sql_type, "unsigned", False)))
    if isinstance(sql_type, types.Enum):
        return replace(field, choices=tuple(sql_type.enums))
    if isinstance(sql_type, types.String) and not isinstance(sql_type, mysql.SET):
        is_padded = isinstance(sql_type, types.CHAR | types.NCHAR) and dialect != "sqlite"
        return replace(field, length=sql_type.length, padded=is_padded)
    if isinstance(sql_type, types.Float):
        is_single = isinstance(sql_type, mysql.FLOAT | types.REAL) and dialect != "sqlite"
        return replace(field, kind=Kind.FLOAT, bits=32 if is_single else 64)
    if isinstance(sql_type, types.Numeric):
        scale = sql_type.scale or (None if sql_type.precision is None else 0)
        return replace(field, kind=Kind.DECIMAL, precision=sql_type.precision, scale=scale)
    if isinstance(sql_type, types.Integer):
        bits = next((bits for kind, bits in _BITS if isinstance(sql_type, kind)), 32)
        return replace(field, kind=Kind.INTEGER, bits=bits)
    if isinstance(sql_type, types.DateTime | types.Time):
        return _moment_field(field, sql_type, dialect)
    if kind := next((kind for simple, kind in _SIMPLE if isinstance(sql_type, simple)), None):
        return replace(field, kind=kind)
    return replace(field, unusable=f"has a type that tminus cannot fill ({type(sql_type).__name__})")


def _moment_field(field: Field, sql_type: types.DateTime | types.Time, dialect: str) -> Field:
    digits = (
        getattr(sql_type, "fsp", None) or 0 if dialect == "mysql" else getattr(sql_type, "precision", None)
    )
    field = replace(field, fraction_digits=6 if digits is None else digits)
    if isinstance(sql_type, types.DateTime):
        return replace(field, kind=Kind.INSTANT if sql_type.timezone else Kind.TIMESTAMP)
    return replace(
        field, kind=Kind.TIME, unusable="is a time of day with a zone" if sql_type.timezone else ""
    )


def sqlite_type(declared: str) -> TypeEngine[Any]:
    """SQLite checks nothing, and its own reading of a type's name decides what it does to a value."""
    sizes = [int(size) for size in re.findall(r"(?<=[(,])\s*(\d+)", declared)]
    kind: Any = next(
        (kind for name, kind in _SQLITE_TYPES if re.match(name, declared.upper())), types.NullType
    )
    sql_type: TypeEngine[Any] = kind(*sizes[: {types.Numeric: 2, types.String: 1}.get(kind, 0)])
    return sql_type


def refine(stored: Field, declared: Field, dialect: str) -> Field:
    """The job's Table may say more of a column than the database can."""
    says_more = {
        Kind.TEXT: declared.kind != Kind.TEXT or declared.choices,
        Kind.TIMESTAMP: declared.kind == Kind.INSTANT,
        Kind.INTEGER: declared.kind == Kind.BOOLEAN,
    }
    both_are_text = stored.kind == Kind.TEXT and declared.kind == Kind.TEXT
    if stored.unusable or declared.unusable or not says_more.get(stored.kind):
        return stored
    if dialect == "postgresql" and not both_are_text:  # it has every type, so the DBA meant this one
        return stored
    digits = stored.fraction_digits if stored.kind == Kind.TIMESTAMP else 6
    return replace(declared, fraction_digits=digits)
