"""A reload's chunks on their way into the stage table, and out again."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache

import pyarrow as pa
from sqlalchemy import Connection

from tminus.batch.chunks import Chunk, Origin, Outcome
from tminus.batch.load import Load
from tminus.core.accounting import Json
from tminus.store import stage

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


class StageSink:
    can_overlap = False

    def __init__(self, load: Load) -> None:
        self._load = load

    def prepare(self, chunk: Chunk) -> pa.RecordBatch:
        return chunk.rows

    def write(
        self, connection: Connection, prepared: pa.RecordBatch, wait_for_turn: Callable[[], None]
    ) -> Outcome:
        return self.write_with_care(connection, prepared)

    def write_with_care(self, connection: Connection, prepared: pa.RecordBatch) -> Outcome:
        checkpoint = self._load.journal.current
        if prepared.num_rows:
            # The raw text is wanted only for the few rows that the swap refuses, so we note where to find it.
            place = json.dumps([self._load.chunk_size, checkpoint.position])
            rows, buffer = prepared.replace_schema_metadata({"place": place}), pa.BufferOutputStream()
            with pa.ipc.new_stream(buffer, rows.schema, options=_COMPRESSED) as stream:
                stream.write_batch(rows)
            stage.put(connection, checkpoint, buffer.getvalue().to_pybytes())
        return Outcome()


def staged_chunks(connection: Connection, load: Load) -> Iterator[Chunk]:
    for data in stage.chunks(connection, load.journal.current):
        rows = pa.ipc.open_stream(data).read_next_batch()
        size, position = json.loads(rows.schema.metadata[b"place"])
        yield Chunk(rows.replace_schema_metadata(), _origin(load, size, position), None)


def _origin(load: Load, size: int, position: Json | None) -> Callable[[int], Origin]:
    @cache
    def read_again() -> Chunk:
        with closing(load.reader.chunks(size, position)) as chunks:
            return next(chunks)

    return lambda row: read_again().origin(row)
