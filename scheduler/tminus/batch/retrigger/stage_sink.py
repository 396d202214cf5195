"""A reload's chunks on their way into the stage table, and out again."""

import json
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cache

import pyarrow as pa
from sqlalchemy import Connection

from tminus.batch.chunks import Chunk, Origin, Outcome, Sink
from tminus.batch.load import Load
from tminus.batch.retrigger.ahead import one_ahead
from tminus.batch.values.items import to_batch
from tminus.core.accounting import Json
from tminus.store import stage


class StageSink(Sink):
    def __init__(self, load: Load) -> None:
        self._load = load

    def prepare(self, chunk: Chunk) -> Chunk:
        return chunk

    def write_with_care(self, connection: Connection, prepared: Chunk) -> Outcome:
        checkpoint = self._load.journal.current
        if len(prepared.rows):
            # The raw text is wanted only for the few rows that the swap refuses, so we note where to find it.
            place = json.dumps(
                [self._load.chunk_size, checkpoint.position, prepared.typed_for is self._load.shape]
            )
            rows = to_batch(prepared.rows).replace_schema_metadata({"place": place})
            stage.put(connection, checkpoint, _packed(rows))
        return Outcome()


def staged_chunks(connection: Connection, load: Load) -> Generator[Chunk]:
    for _data, rows in one_ahead(_unpacked, stage.chunks(connection, load.journal.current)):
        size, position, is_typed = json.loads(rows.schema.metadata[b"place"])
        typed_for = load.shape if is_typed else None
        yield Chunk(rows.replace_schema_metadata(), _origin(load, size, position), None, typed_for=typed_for)


def _packed(rows: pa.RecordBatch) -> bytes:
    """Compressed as a whole: PostgreSQL would try again on a value that begins with a plain header."""
    buffer = pa.BufferOutputStream()
    with (
        pa.CompressedOutputStream(buffer, "zstd") as packer,
        pa.ipc.new_stream(packer, rows.schema) as stream,
    ):
        stream.write_batch(rows)
    return bytes(buffer.getvalue())


def _unpacked(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(pa.CompressedInputStream(pa.BufferReader(data), "zstd")).read_next_batch()


def _origin(load: Load, size: int, position: Json | None) -> Callable[[int], Origin]:
    @cache
    def read_again() -> Chunk:
        with closing(load.reader.chunks(size, position)) as chunks:
            return next(chunks)

    return lambda row: read_again().origin(row)
