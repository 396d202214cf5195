"""The right day: what a file says of its date, account and part, held against the run."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.texts import as_texts
from tminus.core.errors import BadFile, NotYet
from tminus.core.masking import masked
from tminus.core.parameters import ACCOUNT, BUSINESS_DATE
from tminus.files.declared.columns import Column
from tminus.files.declared.events import Event
from tminus.files.declared.layout import Layout
from tminus.files.declared.scanner import Sheet


class Facts:
    def __init__(self, layout: Layout, parameters: Mapping[str, Any]) -> None:
        self._layout = layout
        day, account = parameters.get(BUSINESS_DATE.name), layout.account or parameters.get(ACCOUNT.name)
        self.day: date | None = day if type(day) is date else None
        wanted = {"date": self.day, "account": account and str(account)}
        self._wanted = {fact: value for fact, value in wanted.items() if value and fact in layout.checks}
        self.columns = [column for column in layout.columns if column.states in self._wanted]
        self._days = Counter[date]()
        self._parts: dict[int, str] = {}

    def see_event(self, event: Event, file: str) -> None:
        for column, value in zip(event.record.fields, event.values, strict=True):
            if isinstance(column, Column) and column.states and value is not None:
                if column.states == "part":
                    self._see_part(int(value), file)
                self._compare(
                    column, value.date() if isinstance(value, datetime) else value, file, event.line
                )

    def see_rows(self, sheet: Sheet, file: str) -> None:
        """Of several columns that state one fact, the first that the file has."""
        for fact in self._wanted if sheet.lines else ():
            column = next(
                (c for c in self.columns if c.states == fact and c.name in sheet.columns_in_file), None
            )
            if column and fact == "date":
                counts = pc.value_counts(self._dates(sheet.cells[column.name]).drop_null())
                self._days.update({each["values"]: each["counts"] for each in counts.to_pylist()})
            elif column:
                values = as_texts(sheet.cells[column.name])
                if len(others := pc.indices_nonzero(pc.not_equal(values, self._wanted[fact]))):
                    self._compare(
                        column, values[others[0].as_py()].as_py(), file, sheet.lines[others[0].as_py()]
                    )

    def end_file(self, file: str) -> None:
        """A few rows of the days around are usual."""
        days, self._days = self._days, Counter()
        for day, count in days.most_common(1):
            if self.day and count > days[self.day]:
                raise self._wrong(file, f"{count:,} of its {days.total():,} rows are of {day}", "date", None)

    def _dates(self, values: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(values.type):
            if values.type.tz:
                values = pc.local_timestamp(values.cast(pa.timestamp("us", self._layout.zone or "UTC")))
            end = time.fromisoformat(self._layout.day_ends)
            late = timedelta(hours=end.hour, minutes=end.minute)
            shift = timedelta(1) - late if end.hour >= 12 else -late
            values = pc.add(values, pa.scalar(shift, pa.duration("us")))
        return values.cast(pa.date32(), safe=False)

    def _see_part(self, part: int, file: str) -> None:
        if (other := self._parts.setdefault(part, file)) != file:
            raise BadFile(file, f"is part {part}, and so is {other}; let the pattern name one version only")
        if part != len(self._parts):
            raise NotYet(f"{file} is part {part}, but part {len(self._parts)} is not there yet")

    def _compare(self, column: Column, value: Any, file: str, line: int) -> None:
        fact = column.states or ""
        if fact in self._wanted and str(value) != str(self._wanted[fact]):
            stated = masked(str(value)) if column.sensitive else value
            raise self._wrong(file, f"states the {fact} {stated}", fact, line)

    def _wrong(self, file: str, finding: str, fact: str, line: int | None) -> BadFile:
        cure = f"have the right file sent, or take {fact!r} out of the layout's checks"
        return BadFile(file, f"{finding}, but this run is for {self._wanted[fact]}; {cure}", line)
