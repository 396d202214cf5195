"""What the layouts share whose files are not text. A reject shows its row as a line of CSV."""

import csv
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

lazy import pyarrow as pa

from tminus.batch.values.fields import Field, Shape
from tminus.batch.values.spellings import Spelling
from tminus.batch.values.texts import shown
from tminus.files.layouts.base import BaseLayout
from tminus.files.layouts.blocks import Block, Header
lazy from tminus.batch.values.fit import fit_column
lazy from tminus.files.layouts import records


@dataclass(kw_only=True)
class RowBlock(Block):
    cells: Callable[[int], Iterable[str | None]]  # by line

    @property
    def size(self) -> int:
        return int(self.texts.nbytes)

    def raw(self, line: int) -> str:
        return shown(as_csv(self.cells(line)))


@dataclass(frozen=True, kw_only=True)
class TabularLayout(BaseLayout):
    def reparse(self, text: str, header: Header, shape: Shape, line: int) -> Block:
        return records.parse(text.encode() + b"\n", header, "utf-8", line, is_last=True)

    def convert(self, values: Any, field: Field, spelling: Spelling) -> tuple[pa.Array, dict[int, str]]:
        return fit_column(values, field, spelling)


def as_csv(cells: Iterable[str | None]) -> str:
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
