"""A table as the database has it, which is what counts."""

import re
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, Inspector, String, Table, inspect, text
from sqlalchemy.exc import NoSuchTableError
lazy from sqlalchemy.dialects import postgresql

from tminus.batch.values.fields import Field
from tminus.core.errors import UsageError
from tminus.sql.column_types import field_of, refine, sqlite_type

_MYSQL_TABLE = "table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name"
_BASE_TYPES = text("""
    WITH RECURSIVE chain(attname, kind, size) AS (
        SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = CAST(:qualified AS regclass)
        UNION ALL
        SELECT attname, typbasetype, typtypmod FROM chain JOIN pg_type ON oid = kind AND typtype = 'd'
    )
    SELECT attname, format_type(kind, size) AS base FROM chain JOIN pg_type ON oid = kind AND typtype <> 'd'
""")
_TRIGGERS = {
    # PostgreSQL checks foreign keys and deferred constraints by triggers too.
    "postgresql": "SELECT 1 FROM pg_trigger WHERE tgrelid = CAST(:qualified AS regclass) AND tgtype & 4 > 0",
    "mysql": "SELECT 1 FROM information_schema.triggers WHERE event_manipulation = 'INSERT' AND "
    "event_object_schema = COALESCE(:schema, DATABASE()) AND event_object_table = :name",
}


@dataclass(frozen=True)
class StoredTable:
    schema: str | None
    name: str
    fields: dict[str, Field]  # `optional` if a row can do without it
    generated: frozenset[str]  # ids
    computed: frozenset[str]
    unique: tuple[tuple[str, ...], ...]  # the primary key first
    indexed: tuple[tuple[str, ...], ...]
    has_triggers: bool

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


def reflect(
    connection: Connection, schema: str | None, name: str, declared: Table | None
) -> StoredTable | None:
    inspector, dialect = inspect(connection), connection.dialect.name
    try:
        columns = inspector.get_columns(name, schema)
    except NoSuchTableError:
        return None
    _refuse_unsafe_kinds(connection, inspector, schema, name)
    primary = tuple(inspector.get_pk_constraint(name, schema)["constrained_columns"])
    if dialect == "sqlite":
        _reread_sqlite_columns(connection, name, columns, primary)
    quote = connection.dialect.identifier_preparer.quote_identifier
    qualified = ".".join(map(quote, filter(None, (schema, name)))).replace("%%", "%")
    if dialect == "postgresql" and any(isinstance(column["type"], postgresql.DOMAIN) for column in columns):
        _reread_domains(connection, qualified, columns)
    declared_types = {
        column.name.lower(): column.type for column in ([] if declared is None else declared.columns)
    }
    generated = {
        column["name"] for column in columns if column.get("autoincrement") is True or column.get("identity")
    }
    fields = {}
    for column in columns:
        field = field_of(column["name"], column["type"], dialect)
        if (declared_type := declared_types.get(field.name.lower())) is not None:
            field = refine(field, field_of(field.name, declared_type, dialect), dialect)
        nullable = column["nullable"] and field.name not in primary  # SQLite allows NULL in a primary key
        has_default = (
            column["default"] not in (None, "NULL") or field.name in generated or "computed" in column
        )
        fields[field.name] = replace(
            field, nullable=nullable, optional=nullable or has_default, has_default=has_default
        )
    options = {"include_auto_indexes": True} if dialect == "sqlite" else {}
    indexes = [index for index in inspector.get_indexes(name, schema, **options) if _is_plain(index)]
    unique = [primary, *(tuple(index["column_names"]) for index in indexes if index["unique"])]
    names = {"schema": schema, "name": name, "qualified": qualified}
    return StoredTable(
        schema,
        name,
        fields,
        frozenset(generated),
        frozenset(column["name"] for column in columns if "computed" in column),
        tuple(tuple(map(str, key)) for key in unique if key),
        (primary, *(tuple(map(str, index["column_names"])) for index in indexes)),
        dialect in _TRIGGERS and connection.scalar(text(_TRIGGERS[dialect]), names) is not None,
    )


def _is_plain(index: Any) -> bool:
    is_partial = any(option.endswith("_where") for option in index.get("dialect_options", {}))
    return None not in index["column_names"] and not is_partial


def _refuse_unsafe_kinds(connection: Connection, inspector: Inspector, schema: str | None, name: str) -> None:
    if name in inspector.get_view_names(schema):
        raise UsageError(f"{name} is a view; give the writer the table behind it")
    if connection.dialect.name == "mysql":
        query = (
            "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) "
            f"WHERE {_MYSQL_TABLE} AND transactions <> 'YES'"
        )
        if engine := connection.scalar(text(query), {"schema": schema, "name": name}):
            raise UsageError(
                f"the table {name} uses {engine}, which has no transactions, so a crash would double rows; "
                f"have a DBA run: ALTER TABLE {name} ENGINE=InnoDB"
            )


def _reread_domains(connection: Connection, qualified: str, columns: list[Any]) -> None:
    """SQLAlchemy drops the size of a domain's type, and PostgreSQL would round to it."""
    bases = {row.attname: row.base for row in connection.execute(_BASE_TYPES, {"qualified": qualified})}
    for column in columns:
        kind = column["type"]
        while isinstance(kind, postgresql.DOMAIN):
            kind = kind.data_type
        sizes = map(int, re.findall(r"(?<=[(,])-?\d+", bases[column["name"]]))
        if kind is not column["type"]:
            column["type"] = kind = copy(kind)
            vars(kind).update(
                zip(("length",) if isinstance(kind, String) else ("precision", "scale"), sizes, strict=False)
            )


def _reread_sqlite_columns(
    connection: Connection, name: str, columns: list[Any], primary: tuple[str, ...]
) -> None:
    """SQLAlchemy guesses at type names that it does not know, and we must not."""
    rows = connection.execute(text("SELECT name, type FROM pragma_table_xinfo(:t)"), {"t": name})
    declared = {row.name: row.type for row in rows}
    for column in columns:
        column["type"] = sqlite_type(declared[column["name"]])
        column["autoincrement"] = (
            primary == (column["name"],) and declared[column["name"]].upper() == "INTEGER"
        )
