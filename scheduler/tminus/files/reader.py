"""MultiFileReader: a Fetch's files, in name order, as one stream of chunks."""

from bisect import bisect_left
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, zip_longest
from pathlib import Path

from tminus.batch.chunks import ChangedInput, Chunk
from tminus.batch.context import JobContext
from tminus.batch.fields import Shape
from tminus.core.accounting import Json, LoadedFile
from tminus.core.errors import BadFile, UsageError
from tminus.core.logs import log
from tminus.files.day import DayFiles
from tminus.files.dialect import Dialect
from tminus.files.fetch import Fetch
from tminus.files.header import Header, read_header
from tminus.files.items import Basket, Items
from tminus.files.layout import Delimited
from tminus.files.records import Block, parse, read_blocks
from tminus.store.database import Database
from tminus.store.executions import instance_name
from tminus.store.journal import loaded_by_others


@dataclass(frozen=True)
class MultiFileReader:
    files: Fetch
    layout: Delimited = field(default_factory=Delimited)

    def __post_init__(self) -> None:
        if not isinstance(self.files, Fetch) or not isinstance(self.layout, Delimited):
            raise UsageError(
                "MultiFileReader takes a Fetch and a layout, as in MultiFileReader(files, Delimited())"
            )

    def open(self, context: JobContext, shape: Shape, database: Database) -> "OpenFiles":
        day = self.files.files(context)
        for file in day.listing:
            if not file.size:
                day.blame(file.name)
                raise BadFile(
                    file.name, "has zero bytes; a day without rows still has a header. Have it sent again"
                )
        if not self.files.allow_repeats:
            _refuse_repeats(context, day, database)
        return OpenFiles(self, day, shape)

    def reread(self, shape: Shape, file: LoadedFile, line: int, text: str) -> Chunk:
        header = Header(Dialect(**file.layout["dialect"]), file.layout["columns"])
        block = parse(text.encode() + b"\n", header, self.layout, line, is_last=True)
        if len(block.lines) + len(block.faults) != 1:
            fault = "must be exactly one row; to drop it, use --dismiss"
            block = replace(block, texts=block.texts.slice(0, 0), lines=(), faults={line: fault})
        basket = Basket(1)
        basket.add(Items(file.name, block, header, self.layout, shape), 0)
        return basket.chunk(None)


def _refuse_repeats(context: JobContext, day: DayFiles, database: Database) -> None:
    """Only a file of the same size can be the same, so most loads need not wait for their hashes here."""
    sizes = {file.size for file in day.listing}
    others = database.read(lambda c: loaded_by_others(c, context.job_name, context.parameters.key, sizes))
    by_content, suspect_sizes = {other.sha256: other for other in others}, {other.size for other in others}
    for index, file in enumerate(day.listing):
        if file.size in suspect_sizes and (other := by_content.get(day.whole(index).sha256)):
            day.blame(file.name)
            loader = instance_name(context.job_name, other.instance)
            raise BadFile(
                file.name,
                f"has the same content as {other.name}, which {loader} loaded; "
                "have the right file sent, or set allow_repeats=True on the Fetch",
            )


class OpenFiles:
    def __init__(self, reader: MultiFileReader, day: DayFiles, shape: Shape) -> None:
        self._reader, self._day, self._shape = reader, day, shape
        self._unused: set[str] = set()

    def verify(self, loaded: Sequence[LoadedFile]) -> None:
        names = [file.name for file in self._day.listing]
        for index, (old, name) in enumerate(zip_longest(loaded, names[: len(loaded)])):
            if old.name not in names:
                problem = f"{old.name} is gone, but rows of it are loaded"
            elif old.name != name:
                problem = f"{name} is new, and sorts before {old.name}, of which rows are loaded"
            elif old.sha256 != self._day.whole(index).sha256:
                problem = f"{name} has changed since rows of it were loaded"
            else:
                continue
            raise ChangedInput(
                f"{problem}; to load the date again from the start, add --reload --reason TEXT"
            )

    def chunks(self, size: int, position: Json | None) -> Generator[Chunk, None, None]:
        try:
            yield from self._chunks(size, position)
        except BadFile as error:
            self._day.blame(error.file)
            raise

    def _chunks(self, size: int, position: Json | None) -> Iterator[Chunk]:
        listing, layout = self._day.listing, self._reader.layout
        first = [file.name for file in listing].index(position["file"]) if position else 0
        seen = {self._day.whole(index).sha256 for index in range(first)}
        total, passed = sum(file.size for file in listing), sum(file.size for file in listing[:first])
        columns = position["columns"] if position else None
        basket, resume = Basket(size), position
        for index in range(first, len(listing)):
            file = self._day.whole(index)
            assert file.path
            assert file.sha256
            header = self._header(Path(file.path), columns)
            columns, is_copy = sorted(header.columns), file.sha256 in seen
            seen.add(file.sha256)
            # A position is a block's beginning, which can be sought, and the next line to read in that block.
            position = resume or {"file": file.name, "offset": header.offset, "line": header.line, "next": 0}
            position = position | {"sha256": file.sha256, "columns": columns}
            has_rows, blocks = _peek(
                read_blocks(Path(file.path), layout, header, position["offset"], position["line"])
            )
            if not resume:
                is_exclusive = has_rows and not is_copy and not self._reader.files.allow_repeats
                how = {"dialect": asdict(header.dialect), "columns": header.columns}
                basket.files.append(LoadedFile(file.name, file.size, file.sha256, is_exclusive, how))
            if is_copy and has_rows:
                log.warning("a second copy of a file counts as duplicates", file=file.name)
            for block in blocks:
                items = Items(file.name, block, header, layout, self._shape)
                start = bisect_left(items.lines, position["next"])
                while start < len(items.lines):
                    start = basket.add(items, start, is_copy)
                    place = {
                        "offset": block.offset,
                        "line": block.first_line,
                        "next": items.lines[start - 1] + 1,
                    }
                    position = position | place
                    if not basket.room:
                        yield basket.chunk(position, (passed + block.offset) / total)
                        basket = Basket(size)
            passed, resume = passed + file.size, None
        if basket.files or not basket.is_empty:
            yield basket.chunk(position, 1)

    def _header(self, path: Path, columns: list[str] | None) -> Header:
        header = read_header(path, self._reader.layout, self._shape)
        fixed = {field.name for field in self._shape.fields if field.fixed is not None}
        if columns is not None and (differing := (set(columns) ^ header.columns.keys()) - fixed):
            problem = f"differs from the date's earlier files in the column {', '.join(sorted(differing))}"
            raise BadFile(path.name, f"{problem}; all files of a date need the same columns", header.line - 1)
        if unused := [name for name in header.unused if name not in self._unused]:
            self._unused.update(unused)
            log.warning("no column takes these headers", headers=", ".join(unused), table=self._shape.target)
        return header


def _peek(blocks: Iterator[Block]) -> tuple[bool, Iterator[Block]]:
    """Whether there is any item, and the blocks from the first that has one."""
    first = next((block for block in blocks if block.lines or block.faults), None)
    return first is not None, chain([first] if first else [], blocks)
