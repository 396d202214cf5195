"""Streams a side's rows as Arrow batches with exact amounts."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.convert import convert
from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.spellings import Spelling
from tminus.core.errors import TminusError
from tminus.reconcile.column_types import TOO_LARGE
from tminus.reconcile.entries import Summary
from tminus.reconcile.sides import Selection
from tminus.sql.queries.cursors import Stream
from tminus.store.break_tables import DIGITS, PLACES
lazy from tminus.sql.queries.postgres import CopyStream

_TEXTS = pa.schema(
    (name, pa.string())
    for name in ("key", "currency", "amount", "fee", "status", "time", "file", "line", "identity", "excluded")
)
_BATCH_ROWS = 5000


class BadValue(TminusError):
    def __init__(self, side: str, name: str, key: str | None, reason: str) -> None:
        super().__init__(f"in the {side}, the {name} of {key!r} {reason}")


def batches(
    selection: Selection, sql: str, values: Mapping[str, Any], check: Callable[[], None]
) -> Iterator[pa.RecordBatch]:
    database, values = selection.database, {**selection.values, **values}
    is_postgres = database.backend.kind == "postgresql"
    with closing(
        CopyStream(database, sql, values, True) if is_postgres else Stream(database, sql, values)
    ) as cursor:
        cursor.seek(None, _BATCH_ROWS)
        while len(rows := cursor.take(_BATCH_ROWS)):
            check()
            yield _typed(
                selection, pa.RecordBatch.from_pylist(rows, _TEXTS) if isinstance(rows, list) else rows
            )


def _typed(selection: Selection, rows: pa.RecordBatch) -> pa.RecordBatch:
    columns = {name: rows[name] for name in _TEXTS.names} | {"excluded": pc.equal(rows["excluded"], "1")}
    for name in ("amount", "fee"):
        field = Field(name, Kind.DECIMAL, precision=DIGITS, scale=PLACES)
        columns[name], problems = convert(rows[name], field, Spelling("."))
        for row, reason in problems.items():
            if rows[name][row].as_py() == TOO_LARGE:
                reason = "is a float that is too large to hold cents; store it as a decimal or as text"
            raise BadValue(selection.name, name, rows["key"][row].as_py(), reason)
    return pa.record_batch(columns)


def add_up(summary: Summary, kind: str, side: str, rows: Any, is_counted: bool = True) -> None:
    measures = [([], "count_all"), ("amount", "sum"), ("fee", "sum")]
    for each in pa.table(rows).group_by("currency", use_threads=False).aggregate(measures).to_pylist():
        figures = each["count_all"], each["amount_sum"] or 0, each["fee_sum"] or 0
        summary.add_rows(kind, side, each["currency"], *figures, count=figures[0] * is_counted)
