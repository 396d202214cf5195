"""A reload's chunks on their way into the stage table, and out again."""

import json
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cache

import pyarrow as pa
from sqlalchemy import Connection

from tminus.batch.chunks import Chunk, Origin, Outcome, Sink
from tminus.batch.load import Load
from tminus.batch.retrigger.ahead import read_ahead
from tminus.batch.retrigger.joining import joined, runs_of
from tminus.batch.values.items import to_batch
from tminus.core.accounting import Json
from tminus.store import stage

_MOST_JOINED = 10


class StageSink(Sink):
    def __init__(self, load: Load) -> None:
        self._load = load

    def prepare(self, chunk: Chunk) -> tuple[bytes, bool] | None:
        return (
            (_packed(to_batch(chunk.rows)), chunk.typed_for is self._load.shape) if len(chunk.rows) else None
        )

    def write_with_care(self, connection: Connection, prepared: tuple[bytes, bool] | None) -> Outcome:
        if prepared:
            (packed, is_typed), checkpoint = prepared, self._load.journal.current
            # The raw text is wanted only for the few rows that the swap refuses, so we note where to find it.
            place = json.dumps([self._load.chunk_size, checkpoint.position, is_typed])
            stage.put(connection, checkpoint, b"\n".join((packed, place.encode())))
        return Outcome()


def staged_chunks(load: Load) -> Generator[Chunk]:
    def unpack(data: bytes) -> Chunk:
        packed, _, place = data.rpartition(b"\n")
        size, position, is_typed = json.loads(place)
        typed_for = load.shape if is_typed else None
        origin = _origin(load, size, position)
        return Chunk(_unpacked(packed), origin, None, typed_for=typed_for, sensitive=sensitive)

    sensitive = load.reader.sensitive
    chunks = map(unpack, stage.chunks(load.database, load.journal.current))
    return read_ahead(map(joined, runs_of(load, chunks, _MOST_JOINED)))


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
