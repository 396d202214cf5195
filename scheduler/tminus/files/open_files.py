"""A reader's files while a step runs: which are loaded, and the chunks from a position on."""

from bisect import bisect_left
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

from tminus.batch.chunks import ChangedInput, Chunk, OpenReader
from tminus.batch.values.fields import Shape, normalise
from tminus.core.accounting import Json, LoadedFile
from tminus.core.errors import BadFile
from tminus.core.logs import log
from tminus.files.contents import Contents
from tminus.files.items import Basket, Items
from tminus.files.layouts.base import BaseLayout
from tminus.files.layouts.blocks import Block, Header
from tminus.files.layouts.totals import without_totals

_CURE = "to load the date again from the start, add --reload --reason TEXT"


def refuse_changed(day: Contents, loaded: Sequence[LoadedFile]) -> None:
    places = {file.name: index for index, file in enumerate(day.listing)}
    for old in loaded:
        if old.name not in places:
            raise ChangedInput(f"{old.name} is gone, but rows of it are loaded; {_CURE}")
        if old.sha256 != day.whole(places[old.name]).sha256:
            raise ChangedInput(f"{old.name} has changed since rows of it were loaded; {_CURE}")


class OpenFiles(OpenReader):
    def __init__(
        self, day: Contents, mine: Sequence[int], layout: BaseLayout, shape: Shape, allow_repeats: bool
    ) -> None:
        self._day, self._mine, self._layout, self._shape = day, mine, layout, shape
        self._allow_repeats = allow_repeats
        self._unused: set[str] = set()
        self.sensitive = frozenset(field.name for field in shape.fields if field.sensitive)

    def verify(self, loaded: Sequence[LoadedFile]) -> None:
        refuse_changed(self._day, loaded)
        for old, index in zip(loaded, self._mine, strict=False):
            if (name := self._day.listing[index].name) != old.name:
                raise ChangedInput(
                    f"{name} is new, and sorts before {old.name}, of which rows are loaded; {_CURE}"
                )

    def chunks(self, size: int, position: Json | None) -> Generator[Chunk]:
        try:
            yield from self._chunks(size, position)
        except BadFile as error:
            self._day.blame(error.file)
            raise

    def _begin(self, position: Json | None) -> tuple[BaseLayout, Json]:
        """What reads the files from there, and what each position is to remember."""
        return self._layout, {}

    def _chunks(self, size: int, position: Json | None) -> Iterator[Chunk]:
        listing, shape, mine = self._day.listing, self._shape, self._mine
        layout, remembered = self._begin(position)
        first = [file.name for file in listing].index(position["file"]) if position else min(mine, default=0)
        seen = {listing[index].sha256 or self._day.whole(index).sha256 for index in range(first)}
        total, passed = (sum(listing[at].size for at in mine if at < end) for end in (len(listing), first))
        columns = position["columns"] if position else None
        basket, resume = Basket(size, layout, shape), position
        for index in (index for index in mine if index >= first):
            file = self._day.whole(index)
            assert file.path
            assert file.sha256
            header = self._header(layout, Path(file.path), columns)
            columns, is_copy = sorted(header.columns), file.sha256 in seen
            seen.add(file.sha256)
            # A position is a block's beginning, which can be sought, and the next line to read in that block.
            position = resume or {"file": file.name, "offset": header.offset, "line": header.line, "next": 0}
            position = position | {"sha256": file.sha256, "columns": columns} | remembered
            position |= {"state": header.state} if header.state else {}
            has_rows, blocks = _peek(
                layout.blocks(Path(file.path), header, shape, position["offset"], position["line"])
            )
            if not resume:
                is_exclusive = has_rows and not is_copy and not self._allow_repeats
                how = {"dialect": asdict(header.dialect), "columns": header.columns, **header.notes}
                how |= {"state": header.state} if header.state else {}
                basket.files.append(LoadedFile(file.name, file.size, file.sha256, is_exclusive, how))
            if is_copy and has_rows:
                log.warning("a second copy of a file counts as duplicates", file=file.name)
            for block in without_totals(blocks):
                items = Items(file.name, block, header, layout, shape)
                start = bisect_left(items.lines, position["next"])
                while start < len(items.lines):
                    start = basket.add(items, start, is_copy)
                    position = position | {"offset": block.offset, "line": block.first_line}
                    position |= {"state": block.state} if block.state else {}
                    position["next"] = items.lines[start - 1] + 1
                    if not basket.room:
                        yield basket.chunk(position, (passed + block.done * file.size) / total)
                        basket = Basket(size, layout, shape)
            passed, resume = passed + file.size, None
        if basket.files or not basket.is_empty:
            yield basket.chunk(position, 1)

    def _header(self, layout: BaseLayout, path: Path, columns: list[str] | None) -> Header:
        header = layout.header(path, self._shape)
        if columns is not None:
            spelled = {normalise(name): name for name in columns if name not in header.columns}
            header = replace(
                header,
                columns={spelled.get(normalise(name), name): place for name, place in header.columns.items()},
            )
            fixed = {field.name for field in self._shape.fields if field.fixed is not None}
            if differing := (set(columns) ^ header.columns.keys()) - fixed:
                problem = (
                    f"differs from the date's earlier files in the column {', '.join(sorted(differing))}"
                )
                raise BadFile(
                    path.name, f"{problem}; all files of a date need the same columns", header.line - 1
                )
        if unused := [name for name in header.unused if name not in self._unused]:
            self._unused.update(unused)
            log.warning("no column takes these headers", headers=", ".join(unused), table=self._shape.target)
        return header


def _peek(blocks: Iterator[Block]) -> tuple[bool, Iterator[Block]]:
    """Whether there is any item, and the blocks from the first that has one."""
    first = next((block for block in blocks if block.lines or block.faults), None)
    return first is not None, chain([first] if first else [], blocks)
