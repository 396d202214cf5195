"""What every layout provides, and what those of text files share."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

lazy import pyarrow as pa

from tminus.batch.values.fields import Field, Shape
from tminus.batch.values.items import Rows
from tminus.batch.values.spellings import DateOrder, Spelling
from tminus.core.errors import BadFile, UsageError
from tminus.files.layouts.blocks import Block, Header, read_blocks
from tminus.files.layouts.header import MOST_LINES_ABOVE
lazy from tminus.batch.values.convert import convert

_HEAD_BYTES = 256 << 10
_OTHER_FORMATS = {
    b"PK\x03\x04": "is a workbook or a zip archive, not text; read it with Xlsx(), or name it .zip",
    b"\x1f\x8b\x08": "is a gzip archive, not text; name it .gz",
    b"PAR1\x15": "is a Parquet file, not text; read it with Parquet()",
}


@dataclass(frozen=True, kw_only=True)
class BaseLayout(ABC):
    decimal_mark: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    zone: str | None = None  # of times that state no offset

    gives_batches: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.decimal_mark not in (None, ".", ",") or self.date_order not in (None, "DMY", "MDY"):
            raise UsageError('decimal_mark must be "." or ",", and date_order "DMY" or "MDY"')
        try:
            if self.zone:
                ZoneInfo(self.zone)
        except ZoneInfoNotFoundError, ValueError:
            raise UsageError(f"the zone {self.zone!r} is unknown; write it as in Asia/Shanghai") from None

    @abstractmethod
    def header(self, path: Path, shape: Shape) -> Header: ...

    @abstractmethod
    def blocks(self, path: Path, header: Header, shape: Shape, offset: int, line: int) -> Iterator[Block]: ...

    @abstractmethod
    def reparse(self, text: str, header: Header, shape: Shape, line: int) -> Block:
        """Read what `Block.raw` gave, once a person has mended it."""

    def spelling(self, header: Header) -> Spelling:
        return Spelling(
            self.decimal_mark, self.date_order, self.zone, dot_is_decimal=header.dialect.separator == ","
        )

    def convert(self, values: Any, field: Field, spelling: Spelling) -> tuple[pa.Array, dict[int, str]]:
        return convert(values, field, spelling)

    def deliver(self, rows: pa.RecordBatch, shape: Shape) -> Rows:
        return rows


@dataclass(frozen=True)
class Head:
    """The first lines of a text file."""

    lines: list[bytes]  # in UTF-8
    starts: list[int]  # of each line and the one after, in the file's own bytes
    newline: str


@dataclass(frozen=True, kw_only=True)
class TextLayout(BaseLayout):
    encoding: str = "utf-8"
    skip_lines: int = 0  # at the top

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.skip_lines <= MOST_LINES_ABOVE:
            raise UsageError(f"skip_lines must lie between 0 and {MOST_LINES_ABOVE}")
        try:
            has_plain_line_ends = b"\r\n".decode(self.encoding, "replace") == "\r\n"
        except LookupError:
            raise UsageError(f"the encoding {self.encoding!r} is unknown") from None
        if not has_plain_line_ends:
            raise UsageError(f"the encoding {self.encoding!r} is not supported; convert the files to UTF-8")

    @abstractmethod
    def parse(self, raw: bytes, header: Header, shape: Shape, first_line: int, is_last: bool) -> Block:
        """`raw` holds whole lines, in the file's encoding."""

    def blocks(self, path: Path, header: Header, shape: Shape, offset: int, line: int) -> Iterator[Block]:
        def parse(raw: bytes, first_line: int, is_last: bool) -> Block:
            return self.parse(raw, header, shape, first_line, is_last)

        return read_blocks(path, parse, header.dialect.newline.encode(), offset, line)

    def reparse(self, text: str, header: Header, shape: Shape, line: int) -> Block:
        return self.parse(text.encode(self.reading_codec) + b"\n", header, shape, line, is_last=True)

    @cached_property
    def codec(self) -> str:
        """The encoding, without a byte order mark."""
        return codecs.lookup(self.encoding).name.removesuffix("-sig")

    @property
    def reading_codec(self) -> str:
        """Files that are said to be GBK hold names that only GB18030, which includes it, can spell."""
        return "gb18030" if self.codec in ("gbk", "gb2312") else self.codec

    def to_utf8(self, raw: bytes) -> bytes:
        """Bytes that are wrong in the file's encoding come out as wrong in UTF-8, on the same line."""
        if self.codec == "utf-8":
            return raw
        return raw.decode(self.reading_codec, "surrogateescape").encode("utf-8", "surrogatepass")

    def head(self, path: Path) -> Head:
        """From the line after those to skip."""
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if cure := next((cure for mark, cure in _OTHER_FORMATS.items() if head.startswith(mark)), None):
            raise BadFile(path.name, cure)
        if head.startswith(codecs.BOM_UTF8) and self.codec != "utf-8":
            raise BadFile(path.name, f"says that it is UTF-8, not {self.encoding}; set the layout's encoding")
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise BadFile(path.name, "is UTF-16, which tminus does not read; have it saved as CSV UTF-8")
        start = len(head) - len(text := head.removeprefix(codecs.BOM_UTF8))
        newline, most = (
            b"\r" if b"\r" in head and b"\n" not in head else b"\n",
            self.skip_lines + MOST_LINES_ABOVE + 2,
        )
        pieces = text.split(newline, most)
        whole = pieces if len(head) < _HEAD_BYTES and len(pieces) <= most else pieces[:-1]
        if len(whole) < self.skip_lines:
            raise BadFile(path.name, f"lacks the {self.skip_lines} lines that the layout passes over")
        starts = list(accumulate((len(raw) + 1 for raw in whole), initial=start))
        return Head(
            list(map(self.to_utf8, whole[self.skip_lines :])), starts[self.skip_lines :], newline.decode()
        )
