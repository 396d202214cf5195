"""Finds the file and the line of a statement's row in the kept files, where its table does not say."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Table

from tminus.batch.job import Job
from tminus.batch.steps import chunk_step_in
from tminus.batch.values.fields import Field, Kind, Shape
from tminus.batch.values.hashes import hashes_of
from tminus.batch.values.texts import as_texts
from tminus.core.errors import BadFile
from tminus.core.settings import Settings
from tminus.files.layouts.base import BaseLayout
from tminus.files.named import opened
from tminus.files.reader import MultiFileReader
from tminus.reconcile.buckets import Buckets
from tminus.reconcile.entries import Half
from tminus.reconcile.sides import KEY_MARK
from tminus.sql.writer import TableWriter
lazy from tminus.files.declared.open_files import is_summary
lazy from tminus.files.declared.reading import Reading


@dataclass(frozen=True)
class Loader:
    """The step that filled the statement's table."""

    reader: MultiFileReader
    writer: TableWriter

    @classmethod
    def of(cls, job: Job, source: Table | str, is_named: bool) -> Loader | None:
        """Unless the job `is_named` as the side's loader, a step counts only if its table is the side's."""
        steps = filter(None, map(chunk_step_in, job.steps.values()))
        found = [
            cls(step.input, step.output)
            for step in steps
            if isinstance(step.input, MultiFileReader) and isinstance(step.output, TableWriter)
        ]
        named = [each for each in found if str(each.writer.table).lower() in str(source).lower()]
        return next(iter(named or found * is_named), None)

    def identity(self, has: Callable[[str], bool], key: Sequence[str]) -> list[str]:
        """The columns that tell its rows apart: the table's own key, or else the match key."""
        table = self.writer.table
        own = self.writer.key or (
            [column.name for column in table.primary_key] if isinstance(table, Table) else []
        )
        filled = [name for name, filler in self.writer.columns.items() if not isinstance(filler, str)]
        own = [name for name in own if name not in ("business_date", "account", *filled)]
        return own if own and all(map(has, own)) else list(key)


class Origins:
    """A hash and a line for each row, on disk."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._blocks, self._files = Buckets(scratch), list[str]()

    def read(
        self,
        loader: Loader,
        identity: Sequence[str],
        kept: dict[Path, str],
        day: date,
        settings: Settings,
        check: Callable[[], None],
    ) -> None:
        headers = {name: filler for name, filler in loader.writer.columns.items() if isinstance(filler, str)}
        fields = tuple(Field(name, Kind.TEXT, header=headers.get(name, "")) for name in identity)
        for file, lines, columns in _columns(loader, Shape("the statement", fields), kept, day, settings):
            check()
            texts = [as_texts(each).fill_null("") for each in columns]
            hashes = hashes_of(texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, KEY_MARK))
            numbers = pa.arange(lines.start, lines.stop) if isinstance(lines, range) else pa.array(lines)
            self._blocks.put(len(self._files), pa.record_batch({"hash": hashes, "line": numbers}))
            self._files.append(file)

    def fill_in(self, halves: Sequence[Half]) -> None:
        if not (self._files and (halves := [half for half in halves if half.identity and not half.file])):
            return
        wanted, found = hashes_of(pa.array([half.identity for half in halves])), defaultdict(list)
        for number, file in enumerate(self._files):
            rows: Any = self._blocks.take(number)
            for row in rows.filter(pc.is_in(rows["hash"], wanted)).to_pylist():
                found[row["hash"]].append((file, row["line"]))
        for half, hashed in zip(halves, wanted.to_pylist(), strict=True):
            # Where a table has no key of its own, rows that share the match key take its lines in turn.
            half.file, half.line = found[hashed].pop(0) if found[hashed] else (None, None)


def _columns(
    loader: Loader, shape: Shape, kept: dict[Path, str], day: date, settings: Settings
) -> Iterator[tuple[str, Sequence[int], list[Any]]]:
    files, given = loader.reader.files, loader.reader.layout
    source = name if (name := getattr(files, "source", None)) in settings.sources else None
    with opened(list(kept), settings, source, getattr(files, "members", "*"), digests=kept) as contents:
        layout = given if isinstance(given, BaseLayout) else Reading.of(given, day)
        for file in contents.listing:
            if isinstance(given, BaseLayout) or not is_summary(given, file.name):
                try:
                    header = layout.header(path := Path(file.path or ""), shape)
                except BadFile:
                    continue  # a marker, or a file of another step
                for block in layout.blocks(path, header, shape, header.offset, header.line):
                    if block.lines:
                        columns = (block.column(header.columns[field.name]) for field in shape.fields)
                        typed = zip(columns, shape.fields, strict=True)
                        yield (
                            file.name,
                            block.lines,
                            [layout.convert(*each, layout.spelling(header))[0] for each in typed],
                        )
