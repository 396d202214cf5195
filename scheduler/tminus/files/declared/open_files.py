"""A reader's files, where the layout is declared: they are audited before the first chunk."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from tminus.batch.values.fields import Shape
from tminus.core.accounting import Json
from tminus.core.errors import BadFile
from tminus.core.logs import log
from tminus.core.parameters import BUSINESS_DATE
from tminus.files.contents import Contents
from tminus.files.declared.audit import Audit
from tminus.files.declared.layout import Layout
from tminus.files.declared.reading import Reading
from tminus.files.declared.sidecars import Delivery
from tminus.files.open_files import OpenFiles
from tminus.files.pattern import Pattern
from tminus.store.checkpoints import digest
lazy from tminus.files.layouts.xlsx import Xlsx


def is_summary(layout: Layout, name: str) -> bool:
    return bool(layout.summary and Pattern("", layout.summary.pattern).matches(name.rpartition("/")[2]))


def _save_sheet(layout: Layout, workbook: Path, text: Path) -> None:
    if layout.is_fixed or not layout.has_quotes:
        raise BadFile(
            workbook.name, "is a workbook, but the layout is for text without quotes; have that sent"
        )
    sheet = Xlsx(layout.sheet, decimal_mark=layout.decimal_mark)
    sheet.save_as_text(workbook, text, layout.separator or ",", layout.encoding)


class DeclaredFiles(OpenFiles):
    def __init__(
        self,
        day: Contents,
        mine: Sequence[int],
        layout: Layout,
        shape: Shape,
        allow_repeats: bool,
        parameters: Mapping[str, Any],
    ) -> None:
        self._declared, self._parameters = layout, parameters
        self._date = found if type(found := parameters.get(BUSINESS_DATE.name)) is date else None
        self._states: dict[str, Json] | None = None
        rows = [index for index in mine if not is_summary(layout, day.listing[index].name)]
        day = day.with_sheets_as_text(partial(_save_sheet, layout))
        super().__init__(day, rows, Reading.of(layout, self._date), shape, allow_repeats)
        self.sensitive |= {
            name
            for column in layout.named.values()
            if column.sensitive
            for name in (column.name, column.stored)
        }

    def skip_audit(self) -> None:
        """For a preview, which goes on to list the bad rows of files that are refused."""
        self._states = {}

    def _begin(self, position: Json | None) -> tuple[Reading, Json]:
        day, layout = self._day, self._declared
        spans_files = layout.has_parts or layout.summary or layout.marker or layout.from_parameters
        files = [day.whole(index) for index in (range(len(day.listing)) if spans_files else self._mine)]
        audited = digest(*(file.sha256 or "" for file in files))
        if self._states is None and (position or {}).get("audited") != audited:
            firsts = {file.sha256: file.name for file in reversed(files)}
            paths = {file.name: Path(file.path or "") for file in files if firsts[file.sha256] == file.name}
            delivery = Delivery(
                {name: path for name, path in paths.items() if not is_summary(layout, name)},
                {name: path for name, path in paths.items() if is_summary(layout, name)},
                {path.name: path for path in (day.markers() if layout.marker else ())},
                {path.name: path for path in (day.as_sent() if spans_files else ())},
                day.is_whole,
            )
            self._states = Audit(layout, self._parameters, day.check).run(delivery)
            log.info("files checked", files=len(files), totals=len(layout.totals))
        if position or not self._mine:
            state = (position or {}).get("state")
        else:
            state = (self._states or {}).get(day.listing[self._mine[0]].name)
        names = {Path(file.path or ""): file.name for file in files}
        return Reading.of(layout, self._date, state, bool(position), names), {"audited": audited}
