"""Reads a date's files once before any row is written, and refuses them unless all that they state holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Context, Decimal, localcontext
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values import hashes
from tminus.batch.values.texts import as_texts
from tminus.core.accounting import Json, figure_text
from tminus.core.errors import BadFile, NotYet
from tminus.core.logs import log
from tminus.core.masking import masked
from tminus.files.declared import sidecars
from tminus.files.declared.cells import Cells
from tminus.files.declared.columns import LINE
from tminus.files.declared.facts import Facts
from tminus.files.declared.layout import Layout
from tminus.files.declared.ledger import Ledger, Unfinished
from tminus.files.declared.reading import NoHeader, Reading
from tminus.files.declared.scanner import Sheet
from tminus.files.declared.sidecars import Delivery, Sidecars
from tminus.files.declared.tallies import measures_of, tally
from tminus.store.log_store import FILE_TOTALS

_MOST_SHOWN = 20


class Audit:
    def __init__(self, layout: Layout, parameters: Mapping[str, Any], check: Callable[[], None]) -> None:
        """`check` raises if the work should stop."""
        self._layout, self._parameters, self._check = layout, parameters, check
        self._facts, self._ledger = Facts(layout, parameters), Ledger(layout)
        self._measures = measures_of(layout)
        self._key = () if LINE in layout.key else layout.key
        self._hashes: list[pa.Array] = []

    def run(self, delivery: Delivery) -> dict[str, Json]:
        """Returns the state that each file begins with."""
        self._names = {path: name for name, path in delivery.files.items()}
        reading, states = Reading.of(self._layout, self._facts.day, names=self._names), {}
        with localcontext(Context(prec=60)):
            for name, path in delivery.files.items():
                states[name] = reading.state
                self._read(reading, path)
            if delivery.files:
                self._end_batches(next(reversed(list(delivery.files))), delivery.is_whole)
            Sidecars(reading, self._ledger, self._facts, delivery).check()
            sidecars.check_parameters(self._layout, self._parameters, self._ledger)
        if len(suspects := hashes.repeated(self._hashes)):
            self._refuse_conflicts(suspects)
        return states

    def _read(self, reading: Reading, path: Path) -> None:
        layout, file, facts, ledger = self._layout, self._names[path], self._facts, self._ledger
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
        elif layout.file_name:
            log.warning("this name is not as the layout's file_name says, so it is not checked", file=file)
        ledger.begin_file(file)
        in_file: Sequence[str] = ()
        has_rows = False
        for sheet in reading.sheets(path, head, only):
            self._check()
            for event in sheet.events:
                facts.see_event(event, file)
            tallies, in_file = tally(layout, self._measures, sheet), sheet.columns_in_file
            if self._key and sheet.lines:
                self._hashes.append(hashes.hashes_of(_keys_of(sheet.cells)))
            self._refuse_faults(sheet, file)
            facts.see_rows(sheet, file)
            ledger.add(tallies, sheet.events)
            has_rows |= bool(sheet.lines)
        is_narrow = {column.name for column in layout.in_file} - {"", *in_file}
        if layout.has_header and is_narrow and not has_rows and len(head.lines) == reading.memory.top.above:
            raise BadFile(file, "ends within its header, so it is cut short; have it sent again")
        ledger.end_file()
        facts.end_file(file)
        self._check_balances(file, in_file)
        measured = {total.measure: total for total in self._measures}
        if totals := [
            f"{measured[measure].within(group)}: {figure_text(Decimal(figure))}"
            for (measure, group), figure in ledger.by_file[file].items()
        ]:
            log.debug(FILE_TOTALS, file=file, totals="; ".join(totals[:_MOST_SHOWN]))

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
        bad = problems | sheet.faults if self._measures else {}
        if sheet.is_last and last in sheet.faults and min(bad, default=last) == last:
            raise BadFile(
                file,
                f"is cut short, as its last line {sheet.faults[last]}; have it sent again, "
                "or if that line states totals, declare it in records=",
                last,
            )
        if bad:
            raise BadFile(
                file, f"{bad[min(bad)]}. So the totals cannot be checked, and nothing is loaded", min(bad)
            )

    def _end_batches(self, file: str, is_whole: bool) -> None:
        try:
            self._ledger.end_batches(file)
        except Unfinished as unfinished:
            if is_whole:
                raise
            raise NotYet(f"{file} is not the last part: {unfinished.finding}") from None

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
                    finding = f"{total.within(group)} must be 0, but {figure_text(figure)} was found"
                    raise BadFile(file, f"{finding}, so it is cut or wrong")

    def _refuse_conflicts(self, suspects: pa.Array) -> None:
        """An equal row is a duplicate, unless its file's totals count both: the table would fall short."""
        first: dict[str, tuple[str, int, int]] = {}
        has_totals = len(self._layout.totals) > len(self._layout.balances) + len(self._layout.from_parameters)
        for file, line, key, values in self._rows_of(suspects):
            other, its_line, its_values = first.setdefault(key, (file, line, values))
            if its_values != values or (has_totals and other == file and its_line != line):
                is_hidden = any(self._layout.named[name].sensitive for name in self._key)
                text = key.replace("\0", ", ").strip(", ")
                where = f"line {its_line}" + f" of {other}" * (other != file)
                how = "with other values" if its_values != values else "and the totals count both"
                raise BadFile(
                    file,
                    f"the key {masked(text) if is_hidden else text} stands in {where} too, {how}; nothing is "
                    f"loaded. Have it corrected, or if both are real, add {LINE!r} to the layout's key",
                    line,
                )

    def _rows_of(self, suspects: pa.Array) -> Iterator[tuple[str, int, str, int]]:
        reading = Reading.of(self._layout, self._facts.day, names=self._names)
        for path, file in self._names.items():
            for sheet in reading.sheets(path, reading.open(path), None):
                self._check()
                if not sheet.lines:
                    continue
                found = _keys_of(sheet.cells)
                if len(rows := pc.indices_nonzero(pc.is_in(hashes.hashes_of(found), suspects))):
                    names = sorted({*self._layout.named, *sheet.columns_in_file})
                    columns = [sheet.cells[name].take(rows).to_pylist() for name in names]
                    keys = found.take(rows).to_pylist()
                    for row, key, *values in zip(rows.to_pylist(), keys, *columns, strict=True):
                        if row not in sheet.cells.problems:
                            yield file, sheet.lines[row], key, hash(repr(values))


def _keys_of(cells: Cells) -> pa.Array:
    parts = [as_texts(cells[name]).fill_null("") for name in cells.layout.key]
    return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, "\0")
