"""Parquet: a row's number stands for its line."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

lazy import pyarrow as pa
lazy from pyarrow import parquet

from tminus.batch.values.fields import Kind, Shape
from tminus.batch.values.texts import as_full_texts
from tminus.core.errors import BadFile, UsageError
from tminus.files.damage import blaming
from tminus.files.layouts.blocks import Block, Header, place_names
from tminus.files.layouts.dialect import Dialect
from tminus.files.layouts.tabular import RowBlock, TabularLayout

_BLOCK_ROWS = 10_000
_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class Parquet(TabularLayout):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decimal_mark == ",":
            raise UsageError("the decimal mark of Parquet is the dot")

    def header(self, path: Path, shape: Shape) -> Header:
        with blaming(path.name, "cannot be read as Parquet"):
            schema = parquet.read_schema(path)
        columns, unused = place_names(path.name, schema.names, shape, None, "the file")
        for field in shape.fields:
            if (
                field.kind == Kind.DECIMAL
                and field.name in columns
                and pa.types.is_floating(schema.types[columns[field.name]])
            ):
                raise BadFile(
                    path.name,
                    f"holds {field.input_name} as floats, which are inexact; have it written as decimals",
                )
        return Header(Dialect(",", len(schema)), columns, unused=unused, line=1)

    def blocks(self, path: Path, header: Header, shape: Shape, offset: int, line: int) -> Iterator[Block]:
        with (
            blaming(path.name, "cannot be read as Parquet"),
            parquet.ParquetFile(
                path, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            ) as file,
        ):
            sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
            starts = list(accumulate(sizes, initial=0))
            for group, start in enumerate(starts[:-1]):
                if starts[group + 1] <= offset:
                    continue
                for batch in file.iter_batches(_BLOCK_ROWS, [group], use_threads=False):
                    if start + batch.num_rows > offset:
                        batch.validate(full=True)
                        lines = range(start + 1, start + 1 + batch.num_rows)
                        cells = partial(_cells, batch, lines[0])
                        yield RowBlock(
                            b"",
                            lines[0],
                            texts=batch,
                            lines=lines,
                            offset=start,
                            done=start / starts[-1],
                            cells=cells,
                        )
                    start += batch.num_rows


def _cells(batch: pa.RecordBatch, first_line: int, line: int) -> list[str | None]:
    return [as_full_texts(column)[0].as_py() for column in batch.slice(line - first_line, 1).columns]
