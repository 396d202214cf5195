"""Processors: functions that change or filter each item, or a whole Arrow batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from tminus.batch.chunks import Chunk, Origin, Problems
from tminus.batch.code.faults import Faults, reason_of
from tminus.batch.listeners import arguments_taken, check_function
from tminus.batch.values.fields import Shape
from tminus.batch.values.items import Unpacked, to_batch, to_items
from tminus.batch.values.texts import shown
from tminus.core.errors import UsageError
lazy from tminus.batch.values import models
lazy from tminus.batch.values.copies import fresh_items

ROW = "_row"  # the column by which a batch's rows are known again


@dataclass(frozen=True)
class PerBatch:
    """Marks a processor that takes and returns an Arrow batch. The annotation pa.RecordBatch does so too."""

    function: Callable[..., Any]


Processor = Callable[..., Any] | PerBatch


def chain_of(step: str, given: Processor | Sequence[Processor] | None) -> list[Processor]:
    chain: list[Any] = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    for link in chain:
        check_function(
            f"a processor of the step {step!r}", link.function if isinstance(link, PerBatch) else link
        )
    return chain


class Processing:
    """A step's chain of processors at work."""

    def __init__(self, chain: Sequence[Processor], faults: Faults) -> None:
        self._faults = faults
        self._links = [self._link(processor) for processor in chain]
        first = models.first_annotation(chain[0]) if chain and callable(chain[0]) else None
        self._model = first if models.is_model(first) else None

    def shape_for_reader(self, writers: Shape) -> Shape:
        """The first in line states the types."""
        if self._model:
            return models.shape_of(self._model)
        return writers.loosened() if self._links else writers

    def __call__(self, chunk: Chunk) -> Chunk:
        try:
            for link in self._links:
                if len(chunk.rows):
                    chunk = link(chunk)
        except StopIteration as error:  # it would pass for the end of the input
            raise RuntimeError("a processor raised StopIteration").with_traceback(
                error.__traceback__
            ) from None
        return chunk

    def _link(self, processor: Processor) -> Callable[[Chunk], Chunk]:
        function = processor.function if isinstance(processor, PerBatch) else processor
        takes, step = models.first_annotation(function), self._faults.step
        call: Callable[[Any], Any] = (
            (lambda item: function(item, step)) if arguments_taken(function) == 2 else function
        )
        if isinstance(processor, PerBatch) or takes is pa.RecordBatch:
            return partial(self._per_batch, call)
        if models.is_model(takes):
            make = models.maker(takes)
            return partial(self._per_item, lambda item: call(make(item)))
        return partial(self._per_item, call)

    def _per_item(self, function: Callable[[Any], Any], chunk: Chunk) -> Chunk:
        step, items, results, problems = self._faults.step, fresh_items(chunk.rows), list[Any](), Problems()

        def settle(row: int, failed: Exception | None) -> None:
            results.append(None)
            try:
                results[row] = self._faults.attempt(
                    lambda: self._undoing(function, _fresh(chunk, row)), failed
                )
            except Exception as error:
                problems[row] = self._skip_or_raise(_fresh(chunk, row), error)

        waiting = iter(items)
        while (start := len(results)) < len(items):
            before = step.snapshot()
            try:
                for item in waiting:
                    results.append(function(item))
            except Exception as failed:
                culprit = len(results)
                if step.snapshot() != before:  # to take back its share alone, the others' must be made again
                    step.restore(before)
                    del results[start:]
                    for row in range(start, culprit):
                        settle(row, None)
                settle(culprit, failed)
        kept = [row for row, result in enumerate(results) if result is not None]
        rows = results if len(kept) == len(results) else [results[row] for row in kept]
        rows = items.followed_by(rows, kept) if isinstance(items, Unpacked) else rows
        return _processed(chunk, rows, lambda row: chunk.origin(kept[row]), problems)

    def _per_batch(self, function: Callable[[Any], Any], chunk: Chunk) -> Chunk:
        batch = to_batch(chunk.rows)
        parts, problems = list[pa.RecordBatch](), Problems()
        waiting = [batch.append_column(ROW, pa.arange(0, batch.num_rows))]
        while waiting:
            given = waiting.pop()
            try:
                parts.append(_numbered(given, self._faults.attempt(partial(self._undoing, function, given))))
            except Exception as error:
                if given.num_rows == 1 or not self._faults.skips(error):
                    problems[given[ROW][0].as_py()] = self._skip_or_raise(given, error)
                else:
                    waiting += given[given.num_rows // 2 :], given[: given.num_rows // 2]
        if len(parts) > 1:
            parts = (
                pa.concat_tables(map(pa.table, parts), promote_options="permissive")
                .combine_chunks()
                .to_batches()
            )
        if not parts:
            return _processed(chunk, [], chunk.origin, problems)
        numbers, rows = parts[0][ROW], parts[0].drop_columns(ROW)

        def origin(row: int) -> Origin:
            if numbers[row].is_valid:
                return chunk.origin(numbers[row].as_py())
            return self._faults.step.name, 0, shown(to_items(rows[row : row + 1])[0])

        return _processed(chunk, rows, origin, problems)

    def _undoing(self, function: Callable[[Any], Any], given: Any) -> Any:
        with self._faults.step.undoing_on_error():
            return function(given)

    def _skip_or_raise(self, item: Any, error: Exception) -> tuple[None, str]:
        self._faults.step.hooks.call("on_process_error", self._faults.step, item, error)
        if not self._faults.skips(error):
            raise error
        return None, reason_of(error)


def _fresh(chunk: Chunk, row: int) -> Any:
    """A failed attempt may have changed its item half way."""
    return fresh_items(chunk.rows[row : row + 1])[0]


def _numbered(given: pa.RecordBatch, result: Any) -> pa.RecordBatch:
    if isinstance(result, pa.Table):
        result = pa.record_batch([column.combine_chunks() for column in result.columns], result.schema)
    if not isinstance(result, pa.RecordBatch):
        raise UsageError(
            f"a batch processor must return an Arrow batch or table, found {type(result).__name__}"
        )
    has_numbers = ROW in result.schema.names
    if result.num_rows > given.num_rows or (
        has_numbers and pc.count_distinct(result[ROW]).as_py() < result.num_rows
    ):
        raise UsageError("a batch processor may drop rows but not add any, as each must be accounted for")
    if has_numbers:
        return result
    unknown = pa.nulls(result.num_rows, pa.int64())
    return result.append_column(ROW, given[ROW] if result.num_rows == given.num_rows else unknown)


def _processed(chunk: Chunk, rows: Any, origin: Callable[[int], Origin], problems: Problems) -> Chunk:
    return replace(
        chunk,
        rows=rows,
        origin=origin,
        typed_for=None,
        filtered=chunk.filtered + len(chunk.rows) - len(rows) - len(problems),
        unprocessed=[*chunk.unprocessed, *chunk.rejects(problems)],
    )
