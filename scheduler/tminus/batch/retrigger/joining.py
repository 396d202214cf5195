"""Joins small chunks, for work on one connection whose server would be idle between them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

lazy import pyarrow as pa

from tminus.batch.chunks import Chunk, Origin
from tminus.batch.load import Load

_MOST_BYTES = 8 << 20


def runs_of(load: Load, chunks: Iterable[Chunk], most: int) -> Iterator[list[Chunk]]:
    """Of chunks that have nothing but rows. Users' code gets each by itself, in the size that it set."""
    most = 1 if load.step.processors or load.writer.calls_user_code else most
    run: list[Chunk] = []
    for chunk in chunks:
        if run and not _fits(chunk, run):
            yield run
            run = []
        run.append(chunk)
        if len(run) == most:
            yield run
            run = []
    if run:
        yield run


def _fits(chunk: Chunk, run: list[Chunk]) -> bool:
    rows, first = chunk.rows, run[0].rows
    return (
        isinstance(rows, pa.RecordBatch)
        and isinstance(first, pa.RecordBatch)
        and (len(run) + 1) * rows.nbytes <= _MOST_BYTES
        and chunk.typed_for is run[0].typed_for
        and chunk.sensitive == run[0].sensitive
        and rows.schema == first.schema
    )


def joined(run: list[Chunk]) -> Chunk:
    if len(run) == 1:
        return run[0]
    starts, origins = [0, *accumulate(len(chunk.rows) for chunk in run)], [chunk.origin for chunk in run]

    def origin(row: int) -> Origin:
        which = bisect_right(starts, row) - 1
        return origins[which](row - starts[which])

    return replace(run[0], rows=pa.concat_batches([chunk.rows for chunk in run]), origin=origin)
