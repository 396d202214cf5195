"""Reads a date's files once before any row is written, and refuses them unless all that they state holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Context, localcontext
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tminus.core.accounting import Json
from tminus.core.errors import BadFile, NotYet
from tminus.core.masking import masked
from tminus.files.declared import keys, sidecars
from tminus.files.declared.columns import LINE
from tminus.files.declared.facts import Facts
from tminus.files.declared.layout import Layout
from tminus.files.declared.ledger import Ledger, Unfinished, shown
from tminus.files.declared.reading import NoHeader, Reading
from tminus.files.declared.scanner import Sheet
from tminus.files.declared.sidecars import Delivery
from tminus.files.declared.tallies import measures_of, tally


class Audit:
    def __init__(self, layout: Layout, parameters: Mapping[str, Any], check: Callable[[], None]) -> None:
        """`check` raises if the work should stop."""
        self._layout, self._parameters, self._check = layout, parameters, check
        self._facts, self._ledger = Facts(layout, parameters), Ledger(layout)
        self._measures = measures_of(layout)
        self._key = () if LINE in layout.key else layout.key
        self._hashes: list[pa.Array] = []

    def run(self, delivery: Delivery) -> dict[Path, Json]:
        """Returns the state that each file begins with."""
        layout, reading, states = self._layout, Reading.of(self._layout, self._facts.day), {}
        with localcontext(Context(prec=60)):
            for path in delivery.files:
                states[path] = reading.state
                self._read(reading, path)
            if delivery.files:
                self._end_batches(delivery.files[-1].name, delivery.is_whole)
            self._check_sidecars(reading, delivery)
            sidecars.check_parameters(layout, self._parameters, self._ledger)
        if len(suspects := keys.repeated(self._hashes)):
            self._refuse_conflicts(delivery.files, suspects)
        return states

    def _read(self, reading: Reading, path: Path) -> None:
        layout, file, facts, ledger = self._layout, path.name, self._facts, self._ledger
        needed = [name for total in self._measures for name in total.inputs]
        only = layout.with_inputs([*needed, *self._key, *(column.name for column in facts.columns), ""])
        try:
            head = reading.open(path)
        except NoHeader:
            if layout.has_parts and self._is_a_later_part(reading, path):
                raise NotYet(f"{file} is a later part, and the first is not there yet") from None
            raise
        if named := reading.name_event(file):
            facts.see_event(named, file)
        ledger.begin_file(file)
        in_file: Sequence[str] = ()
        for sheet in reading.sheets(path, head, only):
            self._check()
            for event in sheet.events:
                facts.see_event(event, file)
            tallies, in_file = tally(layout, self._measures, sheet), sheet.columns_in_file
            if self._key and sheet.lines:
                self._hashes.append(keys.hashes_of(keys.keys_of(sheet.cells)))
            self._refuse_faults(sheet, file)
            facts.see_rows(sheet, file)
            ledger.add(tallies, sheet.events)
        ledger.end_file()
        facts.end_file(file)
        self._check_balances(file, in_file)

    def _is_a_later_part(self, reading: Reading, path: Path) -> bool:
        tags = [
            record.tag for record in self._layout.records if any(c.states == "part" for c in record.columns)
        ]
        first = next((line for line in reading.head(path).lines if line.strip()), b"")
        return first.lstrip(b'"').startswith(tuple(tag.encode() for tag in tags))

    def _refuse_faults(self, sheet: Sheet, file: str) -> None:
        """Without totals, a bad row is left to the skip limit, unless it may be where the file was cut."""
        problems = {
            sheet.lines[row]: " ".join(why) for row, why in (sheet.cells.problems | sheet.settle()).items()
        }
        last = max(
            [*sheet.lines[-1:], *sheet.faults, *(event.line for event in sheet.events[-1:])], default=0
        )
        if self._measures and (bad := problems | sheet.faults) and min(bad) != last:
            cure = "the totals cannot be checked, so nothing is loaded"
            raise BadFile(file, f"{bad[min(bad)]}. As it stands {cure}", min(bad))
        if sheet.is_last and last in sheet.faults:
            raise BadFile(
                file, f"is cut short, as its last line {sheet.faults[last]}; have it sent again", last
            )
        if self._measures and (bad := problems | sheet.faults):
            raise BadFile(file, f"{bad[last]}. As it stands the totals cannot be checked", last)

    def _end_batches(self, file: str, is_whole: bool) -> None:
        try:
            self._ledger.end_batches(file)
        except Unfinished as unfinished:
            if is_whole:
                raise
            raise NotYet(f"{file} is not the last part: {str(unfinished).partition(', so it')[0]}") from None

    def _check_balances(self, file: str, in_file: Sequence[str]) -> None:
        layout = self._layout
        lacking = {column.name for column in layout.in_file} - set(in_file)
        for total in layout.balances:
            for (measure, group), figure in self._ledger.by_file[file].items():
                if (
                    measure == total.measure
                    and figure
                    and not lacking & layout.with_inputs(total.formula.names)
                ):
                    what = f"{total}{f' in {group}' if group else ''}"
                    raise BadFile(
                        file, f"{what} must be 0, but {shown(figure)} was found, so it is cut or wrong"
                    )

    def _check_sidecars(self, reading: Reading, delivery: Delivery) -> None:
        layout, given = self._layout, (self._ledger, self._facts, delivery)
        for path in delivery.markers if layout.marker else ():
            sidecars.check_sidecar(reading, path, layout.marker, *given)
        if layout.summary and (len(delivery.files) != 1 or not layout.summary.only_for_parts):
            if not delivery.summaries and not layout.summary.only_for_parts:
                raise NotYet(f"no summary matches {layout.summary.pattern} yet")
            for path in delivery.summaries:
                sidecars.check_summary(reading, path, *given)

    def _refuse_conflicts(self, files: Sequence[Path], suspects: pa.Array) -> None:
        """A row that comes twice is a duplicate. With other values, neither can be trusted."""
        first: dict[str, tuple[str, int, int]] = {}
        for file, line, key, values in self._rows_of(files, suspects):
            other, its_line, its_values = first.setdefault(key, (file, line, values))
            if its_values != values:
                is_hidden = any(self._layout.named[name].sensitive for name in self._key)
                text = key.replace("\0", ", ").strip(", ")
                where = f"line {its_line}" + f" of {other}" * (other != file)
                raise BadFile(
                    file,
                    f"the key {masked(text) if is_hidden else text} stands in {where} too, with other "
                    "values; nothing is loaded. Have it corrected, or if both are real, "
                    f"add {LINE!r} to the layout's key",
                    line,
                )

    def _rows_of(self, files: Sequence[Path], suspects: pa.Array) -> Iterator[tuple[str, int, str, int]]:
        reading = Reading.of(self._layout, self._facts.day)
        for path in files:
            for sheet in reading.sheets(path, reading.open(path), None):
                self._check()
                if not sheet.lines:
                    continue
                found = keys.keys_of(sheet.cells)
                if len(rows := pc.indices_nonzero(pc.is_in(keys.hashes_of(found), suspects))):
                    columns = [sheet.cells[name].take(rows).to_pylist() for name in self._layout.named]
                    for row, key, *values in zip(
                        rows.to_pylist(), found.take(rows).to_pylist(), *columns, strict=True
                    ):
                        if row not in sheet.cells.problems:
                            yield path.name, sheet.lines[row], key, hash(repr(values))
