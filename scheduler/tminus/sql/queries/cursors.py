"""The two ways through a query's rows, and back to where a step was."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection

from tminus.batch.code.item_reader import Progress
from tminus.batch.code.statements import Statement
from tminus.batch.values.items import Rows
from tminus.core.accounting import Json
from tminus.core.errors import TminusError, UsageError
from tminus.core.names import repeated
from tminus.core.tagged import from_json, to_json
from tminus.store.database import Database

_ADVICE = (
    "give the query an ORDER BY that leaves no ties, or read it in pages with key=; --reload starts again"
)


class Cursor(ABC):
    def __init__(self, database: Database, sql: str, values: Mapping[str, Any]) -> None:
        self._database, self._values = database, values
        self._sql = sql.strip().rstrip(";")

    @property
    @abstractmethod
    def count(self) -> int:
        """Of the rows taken, by earlier attempts too."""

    @abstractmethod
    def seek(self, position: Json | None, size: int) -> None: ...

    @abstractmethod
    def take(self, count: int) -> Rows: ...

    @abstractmethod
    def position(self) -> Json: ...

    def close(self) -> None:  # noqa: B027 (pages hold nothing open)
        pass


class Stream(Cursor):
    """One statement, so one view of the data. A restart runs it again, and checks what it passes over."""

    def __init__(self, database: Database, sql: str, values: Mapping[str, Any]) -> None:
        super().__init__(database, sql, values)
        self._closing = ExitStack()

    @property
    def count(self) -> int:
        return self._progress.count

    def seek(self, position: Json | None, size: int) -> None:
        self._progress = Progress(position, _ADVICE)
        connection = self._closing.enter_context(self._database.connect_for_rows())
        with self._database.explaining():
            connection.execution_options(reading=True).begin()
            self._start(connection)
        self._progress.pass_over(lambda count: len(self.take(count)), size)

    def take(self, count: int) -> Rows:
        with self._database.explaining():
            return self._fetch(count)

    def position(self) -> Json:
        return self._progress.position

    def close(self) -> None:
        self._closing.close()

    def _start(self, connection: Connection) -> None:
        if connection.dialect.name == "mysql":  # it would give up on a step that takes a minute for a chunk
            connection.exec_driver_sql("SET net_write_timeout = 86400")
        self._result = Statement(self._sql).run(
            connection.execution_options(stream_results=True), self._values
        )
        # PyMySQL would read a result that was left early to its end, or fail on the closed connection.
        if unread := getattr(self._result.cursor, "_result", None):
            self._closing.callback(setattr, unread, "unbuffered_active", False)
        self._names = checked_names(list(self._result.keys()))

    def _fetch(self, count: int) -> Rows:
        rows = list(map(tuple, self._result.fetchmany(count)))
        self._progress.add_items(rows)
        return _as_items(self._names, rows)


class Pages(Cursor):
    """A short query for each chunk. A restart goes on after the last key, whatever has changed before it."""

    def __init__(self, database: Database, sql: str, values: Mapping[str, Any], key: Sequence[str]) -> None:
        super().__init__(database, sql, values)
        self._key = list(map(database.backend.engine.dialect.identifier_preparer.quote, key))
        self._last: list[Any] = []
        self._count = 0

    @property
    def count(self) -> int:
        return self._count

    def seek(self, position: Json | None, size: int) -> None:
        if position:
            self._count, self._last = position["items"], from_json(position["after"])
        is_empty = " OR ".join(f"{name} IS NULL" for name in self._key)
        if self._query(f"SELECT 1 FROM ({self._sql}\n) tminus_rows WHERE {is_empty} LIMIT 1")[1]:
            raise TminusError(
                f"a row has no {', '.join(self._key)}, so no page would hold it; read by another key"
            )
        for name in self._key:
            self._refuse_unsteady(name)

    def _refuse_unsteady(self, name: str) -> None:
        """A page begins after a key that has been to Python and back, and that must compare as it sorts."""
        keys = f"SELECT {name} FROM ({self._sql}\n) tminus_rows"
        kinds = {type(key) for (key,) in self._query(f"{keys} LIMIT 1")[1]}
        if float in kinds:
            raise UsageError(
                f"the key {name} is a float, so pages could lose or double a row; read by another"
            )
        is_text_in_mysql = str in kinds and self._database.backend.engine.dialect.name == "mysql"
        if is_text_in_mysql and self._query(f"{keys} WHERE {name} + 0 <> CONCAT({name}) + 0 LIMIT 1")[1]:
            raise UsageError(
                f"the key {name} is an ENUM or a SET, which sorts in one order and compares in another; "
                f"select it as CAST({name} AS CHAR)"
            )

    def take(self, count: int) -> Rows:
        key = ", ".join(self._key)
        # One row more, and ranked by the database, whose collation may take two keys for one.
        page = (
            f"SELECT * FROM ({self._sql}\n) tminus_rows {self._after_last()} ORDER BY {key} LIMIT {count + 1}"
        )
        names, rows = self._query(
            f"SELECT tminus_page.*, {key}, DENSE_RANK() OVER (ORDER BY {key}) FROM ({page}) tminus_page "
            f"ORDER BY {', '.join(f'tminus_page.{name}' for name in self._key)}"
        )
        width = len(names) - len(self._key) - 1
        if rows and rows[-1][-1] != len(rows):
            twice = next(row for number, row in enumerate(rows, 1) if row[-1] != number)[width:-1]
            raise TminusError(
                f"two rows have the {key} {', '.join(map(str, twice))}, so pages could lose one; "
                "read by a unique key"
            )
        if rows := rows[:count]:
            self._count, self._last = self._count + len(rows), list(rows[-1][width:-1])
        return _as_items(checked_names(names[:width]), rows)

    def position(self) -> Json:
        return {"items": self._count, "after": to_json(self._last)}

    def _after_last(self) -> str:
        """In a form in which every database uses its index."""
        condition = ""
        for number, name in reversed(list(enumerate(self._key))):
            last = f":tminus_last_{number}"
            condition = (
                f"{name} >= {last} AND ({name} > {last} OR {condition})" if condition else f"{name} > {last}"
            )
        return f"WHERE {condition}" if self._last else ""

    def _query(self, sql: str) -> tuple[list[str], Sequence[Any]]:
        values = {
            **self._values,
            **{f"tminus_last_{number}": value for number, value in enumerate(self._last)},
        }

        def query(connection: Connection) -> tuple[list[str], Sequence[Any]]:
            result = Statement(sql).run(connection, values)
            return list(result.keys()), result.all()

        return self._database.read(query)


def checked_names(names: list[str]) -> list[str]:
    for name in repeated(names):
        raise UsageError(f"the query has two columns named {name}; rename one with AS")
    return names


def _as_items(names: list[str], rows: Sequence[Any]) -> Rows:
    if not rows:
        return pa.record_batch([pa.nulls(0)] * len(names), names)
    return [dict(zip(names, row, strict=False)) for row in rows]
