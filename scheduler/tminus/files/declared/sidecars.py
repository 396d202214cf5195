"""Totals and checksums that stand outside the files of rows: in a marker, a summary or a parameter."""

import hashlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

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
    """By name. A member's is archive/member."""

    files: Mapping[str, Path]  # of rows, in order and without second copies
    summaries: Mapping[str, Path]
    markers: Mapping[str, Path]
    as_sent: Mapping[str, Path]  # archives are still packed
    is_whole: bool  # a marker or an archive says that nothing more will come


@dataclass(frozen=True)
class Sidecars:
    reading: Reading
    ledger: Ledger
    facts: Facts
    delivery: Delivery

    def check(self) -> None:
        layout, delivery = self.reading.layout, self.delivery
        if layout.marker:
            self._check_all(delivery.markers, layout.marker, is_lenient=False)
        if not (summary := layout.summary):
            return
        is_lenient = summary.optional and len(delivery.files) == 1
        if not (delivery.summaries or summary.optional):
            raise NotYet(f"no summary matches {summary.pattern} yet")
        try:
            self._check_all(delivery.summaries, summary.records, is_lenient)
        except Mismatch as mismatch:
            if delivery.is_whole or not mismatch.is_short or "/" in mismatch.file:
                raise
            raise NotYet(f"{mismatch.finding}, so a file is still to come") from None

    def _check_all(self, sidecars: Mapping[str, Path], records: Sequence[Record], is_lenient: bool) -> None:
        covered = set[str]()
        totals = [total for record in records for total in record.totals]
        for name, path in sidecars.items():
            events = _events(self.reading, name, path, records, is_lenient)
            subjects: dict[str, list[Statement]] = {} if events else {self._subject(name, None): []}
            for event in events:
                self.facts.see_event(event, name)
                subject = self._subject(name, event.stated("file"))
                subjects.setdefault(subject, []).extend(statements_of(event, name))
                self._check_checksums(event, name, subject)
            for subject, statements in subjects.items():
                found = Counter[Any]()
                for file in self._files_of(subject):
                    found.update(self.ledger.by_file[file])
                    covered.add(file)
                compare(statements, found)
                refuse_unstated(totals, statements, found, name)
        for file in (file for file in self.delivery.files if sidecars and file not in covered):
            raise BadFile(
                file, f"is not listed in {', '.join(sidecars)[:200]}, so its totals cannot be checked"
            )

    def _subject(self, sidecar: str, stated: str | None) -> str:
        """The file or the archive that it speaks of; empty for all."""
        known, archive = [*self.delivery.as_sent, *self.delivery.files], sidecar.rpartition("/")[0]
        if stated is None:
            own = (name for name in known if sidecar.startswith((f"{name}.", f"{name}/")))
            return max(own, default="", key=len)
        wanted = stated.replace("\\", "/").removeprefix("./")
        for spelling in (wanted, wanted.rpartition("/")[2]):
            found = [name for name in known if f"/{name}".endswith(f"/{spelling}")]
            if found := [name for name in found if name.startswith(archive)] or found:
                return min(found, key=len)
        raise NotYet(f"{sidecar} lists {stated}, which is not there yet")

    def _files_of(self, subject: str) -> list[str]:
        return [name for name in self.delivery.files if not subject or f"{name}/".startswith(f"{subject}/")]

    def _check_checksums(self, event: Event, sidecar: str, subject: str) -> None:
        every = {**self.delivery.files, **self.delivery.as_sent}
        for total, stated in zip(event.record.fields, event.values, strict=True):
            if not (isinstance(total, Checksum) and stated):
                continue
            if sidecar.startswith(f"{subject}/"):
                files = self._files_of(subject)
            else:
                files = [subject] if subject else [name for name in self.delivery.as_sent if name != sidecar]
            if len(files) != 1:
                raise UsageError(
                    f'{sidecar} has a checksum, but of which file? Add Text("name", states="file")'
                )
            with every[files[0]].open("rb") as content:
                found = hashlib.file_digest(content, total.algorithm).hexdigest()
            if found != stated.lower():
                problem = f"its {total.algorithm} is {found}, but {sidecar}:{event.line} states {stated}"
                raise BadFile(files[0], f"{problem}; have it sent again")


def check_parameters(layout: Layout, parameters: Mapping[str, Any], ledger: Ledger) -> None:
    for total in layout.from_parameters:
        if (given := parameters.get(total.name)) is not None:
            if not isinstance(given, Decimal | int):
                raise UsageError(f"declare the total {total.name} as Parameter({total.name!r}, Decimal)")
            compare([Statement(total, None, Decimal(given), f"-p {total.name}", None)], ledger.found)


def _events(
    reading: Reading, name: str, path: Path, records: Sequence[Record], is_lenient: bool
) -> list[Event]:
    if path.stat().st_size > _MOST_BYTES:
        raise BadFile(name, f"is over {_MOST_BYTES >> 20} MiB, so it is no marker or summary")
    events, above = [], dict[Record, bytes]()
    content = reading.to_utf8(path.read_bytes().removeprefix(BOM_UTF8))
    for number, line in enumerate(content.splitlines(), 1):
        bare = line.lstrip(b'"')
        for record in sorted(records, key=lambda each: -len(each.tag)) if line.strip(b" \t\x1a") else ():
            if record.under and bare.startswith(record.under.encode()):
                above[record] = line
            elif bare.startswith(record.tag.encode()) and (record in above or not record.under):
                events.append(Event(record, number, line, above.get(record, b"")))
                break
    for record in records:
        if record.is_required and not is_lenient and not any(event.record is record for event in events):
            raise BadFile(name, f"lacks the {record} record that the layout expects there")
    layout, separator = reading.layout, reading.memory.state.separator
    EventReader(layout, name, separator, None, layout.spelling(separator), reading.day).read(events)
    return events
