"""Holds the stated totals against those found, for each file and each batch."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from tminus.core.accounting import figure_text
from tminus.core.errors import BadFile
from tminus.files.declared.events import Event
from tminus.files.declared.layout import Layout
from tminus.files.declared.records import Checksum, Count, Hash, Record, Total
from tminus.files.declared.tallies import Key, Tallies

Found = Mapping[Key, Decimal | int]
_CURE = "nothing is loaded; have it sent again"


class _Unproven(BadFile):
    """While files are still coming, its `finding` is a reason to wait."""

    def __init__(self, file: str, finding: str, line: int | None = None, verdict: str = "") -> None:
        super().__init__(file, f"{finding}{verdict}; {_CURE}", line)
        self.finding = str(BadFile(file, finding, line))


class Mismatch(_Unproven):
    is_short = False  # fewer rows were found than stated


class Unfinished(_Unproven):
    """A record that must come has not."""


@dataclass(frozen=True, slots=True)
class Statement:
    total: Total
    group: str | None
    figure: Decimal
    file: str
    line: int | None


@dataclass(slots=True)
class _Span:
    """A file, or what follows a record that opens a batch."""

    file: str
    before: dict[Key, Decimal | int]
    opening: Event | None = None
    statements: list[Statement] = field(default_factory=list)
    seen: set[Record] = field(default_factory=set)


class Ledger:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.found: dict[Key, Decimal | int] = defaultdict(int)
        self.by_file: dict[str, Found] = {}
        self._spans: dict[str, _Span] = {}  # by the type that opens it; "" is the file
        self._closers: dict[str, list[Record]] = defaultdict(list)
        for record in layout.all_records:
            self._closers[record.since].append(record)

    def begin_file(self, file: str) -> None:
        self._spans[""] = _Span(file, dict(self.found))

    def add(self, tallies: Tallies, events: list[Event]) -> None:
        for segment in range(len(events) + 1):
            for key, amount in tallies.get(segment, ()):
                self.found[key] += amount
                if amount and (unopened := self._closers.keys() - self._spans.keys()):
                    problem = f"has rows with no {min(unopened)} record before them; {_CURE}"
                    raise BadFile(self._spans[""].file, problem)
            if segment < len(events):
                self._note(events[segment])

    def end_file(self) -> None:
        span = self._spans[""]
        if not self._layout.has_parts:
            self.end_batches(span.file)
        self.by_file[span.file] = self._close("", span.file)

    def end_batches(self, file: str) -> None:
        for tag in [tag for tag in reversed(self._spans) if tag]:
            self._close(tag, file)

    def _note(self, event: Event) -> None:
        record, file = event.record, self._spans[""].file
        if record.tag and record.tag in self._closers:
            span = self._spans.get(record.tag)
            # A later part may repeat the head of the batch that it goes on with.
            goes_on = span and span.opening and (span.opening.text, span.statements) == (event.text, [])
            if not (span and goes_on and span.file != file):
                if span:
                    self._close(record.tag, file)
                self._spans[record.tag] = _Span(file, dict(self.found), event)
        if (span := self._spans.get(record.since)) is None:
            raise Unfinished(file, f"this {record} record has no {record.since} record before it", event.line)
        span.seen.add(record)
        span.statements += statements_of(event, file)

    def _close(self, tag: str, file: str) -> Found:
        span = self._spans.pop(tag)
        found = {key: amount - span.before.get(key, 0) for key, amount in self.found.items()}
        for record in self._closers[tag]:
            is_expected = record.states_the_date and record.required is None and not self._layout.has_parts
            if (record.is_required or is_expected) and record not in span.seen:
                which = f" for the {tag} record of line {span.opening.line}" if span.opening else ""
                raise Unfinished(file, f"lacks the {record} record{which}", verdict=", so it is cut short")
        compare(span.statements, found)
        refuse_unstated(
            [total for record in self._closers[tag] for total in record.totals], span.statements, found, file
        )
        return found


def statements_of(event: Event, file: str) -> list[Statement]:
    return [
        Statement(total, str(event.value_of(total.per)) if total.per else None, figure, file, event.line)
        for total, figure in zip(event.record.fields, event.values, strict=True)
        if isinstance(total, Total) and not isinstance(total, Checksum) and figure is not None
    ]


def compare(statements: list[Statement], found: Found) -> None:
    wrong = []
    for each in statements:
        figure = found.get((each.total.measure, each.group), 0)
        figure = figure % 10**each.total.digits if isinstance(each.total, Hash) else figure
        if figure != each.figure:
            wrong.append((each, figure))
    if wrong:  # a count says best what has happened
        each, figure = min(wrong, key=lambda pair: not isinstance(pair[0].total, Count))
        what = each.total.within(each.group)
        problem = f"{what} is stated as {figure_text(each.figure)}, but {figure_text(figure)} was found"
        error = Mismatch(each.file, problem, each.line)
        error.is_short = abs(figure) < abs(each.figure)
        raise error


def refuse_unstated(totals: list[Total], statements: list[Statement], found: Found, file: str) -> None:
    """A currency whose line of totals is missing."""
    for total in (total for total in totals if total.per):
        stated = {each.group for each in statements if each.total is total}
        for (measure, group), figure in found.items():
            if measure == total.measure and figure and group not in stated:
                raise Unfinished(
                    file, f"does not state {total.within(group)}, which is {figure_text(figure)}"
                )
