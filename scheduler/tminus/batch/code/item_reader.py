"""ItemReader: any iterable as a step's input."""

import re
import zlib
from collections import abc
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from tminus.batch.chunks import ChangedInput, Chunk, OpenReader, Reader
from tminus.batch.code.faults import Faults, reason_of
from tminus.batch.listeners import arguments_taken, taking_any
from tminus.batch.values.fields import Shape
from tminus.batch.values.texts import shown
from tminus.core.accounting import Json, Reject
from tminus.core.errors import UsageError
from tminus.store.database import Database
lazy from tminus.batch.values import models
lazy from tminus.batch.values.copies import copied


def _content(unknown: Any) -> Any:
    """What an object holds, in a form that is the same in another process."""
    if isinstance(unknown, abc.Mapping):
        return dict(unknown)
    if isinstance(unknown, abc.Sequence) and not isinstance(unknown, str):
        return list(unknown)
    public = {name: value for name, value in getattr(unknown, "__dict__", {}).items() if name[0] != "_"}
    return public or re.sub(r" at 0x\w+", "", repr(unknown))


_encode = msgspec.json.Encoder(enc_hook=_content, order="deterministic").encode
_encode_any_keys = msgspec.msgpack.Encoder(enc_hook=_content).encode
_UNENCODABLE = (TypeError, ValueError, OverflowError, RecursionError)


@dataclass(frozen=True)
class ItemReader(Reader):
    """Reads a collection, or what a function returns or yields. The function may take the step."""

    source: Iterable[Any] | Callable[..., Iterable[Any]]
    _: KW_ONLY
    mapper: Callable[[Any], Any] | None = None  # its errors can be skipped and retried
    consumes: bool = False  # the source gives only what is still to do, so a restart passes over nothing

    def __post_init__(self) -> None:
        if isinstance(self.source, str | bytes) or not (
            callable(self.source) or isinstance(self.source, Iterable)
        ):
            raise UsageError(
                "a reader is an iterable, a function, a MultiFileReader or a QueryReader, found "
                f"{self.source!r}"
            )
        if isinstance(self.source, Iterator):
            raise UsageError(
                "an iterator can be read only once, so a restart would find it empty; "
                "give the function that makes it, as in reader=rows or reader=lambda: rows(path)"
            )

    @property
    def can_start_over(self) -> bool:
        return not self.consumes

    def open(self, faults: Faults, shape: Shape, database: Database) -> OpenReader:
        if faults.step.partition_name and not (callable(self.source) and arguments_taken(self.source)):
            raise UsageError("each partition would read every item; read with a function that takes the step")
        return _OpenItems(self, faults)


class Progress:
    """How many items have been read, and a checksum of them: a restart must find the same ones first."""

    def __init__(self, position: Json | None, advice: str) -> None:
        self.count = self.checksum = 0
        self._committed = position or {"items": 0, "checksum": 0}
        self._advice = advice

    @property
    def position(self) -> Json:
        return {"items": self.count, "checksum": self.checksum}

    def add(self, count: int, data: bytes | memoryview) -> None:
        self.count += count
        self.checksum = zlib.crc32(data, self.checksum)

    def add_items(self, items: list[Any]) -> None:
        try:
            self.add(len(items), _encode(items)[1:-1] + b"," if items else b"")
        except _UNENCODABLE:
            if len(items) == 1:
                self.count += 1
                with suppress(*_UNENCODABLE):
                    self.add(0, _encode_any_keys(items))
            else:
                for item in items:
                    self.add_items([item])

    def pass_over(self, take: Callable[[int], object], size: int) -> None:
        """`take` reads up to a number of items, and adds them."""
        while (left := self._committed["items"] - self.count) and take(min(left, size)):
            pass
        if self.position != self._committed:
            raise ChangedInput(
                f"the first {self._committed['items']:,} items are not those that were committed, so going "
                f"on could lose or double some; {self._advice}"
            )


class Mapping:
    """Makes a chunk of items. One that the mapper cannot read takes no room in it."""

    def __init__(self, mapper: Callable[[Any], Any] | None, faults: Faults, source: str) -> None:
        self._map = models.maker(mapper) if models.is_model(mapper) else mapper
        self._faults, self._source = faults, source

    def chunk(
        self, take: Callable[[int], list[Any]], size: int, first: int, position: Callable[[], Json]
    ) -> Chunk | None:
        given, items, places, rejects = list[Any](), list[Any](), list[int](), list[Reject]()
        while len(items) < size > len(rejects) - 100 and (more := take(size - len(items))):
            if self._map is None:
                items += more
                places += range(len(given), len(given) + len(more))
            for place, item in enumerate(more if self._map else (), len(given)):
                try:
                    items.append(self._faults.attempt(partial(self._mapped, item)))
                    places.append(place)
                except Exception as error:
                    self._faults.step.hooks.call("on_read_error", self._faults.step, error)
                    if not self._faults.skips(error):
                        raise
                    rejects.append(Reject(self._source, first + place, None, reason_of(error), shown(item)))
            given += more
        if not given:
            return None
        return Chunk(
            items,
            lambda row: (self._source, first + places[row], shown(given[places[row]])),
            position(),
            rejects,
        )

    def _mapped(self, item: Any) -> Any:
        assert self._map
        return self._map(copied(item))


class _OpenItems(OpenReader):
    def __init__(self, reader: ItemReader, faults: Faults) -> None:
        self._reader, self._faults = reader, faults

    def chunks(self, size: int, position: Json | None) -> Generator[Chunk]:
        step, source = self._faults.step, self._reader.source
        mapping = Mapping(self._reader.mapper, self._faults, step.name)
        progress = Progress(
            position, "give the same items in the same order, or set consumes=True on the ItemReader"
        )
        items = iter(taking_any(source)(step) if callable(source) else source)

        def take(count: int) -> list[Any]:
            # An iterator that has raised may be dead, and would then pass for one that has ended.
            try:
                taken = list(map(copied, islice(items, count)))  # a source may fill one dict again and again
            except Exception as error:
                step.hooks.call("on_read_error", step, error)
                raise
            progress.add_items(taken)
            return taken

        try:
            if self._reader.consumes:
                progress.count = (position or {}).get("items", 0)
            else:
                progress.pass_over(take, size)
            while chunk := mapping.chunk(take, size, progress.count + 1, lambda: progress.position):
                yield chunk
        finally:
            if isinstance(items, Generator):
                items.close()
