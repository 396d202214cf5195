"""A user's SQL. Its :names are always bound, never pasted in."""

import json
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, CursorResult, text

from tminus.core.errors import UsageError, suggest
from tminus.store.database import Database


class Statement:
    def __init__(self, sql: str) -> None:
        self.clause = text(sql.strip().rstrip(";"))
        self.names = list(self.clause.compile().params)

    def bound(self, connection: Connection, values: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return {name: bindable(values[name], connection.dialect.name) for name in self.names}
        except KeyError as missing:
            name = missing.args[0]
            raise UsageError(
                f"nothing gives a value for :{name} in the SQL; {suggest(name, values)}"
            ) from None

    def run(self, connection: Connection, values: Mapping[str, Any]) -> CursorResult[Any]:
        return connection.execute(self.clause, self.bound(connection, values))


def query(database: Database, sql: str, values: Mapping[str, Any]) -> list[Any]:
    """Nothing that it changes is kept."""
    with database.connect_for_rows() as connection:
        return list(Statement(sql).run(connection.execution_options(reading=True), values))


def bindable(value: Any, dialect: str) -> Any:
    """In the form in which TableWriter stores it."""
    if isinstance(value, dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    if dialect == "postgresql":
        return value
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if dialect == "sqlite" and isinstance(value, Decimal | date | time):
        return f"{value:f}" if isinstance(value, Decimal) else str(value)
    return str(value) if isinstance(value, UUID) else value
