"""Lists, exports, applies and dismisses rejects."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from tminus.core.accounting import Json, Reject
from tminus.core.errors import BadFile, Refused, UsageError
from tminus.core.masking import HIDDEN_LINE
from tminus.core.spreadsheets import guarded, unguarded
from tminus.operations.access import Role
from tminus.operations.control import context_of
from tminus.operations.desk import Desk, Subject, checked_reason, name_of
from tminus.store import history, rejects
lazy from tminus.batch.retrigger import mend
lazy from tminus.batch.retrigger.mend import Mended, Place

_COLUMNS = ("id", "file", "line", "column", "reason", "raw")
_LONGEST_CELL = 8 << 20


@dataclass(frozen=True, kw_only=True, repr=False)
class StoredReject(Reject):
    id: int
    step: str
    state: str
    mended: str | None  # the text that was loaded in its place
    note: str | None
    closed_by: str | None
    closed_at: datetime | None

    def as_shown(self) -> Json:
        return super().as_shown() | {"mended": HIDDEN_LINE if self.masked and self.mended else self.mended}


def listed(desk: Desk, execution: Any, closed_too: bool = False) -> Iterator[StoredReject]:
    for row in rejects.of_instance(desk.repository, execution.job_name, execution.job_key, closed_too):
        yield StoredReject(
            *(row.file_name, row.line, row.column_name, row.reason, row.raw, row.masked),
            **{name: getattr(row, name) for name in ("id", "state", "mended", "note", "closed_by")},
            step=row.step_name,
            closed_at=history.aware(row.closed_at),
        )


def export(desk: Desk, execution: Any, output: TextIO) -> int:
    """Only those who may mend the rows see their sensitive values."""
    writer, count = csv.writer(output), 0
    writer.writerow(_COLUMNS)
    if unmasked := desk.access.allows(execution.name, Role.OPERATOR):
        desk.record("export rejects", execution.name, execution.business_date, name_of(execution))
    for reject in listed(desk, execution):
        values = vars(reject) if unmasked else reject.as_shown()
        cells = ["" if values[name] is None else str(values[name]) for name in _COLUMNS]
        writer.writerow(map(guarded, cells))
        count += 1
    return count


def export_to(desk: Desk, execution: Any, file: Path) -> int:
    if file.exists() and file.stat().st_size:
        raise UsageError(f"{file} exists, and may hold your edits; name a new file")
    file.touch(0o600)  # it has the sensitive values
    with file.open("w", encoding="utf-8-sig", newline="") as output:  # the mark is for spreadsheets
        return export(desk, execution, output)


def apply_file(desk: Desk, subject: Subject, file: Path, reason: str | None) -> Mended:
    if not file.exists():
        raise UsageError(f"there is no file {file}; name an export of the rejects")
    return apply(desk, subject, str(file), file.read_bytes(), reason)


def apply(desk: Desk, subject: Subject, file: str, content: bytes, reason: str | None) -> Mended:
    reason, execution = checked_reason(reason, "applying"), desk.execution(subject)
    try:
        texts = _read_export(file, content)
    except BadFile as error:  # it is the caller's, and no load has failed
        raise UsageError(str(error)) from None
    stored = {_place(reject): reject for reject in listed(desk, execution, closed_too=True)}
    for number, name, line in sorted(texts.keys() - stored.keys()):
        raise UsageError(
            f"{file}: {name_of(execution)} has no reject {number} at {name}:{line}; "
            "export again, and edit only the column raw",
        )
    closed = [stored[place] for place in texts if stored[place].state != rejects.RejectState.OPEN]
    if len(closed) == len(texts):
        raise Refused(f"every reject in {file} is already closed")
    mended = mend.apply(context_of(desk, execution, reason), texts)
    for each in (each for each in closed if texts[_place(each)] not in (each.raw, each.mended)):
        why = f"was {each.state} by {each.closed_by}, so this edit is not loaded"
        mended.still_bad.append(Reject(each.file, each.line, None, why, each.raw, each.masked))
    return mended


def dismiss(desk: Desk, subject: Subject, ids: list[str], reason: str | None) -> Mended:
    reason, execution = checked_reason(reason, "dismissing"), desk.execution(subject)
    if not (numbers := set(ids)):
        raise UsageError("pick at least one reject")
    places = {
        _place(reject) for reject in listed(desk, execution) if "all" in numbers or str(reject.id) in numbers
    }
    if "all" in numbers and not places:
        raise Refused(f"{name_of(execution)} has no open rejects")
    for number in sorted(numbers - {"all", *(str(place[0]) for place in places)}):
        raise UsageError(f"{name_of(execution)} has no open reject {number}; tminus rejects lists them")
    return mend.dismiss(context_of(desk, execution, reason), places)


def _place(reject: StoredReject) -> Place:
    return reject.id, reject.file, reject.line


def _read_export(file: str, content: bytes) -> dict[Place, str]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadFile(file, "is not UTF-8; save it as CSV UTF-8") from None
    csv.field_size_limit(_LONGEST_CELL)
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
        try:
            header = next(
                (names for row in reader if "raw" in (names := [cell.strip().lower() for cell in row])), []
            )
        except csv.Error:
            continue
        if {"id", "file", "line"} <= set(header):
            return _read_rows(file, reader, header)
    raise BadFile(file, "needs the columns id, file, line and raw, as an export of the rejects has them")


def _read_rows(file: str, reader: Any, header: list[str]) -> dict[Place, str]:
    texts: dict[Place, str] = {}
    try:
        for row in filter(any, reader):
            if len(row) != len(header):
                raise ValueError(
                    f"has {len(row)} cells, but the header has {len(header)}; keep the raw text in quotes"
                )
            cells = {name: unguarded(cell) for name, cell in zip(header, row, strict=True)}
            if not (cells["id"].strip().isdecimal() and cells["line"].strip().isdecimal()):
                raise ValueError("needs the id and the line that the export gave it")
            if (place := (int(cells["id"]), cells["file"], int(cells["line"]))) in texts:
                raise ValueError(f"has the reject {place[0]} a second time; keep one")
            texts[place] = cells["raw"]
    except (ValueError, csv.Error) as error:
        raise BadFile(file, str(error), reader.line_num) from None
    if not texts:
        raise BadFile(file, "holds no rejects")
    return texts
