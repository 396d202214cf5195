"""Totals and checksums that stand outside the files of rows: in a marker, a summary or a parameter."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from tminus.batch.values.spellings import Spelling
from tminus.core.errors import BadFile, NotYet, UsageError
from tminus.files.declared.events import Event, EventReader
from tminus.files.declared.facts import Facts
from tminus.files.declared.layout import Layout
from tminus.files.declared.ledger import Ledger, Mismatch, Statement, compare, refuse_unstated, statements_of
from tminus.files.declared.reading import Reading
from tminus.files.declared.records import Checksum, Record

_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Delivery:
    files: Sequence[Path]  # of rows, in order and without second copies
    summaries: Sequence[Path] = ()
    markers: Sequence[Path] = ()
    as_sent: Sequence[Path] = ()  # archives are still packed
    is_whole: bool = False  # a marker or an archive says that nothing more will come


def check_sidecar(
    reading: Reading, path: Path, records: Sequence[Record], ledger: Ledger, facts: Facts, delivery: Delivery
) -> None:
    overall, files = [], {each.name: each for each in (*delivery.files, *delivery.as_sent)}
    for event in _events(reading, path, records):
        facts.see_event(event, path.name)
        named = event.stated("file") or max(
            (name for name in files if path.name.startswith(f"{name}.")), default=None, key=len
        )
        if named and (named := Path(named).name) not in files:
            raise NotYet(f"{path.name} lists {named}, which is not there yet")
        for total, stated in zip(event.record.fields, event.values, strict=True):
            if isinstance(total, Checksum) and stated:
                _check_checksum(
                    total, stated, files[named] if named else _the_only(delivery, path), path, event
                )
        if named in ledger.by_file:
            compare(statements_of(event, path.name), ledger.by_file[named])
        else:
            overall += statements_of(event, path.name)
    compare(overall, ledger.found)
    if overall:
        refuse_unstated(
            [total for record in records for total in record.totals], overall, ledger.found, path.name
        )


def check_summary(reading: Reading, path: Path, ledger: Ledger, facts: Facts, delivery: Delivery) -> None:
    assert reading.layout.summary
    try:
        check_sidecar(reading, path, reading.layout.summary.records, ledger, facts, delivery)
    except Mismatch as mismatch:
        if delivery.is_whole or not mismatch.is_short:
            raise
        raise NotYet(f"{str(mismatch).rpartition('; nothing')[0]}, so a file is still to come") from None


def check_parameters(layout: Layout, parameters: Mapping[str, Any], ledger: Ledger) -> None:
    for total in layout.from_parameters:
        if (given := parameters.get(total.name)) is not None:
            if not isinstance(given, Decimal | int):
                raise UsageError(f"declare the total {total.name} as Parameter({total.name!r}, Decimal)")
            compare([Statement(total, None, Decimal(given), f"-p {total.name}", None)], ledger.found)


def _events(reading: Reading, path: Path, records: Sequence[Record]) -> list[Event]:
    if path.stat().st_size > _MOST_BYTES:
        raise BadFile(path.name, f"is over {_MOST_BYTES >> 20} MiB, so it is no marker or summary")
    events, above = [], dict[Record, bytes]()
    for number, line in enumerate(
        reading.to_utf8(path.read_bytes().removeprefix(b"\xef\xbb\xbf")).splitlines(), 1
    ):
        bare = line.lstrip(b'"')
        for record in sorted(records, key=lambda each: -len(each.tag)) if line.strip(b" \t\x1a") else ():
            if record.under and bare.startswith(record.under.encode()):
                above[record] = line
            elif bare.startswith(record.tag.encode()) and (record in above or not record.under):
                events.append(Event(record, number, line, above.get(record, b"")))
                break
    for record in records:
        if record.is_required and not any(event.record is record for event in events):
            raise BadFile(path.name, f"lacks the {record} record that the layout expects there")
    layout, separator = reading.layout, reading.memory.state.separator
    spelling = Spelling(layout.decimal_mark, layout.date_order, layout.zone, separator == ",")
    EventReader(layout, path.name, separator, None, spelling, reading.day).read(events)
    return events


def _the_only(delivery: Delivery, sidecar: Path) -> Path:
    is_inside = sidecar in delivery.summaries and sidecar not in delivery.as_sent
    if (
        len(others := delivery.files if is_inside else [path for path in delivery.as_sent if path != sidecar])
        != 1
    ):
        raise UsageError(f'{sidecar.name} has a checksum, but of which file? Add Text("name", states="file")')
    return others[0]


def _check_checksum(total: Checksum, stated: str, file: Path, sidecar: Path, event: Event) -> None:
    with file.open("rb") as content:
        found = hashlib.file_digest(content, total.algorithm).hexdigest()
    if found != stated.lower():
        where = f"{sidecar.name}:{event.line}"
        raise BadFile(
            file.name, f"its {total.algorithm} is {found}, but {where} states {stated}; have it sent again"
        )
