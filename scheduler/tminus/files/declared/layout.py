"""Layout: how one provider writes its files. It only declares; `reading` and `audit` do the work."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import time
from functools import cached_property
from typing import Any, Literal

from sqlalchemy import MetaData, Table

from tminus.batch.values.spellings import DateOrder, Spelling
from tminus.core.errors import UsageError, suggest
from tminus.core.names import repeated
from tminus.files.declared.columns import FILE, LINE, Column, Integer, Money, Text, Time
from tminus.files.declared.formulas import Formula
from tminus.files.declared.records import Checksum, Count, Record, Sum, Summary, Total
from tminus.files.layouts.delimited import Delimited
lazy from tminus.files.declared import tables

_POSITION = {FILE: Text(FILE, length=255), LINE: Integer(LINE)}


@dataclass(frozen=True, eq=False)
class Layout:
    """The manual's page on layouts explains each option."""

    columns: Sequence[Column]
    _: KW_ONLY
    encoding: str = "utf-8"
    sheet: str | None = None
    separator: str | None = None
    prefix: str = ""
    quotes: bool | None = None
    strip: str = ""
    absorbs: str = ""
    gap: int = 0
    trimmed: bool = False
    skip_lines: int = 0
    header: bool | str | None = None
    rows: str = ""
    records: Sequence[Record] = ()
    first_line: Sequence[Column | Total] = ()
    last_line: Sequence[Column | Total] = ()
    file_name: Record | None = None
    marker: Sequence[Record] = ()
    summary: Summary | None = None
    from_parameters: Sequence[Total] = ()
    zero_sums: Sequence[Formula] = ()
    key: Sequence[str] = ()
    decimal_mark: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    zone: str | None = None
    day_ends: str = "00:00"
    account: str | None = None
    checks: Sequence[Literal["date", "account"]] = ("date", "account")

    def __post_init__(self) -> None:
        if (
            isinstance(self.columns, str)
            or not self.columns
            or not all(isinstance(c, Column) for c in self.columns)
        ):
            raise UsageError('a Layout takes a list of columns, as in Layout([Text("id"), Money("amount")])')
        for option in ("key", "records", "marker", "first_line", "last_line", "zero_sums", "checks"):
            if not isinstance(getattr(self, option), list | tuple):
                raise UsageError(f"write a layout's {option} as a list")
        Delimited(**self.text_options)  # it checks them
        self._check_form()
        self._check_names()

    def changed(self, *columns: Column, **options: Any) -> Layout:
        """A copy. Each column takes the place of the one with its name, or is added."""
        new = {column.name: column for column in columns}
        kept = [new.pop(column.name, column) for column in self.columns]
        return replace(self, columns=[*kept, *new.values()], **options)

    def table(self, name: str, metadata: MetaData | None = None, *, accounts: bool = False) -> Table:
        """For a TableWriter. With `accounts`, for a handler that has them."""
        return tables.table_for(self, name, MetaData() if metadata is None else metadata, accounts)

    @property
    def text_options(self) -> dict[str, Any]:
        names = ("encoding", "skip_lines", "decimal_mark", "date_order", "zone")
        return {name: getattr(self, name) for name in names}

    @cached_property
    def in_file(self) -> list[Column]:
        return [column for column in self.columns if column.value is None]

    @cached_property
    def named(self) -> dict[str, Column]:
        """All that a row has."""
        carried = [column for record in self.all_records for column in record.columns if column.carry]
        position = [column for name, column in _POSITION.items() if name in self.key]
        named = {column.name: column for column in (*self.columns, *carried, *position) if column.name}
        for name, column in named.items():  # a copy of a sensitive value is one too
            copied = column.value.names if isinstance(column.value, Formula) else []
            if any(each in named and named[each].sensitive for each in copied):
                named[name] = replace(column, sensitive=True)
        return named

    @cached_property
    def first_record(self) -> Record | None:
        return Record("", self.first_line, required=True) if self.first_line else None

    @cached_property
    def last_record(self) -> Record | None:
        return Record("", self.last_line, required=True) if self.last_line else None

    @cached_property
    def all_records(self) -> list[Record]:
        """Of the files that hold the rows."""
        return [*self.records, *filter(None, (self.first_record, self.last_record))]

    @cached_property
    def totals(self) -> list[Total]:
        records = (*self.all_records, *self.marker, *(self.summary.records if self.summary else ()))
        return [*(total for each in records for total in each.totals), *self.from_parameters, *self.balances]

    @cached_property
    def balances(self) -> list[Sum]:
        return [Sum(formula, per="currency" * ("currency" in self.named)) for formula in self.zero_sums]

    @cached_property
    def is_fixed(self) -> bool:
        return any(column.width for column in self.in_file)

    @property
    def has_header(self) -> bool:
        return not self.is_fixed if self.header is None else bool(self.header)

    @property
    def has_quotes(self) -> bool:
        is_simple = len((self.separator or ",").encode()) == 1 and not self.prefix
        return is_simple and not self.absorbs and self.quotes is not False

    @cached_property
    def has_parts(self) -> bool:
        """A batch, and the header's names, go on from one file to the next."""
        return any(column.states == "part" for record in self.all_records for column in record.columns)

    def spelling(self, separator: str) -> Spelling:
        return Spelling(self.decimal_mark, self.date_order, self.zone, separator == ",")

    def scale_of(self, names: Iterable[str]) -> int:
        """Enough for the amounts of these columns."""
        scales = [0]
        for column in (self.named[name] for name in names):
            if isinstance(column, Money):
                scales += [column.scale, column.minor, self.scale_of(column.inputs)]
        return max(scales)

    def with_inputs(self, names: Iterable[str]) -> set[str]:
        names = set(names)
        return names.union(
            *(self.with_inputs(self.named[name].inputs) for name in names if name in self.named)
        )

    def _check_form(self) -> None:
        if self.is_fixed:
            fields = [each for record in self.all_records if not record.is_sentence for each in record.fields]
            if not all(each.width > 0 for each in (*self.in_file, *fields)):
                raise UsageError("if one column of a layout has a width, all need one, and so do its records")
            if self.separator or self.header or self.prefix or self.absorbs:
                raise UsageError(
                    "a layout with widths has no separator, header, prefix or absorbs; see skip_lines"
                )
        elif self.separator is None and (self.prefix or not self.has_header):
            raise UsageError(
                'a layout without a header, or with a prefix, needs its separator, as in separator="|"'
            )
        if self.separator == "" or set(self.separator or "") & set('"\r\n\0'):
            raise UsageError(f"the separator {self.separator!r} cannot be one")
        if self.quotes and not self.has_quotes:
            raise UsageError("quotes need a separator of one character, with no prefix and no absorbs")
        if any(not (record.tag or record.under) for record in self.records):
            raise UsageError("a record needs the text that it starts with; or use first_line or last_line")
        if not set(self.checks) <= {"date", "account"}:
            raise UsageError(f'a layout\'s checks are "date" and "account", found {self.checks!r}')
        if any(isinstance(total, Checksum) for record in self.all_records for total in record.totals):
            raise UsageError("a Checksum is of a whole file, so it can stand only in a marker or a summary")
        if not self.zone and any(isinstance(c, Time) and c.has_zone and c.states for c in self.columns):
            raise UsageError("a time with a zone states the date, so say with zone= where the day ends")
        try:
            time.fromisoformat(self.day_ends)
        except TypeError, ValueError:
            raise UsageError('write day_ends as a time of day, as in "23:00"') from None

    def _check_names(self) -> None:
        for name in repeated(column.name for column in self.columns if column.name):
            raise UsageError(f'the layout has {name!r} twice; a header\'s second one is "{name} 2"')
        for name in repeated(column.stored for column in self.named.values()):
            raise UsageError(f"two columns would be stored as {name!r}; give one a stored_as")
        earlier = {name for name, column in self.named.items() if column.value is None}
        for column in self.columns:  # in order, so that no formula can need itself
            self._check_known(column.inputs, earlier)
            self._check_amounts(
                column.value.names if isinstance(column, Money) and isinstance(column.value, Formula) else []
            )
            earlier.add(column.name)
        self._check_known([*self.key, *filter(None, [self.absorbs])], self.named)
        tags = {self.rows, *(record.tag for record in self.records)}
        self._check_known([record.since for record in self.records if record.since], tags, "record")
        for total in self.totals:
            self._check_known(total.inputs, self.named)
            self._check_known(total.of if isinstance(total, Count) else [], tags, "record")
            self._check_amounts(total.formula.names if isinstance(total, Sum) else [])

    def _check_amounts(self, names: Iterable[str]) -> None:
        for name in (name for name in names if not isinstance(self.named[name], Money | Integer)):
            raise UsageError(f"the layout adds up {name!r}, so declare it as Money")

    @staticmethod
    def _check_known(names: Iterable[str], known: Iterable[str], kind: str = "column") -> None:
        for name in (name for name in names if name not in known):
            raise UsageError(f"the layout has no {kind} {name!r}; {suggest(name, known)}")
