"""FileWriter: which file, in which layout, and where it goes afterwards."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from tminus.batch.chunks import Redo, Writer
from tminus.batch.code.faults import Faults
from tminus.batch.context import StepContext
from tminus.core.errors import UsageError
from tminus.files.layouts.base import BaseLayout
from tminus.files.layouts.delimited import Delimited
from tminus.files.output.encoders import DelimitedEncoder, Encoder, FixedWidthEncoder, JsonLinesEncoder
from tminus.files.output.upload import Upload
from tminus.files.pattern import fill_path, names_in
from tminus.store.database import Database
lazy from tminus.files.layouts.fixed_width import FixedWidth
lazy from tminus.files.layouts.json_lines import JsonLines
lazy from tminus.files.layouts.parquet import Parquet
lazy from tminus.files.output.open_file import OpenFile
lazy from tminus.files.output.parquet import ParquetEncoder

Lines = str | Sequence[str] | Callable[..., Any] | None


@dataclass(frozen=True)
class FileWriter(Writer):
    """Writes one file, which appears under its name only when it is whole."""

    path: str | Path  # may name parameters in braces; a relative one starts at the workspace
    layout: BaseLayout = field(default_factory=Delimited)
    _: KW_ONLY
    columns: Sequence[str] = ()  # which of the items' values, in which order
    header: Lines = None  # in place of the line of names; a function may take the step
    footer: Lines = None
    line_end: str = "\n"
    guard_formulas: bool = True  # an apostrophe before text that a spreadsheet would run
    upload: Upload | None = None

    def __post_init__(self) -> None:
        names_in(str(self.path))
        if isinstance(self.columns, str) or self.line_end not in ("\n", "\r\n"):
            raise UsageError(
                'FileWriter\'s columns are a list of names, and its line_end is "\\n" or "\\r\\n"'
            )
        self._encoder()

    @property
    def needs_database(self) -> bool:
        return False

    @property
    def redo(self) -> Redo:
        return Redo.REWRITE

    def paths(self, step: StepContext) -> list[Path]:
        template = str(self.path)
        if step.partition_name and not names_in(template) & {"partition", *step.partition}:
            raise UsageError(f"each partition needs a file of its own; put {{partition}} into {template!r}")
        return [step.job.repository.settings.path(str(fill_path(template, step.values)))]

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenFile:
        [path] = self.paths(faults.step)
        if path.is_dir():
            raise UsageError(f"{path} is a folder; give the FileWriter the name of a file")
        return OpenFile(self, faults.step, path, self._encoder())

    def _encoder(self) -> Encoder:
        if isinstance(self.layout, Delimited):
            return DelimitedEncoder(self.layout, self.columns, self.line_end, self.guard_formulas)
        if isinstance(self.layout, FixedWidth):
            if self.columns:
                raise UsageError("a FixedWidth layout names the columns itself; leave out columns=")
            return FixedWidthEncoder(self.layout, self.line_end)
        if isinstance(self.layout, JsonLines):
            if self.layout.codec != "utf-8":
                raise UsageError("JSON Lines are written in UTF-8")
            return JsonLinesEncoder(self.columns)
        if isinstance(self.layout, Parquet):
            if self.header or self.footer:
                raise UsageError("a Parquet file has no header and no footer")
            return ParquetEncoder(self.columns)
        raise UsageError("a FileWriter's layout is Delimited(), FixedWidth(...), JsonLines() or Parquet()")
