"""Sorts a side's rows into buckets by key, on disk once there are many, so that one bucket fits in memory."""

from collections import defaultdict
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.hashes import hashes_of
from tminus.batch.values.texts import as_texts

_BITS = 7
BUCKETS = range(1 << _BITS)
_MOST_HELD = 50_000  # rows


class Buckets:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._held = file, list[pa.RecordBatch]()
        self._places: dict[int, list[tuple[int, int]]] = defaultdict(list)

    @property
    def is_small(self) -> bool:
        return not self._places

    def add(self, rows: pa.RecordBatch) -> None:
        self._held.append(rows)
        if sum(map(len, self._held)) >= _MOST_HELD:
            self.spill()

    def spill(self) -> None:
        if not sum(map(len, self._held)):
            return
        rows, self._held = pa.concat_batches(self._held), []
        # Rows without a key are spread too, and those that are alike stay together.
        keys = (
            pc.coalesce(rows["key"], as_texts(rows["amount"]), "") if rows["key"].null_count else rows["key"]
        )
        numbers = pc.shift_right(hashes_of(keys), pa.scalar(64 - _BITS, pa.uint64()))
        order = pc.sort_indices(numbers)
        rows, start = rows.take(order), 0
        for each in pc.value_counts(numbers.take(order)).to_pylist():
            self.put(each["values"], rows.slice(start, each["counts"]))
            start += each["counts"]

    def put(self, number: int, rows: pa.RecordBatch) -> None:
        self._schema, piece = rows.schema, rows.serialize()
        self._places[number].append((self._file.tell(), piece.size))
        self._file.write(piece)

    def take(self, number: int | None) -> pa.RecordBatch | None:
        """None stands for all, while it is small."""
        pieces = list(self._held) if number is None else []
        for offset, size in self._places.get(number, ()) if number is not None else ():
            self._file.seek(offset)
            pieces.append(pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), self._schema))
        return pa.concat_batches(pieces) if pieces else None
