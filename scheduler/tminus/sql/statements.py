"""Sql and SqlWriter: statements of a user's own, as a tasklet or for each item."""

import re
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from tminus.batch.chunks import OpenWriter, Redo, Writer
from tminus.batch.code.faults import Faults
from tminus.batch.code.function_writer import OpenFunction
from tminus.batch.code.statements import Statement
from tminus.batch.context import StepContext
from tminus.batch.values.fields import normalise
from tminus.batch.values.items import as_dict
from tminus.core.errors import BadItem
from tminus.store.database import Database
from tminus.store.repository import DEFAULT

_PLAIN_INSERT = re.compile(r"\s*INSERT\s+INTO\b(?!.*\b(?:SELECT|CONFLICT)\b)", re.IGNORECASE | re.DOTALL)


class Sql:
    """A tasklet's function: statements in one transaction. The context's `rows` counts the changes."""

    def __init__(self, *statements: str) -> None:
        self._statements = [Statement(sql) for sql in statements]

    def __call__(self, step: StepContext) -> None:
        results = (statement.run(step.connection, step.values) for statement in self._statements)
        step.context["rows"] = sum(max(result.rowcount, 0) for result in results)


@dataclass(frozen=True)
class SqlWriter(Writer):
    """Runs a statement for each item. Its :names are the item's, or else the step's values."""

    sql: str
    _: KW_ONLY
    database: str = DEFAULT
    must_change: bool = True  # an item that changes no row is a reject
    repeatable: bool = False  # running it again doubles nothing, so a reload may

    @property
    def redo(self) -> Redo:
        return Redo.REWRITE if self.repeatable else Redo.IMPOSSIBLE

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter:
        statement, step = Statement(self.sql), faults.step
        others, wanted = dict(step.values), {normalise(name): name for name in statement.names}

        @lru_cache(maxsize=64)
        def respelled(keys: tuple[str, ...]) -> list[tuple[str, str]]:
            return [
                (wanted[normalise(key)], key)
                for key in keys
                if key not in statement.names and normalise(key) in wanted
            ]

        def bound(item: Any) -> dict[str, Any]:
            values: Any = as_dict(item)
            renamed = {name: values[key] for name, key in respelled(tuple(values))}
            return statement.bound(step.connection, {**others, **renamed, **values})

        # Drivers add up the row counts, so an item that changes two rows would hide one that changes none.
        is_one_by_one = self.must_change and not _PLAIN_INSERT.match(self.sql)

        def write(items: list[Any]) -> None:
            for some in ([item] for item in items) if is_one_by_one else [items]:
                changed = step.connection.execute(statement.clause, list(map(bound, some))).rowcount
                if self.must_change and 0 <= changed < len(some):
                    raise BadItem(
                        "changes no row; if that is in order, set must_change=False on the SqlWriter"
                    )

        return OpenFunction(write, faults, database, uses_database=True)
