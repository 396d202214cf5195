"""A reload's chunks on their way into the stage table, and out again."""

import json
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import accumulate

import pyarrow as pa
from sqlalchemy import Connection

from tminus.batch.chunks import Chunk, Origin, Outcome, Sink
from tminus.batch.load import Load
from tminus.batch.retrigger.ahead import read_ahead
from tminus.batch.values.items import to_batch
from tminus.core.accounting import Json
from tminus.store import stage

_MOST_JOINED = 10
_JOINED_BYTES = 8 << 20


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
    # A swap has one connection, whose server is idle between chunks. Users' code gets the size that it set.
    has_user_code = load.step.processors or load.writer.calls_user_code
    return read_ahead(chunks if has_user_code else map(_joined, _runs(chunks)))


def _runs(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    run: list[Chunk] = []
    for chunk in chunks:
        if run and (
            len(run) == _MOST_JOINED
            or (len(run) + 1) * to_batch(chunk.rows).nbytes > _JOINED_BYTES
            or chunk.typed_for is not run[0].typed_for
            or to_batch(chunk.rows).schema != to_batch(run[0].rows).schema
        ):
            yield run
            run = []
        run.append(chunk)
    if run:
        yield run


def _joined(run: list[Chunk]) -> Chunk:
    starts, origins = [0, *accumulate(len(chunk.rows) for chunk in run)], [chunk.origin for chunk in run]

    def origin(row: int) -> Origin:
        which = bisect_right(starts, row) - 1
        return origins[which](row - starts[which])

    return replace(run[0], rows=pa.concat_batches([chunk.rows for chunk in run]), origin=origin)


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
