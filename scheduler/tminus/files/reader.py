"""MultiFileReader: a date's files, in name order, as one stream of chunks."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import ClassVar

from tminus.batch.chunks import Chunk, Reader, empty_chunk
from tminus.batch.code.faults import Faults
from tminus.batch.context import JobContext, StepContext
from tminus.batch.values.fields import PYTHON_TYPES, Shape, field_for
from tminus.core.accounting import Json, LoadedFile, Reject
from tminus.core.errors import BadFile, UsageError
from tminus.core.masking import HIDDEN_LINE
from tminus.files.fetch import Files, as_files
from tminus.files.layouts.base import BaseLayout
from tminus.files.layouts.blocks import Header
from tminus.files.layouts.delimited import Delimited
from tminus.files.layouts.dialect import Dialect
from tminus.files.pattern import names_in
from tminus.store.database import Database
from tminus.store.executions import instance_name
from tminus.store.journal import loaded_by_others
lazy from tminus.files.contents import Contents
lazy from tminus.files.declared.layout import Layout
lazy from tminus.files.declared.open_files import DeclaredFiles
lazy from tminus.files.declared.reading import Reading
lazy from tminus.files.items import Basket, Items
lazy from tminus.files.open_files import OpenFiles, refuse_changed

_FILE = "file"  # the value by which a partition names its file


@dataclass(frozen=True)
class MultiFileReader(Reader):
    files: Files | str | Path
    layout: BaseLayout | Layout = field(default_factory=Delimited)
    _: KW_ONLY
    types: Mapping[str, type] = field(default_factory=dict)  # by name, where the writer's would not do

    def __post_init__(self) -> None:
        as_files(self.files)
        if not (isinstance(self.layout, BaseLayout) or isinstance(self.layout, Layout)):  # noqa: SIM101 (lazy)
            raise UsageError(
                "MultiFileReader takes files and a layout, as in MultiFileReader(files, Delimited())"
            )
        if getattr(self.layout, "marker", None) and not as_files(self.files).marker:
            raise UsageError('the layout reads totals from a marker, so name one, as in marker="{file}.ok"')
        for name in (name for name, kind in self.types.items() if kind not in PYTHON_TYPES):
            raise UsageError(
                f"the type of {name} must be one of {', '.join(kind.__name__ for kind in PYTHON_TYPES)}"
            )

    @property
    def is_repeatable(self) -> bool:
        return not isinstance(self.layout, BaseLayout) or self.layout.gives_batches

    def open(self, faults: Faults, shape: Shape, database: Database) -> OpenFiles:
        step, files = faults.step, as_files(self.files)
        day = files.contents(step)
        mine = self._share_of(step, day)
        for file in (day.listing[index] for index in mine):
            if not file.size:
                day.blame(file.name)
                raise BadFile(
                    file.name,
                    "has zero bytes; a day without rows has a header or an empty line. Have it sent again",
                )
        if not files.allow_repeats:
            _refuse_repeats(step.job, day, mine, database)
        if isinstance(self.layout, BaseLayout):
            return OpenFiles(day, mine, self.layout, self._typed(shape), files.allow_repeats)
        return DeclaredFiles(day, mine, self.layout, self._typed(shape), files.allow_repeats, step.parameters)

    def before_partitions(self, step: StepContext, names: Set[str], loaded: Sequence[LoadedFile]) -> None:
        if not self._differs_by(names):
            day = as_files(self.files).contents(step)
            day.whole(-1)
            refuse_changed(day, loaded)

    def reread(self, shape: Shape, file: LoadedFile | None, line: int, text: str) -> Chunk:
        if file is None:
            return super().reread(shape, file, line, text)
        header, shape = Header(Dialect(**file.layout["dialect"]), file.layout["columns"]), self._typed(shape)
        if isinstance(self.layout, BaseLayout):
            layout = self.layout
        else:
            day = file.layout["day"] and date.fromisoformat(file.layout["day"])
            layout = Reading.of(self.layout, day, file.layout["state"])
            header = layout.for_mending(file.name, shape)
        try:
            block = layout.reparse(text, header, shape, line)
            fault = "must be exactly one row; to drop it, dismiss it" * (
                len(block.lines) + len(block.faults) != 1
            )
        except UnicodeEncodeError as error:
            fault = f"has a character that {error.encoding} lacks"
        if fault:
            return replace(
                empty_chunk(), unreadable=[Reject(file.name, line, None, fault, text, HIDDEN_LINE)]
            )
        basket = Basket(1, layout, shape)
        basket.add(Items(file.name, block, header, layout, shape), 0)
        return basket.chunk(None)

    def _typed(self, shape: Shape) -> Shape:
        fields = [field_for(name, kind) for name, kind in self.types.items()]
        return shape.with_fields(list(filter(None, fields))) if fields else shape

    def _differs_by(self, names: Set[str]) -> bool:
        return bool(names_in(as_files(self.files).template) & {"partition", *names})

    def _share_of(self, step: StepContext, day: Contents) -> range:
        names = [file.name for file in day.listing]
        if not step.partition_name or self._differs_by(step.partition.keys()):
            return range(len(names))
        if step.partition.get(_FILE) not in names:
            raise UsageError(
                f'each partition must name one of the reader\'s files as "{_FILE}", as ByFile does, '
                "or the reader's pattern must hold one of its values"
            )
        return range(index := names.index(step.partition[_FILE]), index + 1)


@dataclass(frozen=True)
class ByFile:
    """A partitioner: one partition for each file."""

    files: Files | str | Path
    is_asked_again: ClassVar[bool] = True

    def __call__(self, step: StepContext) -> dict[str, Json]:
        return {file.name: {_FILE: file.name} for file in as_files(self.files).contents(step).listing}


def _refuse_repeats(job: JobContext, day: Contents, mine: range, database: Database) -> None:
    """Only a file of the same size can be the same, so most loads need not wait for their hashes here."""
    sizes = {day.listing[index].size for index in mine}
    others = database.read(lambda c: loaded_by_others(c, job.name, job.parameters.key, sizes))
    by_content, suspect_sizes = {other.sha256: other for other in others}, {other.size for other in others}
    for index in mine:
        file = day.listing[index]
        if file.size in suspect_sizes and (other := by_content.get(day.whole(index).sha256)):
            day.blame(file.name)
            raise BadFile(
                file.name,
                f"has the same content as {other.name}, which {instance_name(job.name, other.instance)} "
                "loaded; "
                "have the right file sent, or set allow_repeats=True on the Fetch or LocalFiles",
            )
