"""QueryReader: the rows of a query, streamed or in pages."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tminus.batch.chunks import Chunk, OpenReader, Reader
from tminus.batch.code.faults import Faults
from tminus.batch.code.item_reader import Mapping
from tminus.batch.code.statements import Statement
from tminus.batch.values.fields import Shape
from tminus.batch.values.items import Rows, to_items
from tminus.batch.values.texts import shown
from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.store.database import Database
from tminus.store.repository import DEFAULT
lazy from tminus.sql.queries.cursors import Cursor, Pages, Stream


@dataclass(frozen=True)
class QueryReader(Reader):
    """Each :name in `sql` is bound to a parameter, or to a value of the partition or of a context."""

    sql: str
    _: KW_ONLY
    key: str | Sequence[str] = ()  # unique columns by which to read in pages
    mapper: Callable[[Any], Any] | None = None  # a function of a row's dict, a dataclass or a pydantic model
    database: str = DEFAULT

    def open(self, faults: Faults, shape: Shape, database: Database) -> OpenReader:
        step = faults.step
        if step.partition_name and not set(Statement(self.sql).names) & {"partition", *step.partition}:
            names = ", ".join(f":{name}" for name in step.partition) or ":partition"
            raise UsageError(f"each partition would read every row; restrict the query with {names}")
        return _OpenQuery(self, faults, shape)


class _OpenQuery(OpenReader):
    def __init__(self, reader: QueryReader, faults: Faults, shape: Shape) -> None:
        self._reader, self._faults, self._shape = reader, faults, shape
        self._values = dict(faults.step.values)

    def chunks(self, size: int, position: Json | None) -> Generator[Chunk]:
        step, mapper = self._faults.step, self._reader.mapper
        with closing(self._cursor(step.job.repository.unchecked_database(self._reader.database))) as cursor:
            cursor.seek(position, size)
            mapping = Mapping(mapper, self._faults, step.name)
            while mapper:
                chunk = mapping.chunk(
                    lambda count: to_items(cursor.take(count)), size, cursor.count + 1, cursor.position
                )
                if chunk is None:
                    return
                yield chunk
            # An empty result still tells a file writer the names of its columns.
            while len(rows := cursor.take(size)) or not (cursor.count or position):
                yield _chunk(step.name, rows, cursor.count - len(rows) + 1, position := cursor.position())

    def _cursor(self, database: Database) -> Cursor:
        sql, key = self._reader.sql, self._reader.key
        if key:
            return Pages(database, sql, self._values, [key] if isinstance(key, str) else key)
        if database.backend.kind == "postgresql":
            from tminus.sql.queries.postgres import CopyStream  # the driver is optional

            return CopyStream(database, sql, self._values, self._shape.wants_text and not self._reader.mapper)
        return Stream(database, sql, self._values)


def _chunk(source: str, rows: Rows, first: int, position: Json) -> Chunk:
    return Chunk(rows, lambda row: (source, first + row, shown(to_items(rows[row : row + 1])[0])), position)
