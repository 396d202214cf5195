"""Job and step contexts, as JSON in Spring Batch's two tables."""

import json
from typing import Any

from sqlalchemy import Connection, Table, select, update

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.store.spring_tables import MESSAGE_LENGTH

_LONGEST = 4 << 20


def dump(stored: Json) -> str:
    if len(text := json.dumps(stored)) > _LONGEST:
        raise UsageError(f"a context may hold up to {_LONGEST >> 20} MiB; put larger data in a table")
    return text


def write(connection: Connection, table: Table, execution_id: int, stored: Json) -> None:
    text = dump(stored)
    values: dict[str, Any] = {"short_context": text, "serialized_context": None}
    if len(text) > MESSAGE_LENGTH:
        values = {"short_context": f"{text[: MESSAGE_LENGTH - 8]} ...", "serialized_context": text}
    connection.execute(update(table).where(table.c[0] == execution_id).values(values))


def read(connection: Connection, table: Table, execution_id: int | None) -> Json:
    row = connection.execute(select(table).where(table.c[0] == execution_id)).first()
    return parse(row) if row else {}


def parse(row: Any) -> Json:
    return dict(json.loads(row.serialized_context or row.short_context))
