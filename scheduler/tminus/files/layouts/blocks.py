"""What a layout makes of a file: a header, and then blocks of records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

lazy import pyarrow as pa

from tminus.batch.values.fields import Shape
from tminus.core.accounting import Json
from tminus.core.errors import BadFile
from tminus.core.names import repeated
from tminus.files.layouts.dialect import Dialect
lazy from tminus.batch.values.matching import Mismatch, match

BLOCK_BYTES = 2 << 20
LONGEST_RECORD = 1 << 20
MOST_COLUMNS = 1000

# A dataclass evaluates its annotations, which would import Arrow where a job is only defined.
type Typed = tuple[tuple[int, str, pa.DataType], ...]
type Batch = pa.RecordBatch


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    columns: dict[str, int]  # by name, where a value stands: the shape's fields, and others if it takes all
    text: bytes = b""
    unused: tuple[str, ...] = ()
    offset: int = 0  # of the first record: in the file's own bytes, or in whatever else the layout seeks by
    line: int = 0
    typed: Typed = ()  # place, pattern and type of what Arrow may convert
    state: Json | None = None  # as a block's, at the top of the file
    notes: Json = field(default_factory=dict)  # what else it takes to read one of its lines again


def place_names(
    file: str, names: Sequence[str], shape: Shape, line: int | None, subject: str
) -> tuple[dict[str, int], tuple[str, ...]]:
    """A header's `columns` and `unused`."""
    if len(names) > MOST_COLUMNS:
        raise BadFile(file, f"has more than the {MOST_COLUMNS} columns that tminus reads", line)
    if shape.takes_all and repeated(name for name in names if "\ufffd" in name):
        raise BadFile(file, "is in another encoding; name it, as in gbk or latin-1", line)
    try:
        columns, unused = match(names, shape)
    except Mismatch as mismatch:
        raise BadFile(file, f"{subject} {mismatch}", line) from None
    if not shape.takes_all:
        return columns, unused
    for name in unused:
        if name.strip() in columns:
            raise BadFile(file, f"{subject} names {name} twice; remove or rename one", line)
        columns[name.strip()] = names.index(name)
    return columns, ()


@dataclass
class Block:
    data: bytes  # UTF-8
    first_line: int
    line_count: int = 0
    lines_left_over: int = 0
    texts: Batch = None  # a row for each sound record; a column of plain values may have its type
    lines: Sequence[int] = ()  # on which each of them begins
    faults: dict[int, str] = field(default_factory=dict)  # by line
    spans: dict[int, int] = field(default_factory=dict)  # how many lines a record has, if several
    offset: int = 0
    done: float = 0  # the share of the file before it
    state: Json | None = None  # what the layout must know of the lines before, to begin here
    problems: dict[int, tuple[str, str]] = field(default_factory=dict)  # by a sound line: column, reason
    sensitive: dict[str, Any] = field(default_factory=dict)  # by column, as the file writes them
    decode: Callable[[bytes], bytes] | None = None  # if `data` is not in UTF-8 yet

    @cached_property
    def physical(self) -> list[bytes]:
        return (self.decode(self.data) if self.decode else self.data).split(b"\n")[:-1]

    @property
    def size(self) -> int:
        return len(self.data)

    def column(self, place: int) -> Any:
        return self.texts.column(place)

    def raw(self, line: int) -> str:
        start = line - self.first_line
        text = b"\n".join(self.physical[start : start + self.spans.get(line, 1)]).removesuffix(b"\r")
        return text.decode(errors="backslashreplace").replace("\0", "\\x00")


def read_blocks(
    path: Path, parse: Callable[[bytes, int, bool], Block], newline: bytes, offset: int, line: int
) -> Iterator[Block]:
    """From a line's beginning on. Where the blocks are cut makes no difference to the records."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while offset < size:
            file.seek(offset)
            raw = file.read(BLOCK_BYTES)
            is_last = offset + len(raw) >= size
            if not is_last:
                raw = raw[: raw.rfind(newline) + 1]
            elif not raw.endswith(newline):
                raw += newline
            if newline != b"\n":
                raw = raw.replace(newline, b"\n")
            block = parse(raw, line, is_last) if raw else None
            if block is None or not block.line_count:
                raise BadFile(
                    path.name, f"has a line of over {LONGEST_RECORD >> 20} MiB; is it a text file?", line
                )
            block.offset, block.done = offset, offset / size
            yield block
            left_over = block.lines_left_over
            offset += len(raw.rsplit(b"\n", left_over + 1)[0]) + 1 if left_over else len(raw)
            line += block.line_count


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
