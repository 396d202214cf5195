"""Types the columns of some records as a layout declares them, each when it is first asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.convert import blame, convert
from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.spellings import Spelling
from tminus.batch.values.texts import as_texts, may_hold, scalar
from tminus.core.errors import UsageError
from tminus.core.masking import without_cards, without_quoted
from tminus.files.declared import moments
from tminus.files.declared.columns import Column, Date, Integer, Money, Text, Time
from tminus.files.declared.formulas import Formula, Sign, money_type
from tminus.files.declared.layout import Layout

_WHOLE_DIGITS = 16


@dataclass
class Cells:
    layout: Layout
    columns: Mapping[str, Column]
    source: Callable[[str], pa.Array | None]  # a column's text; None if the file lacks it
    length: int
    spelling: Spelling
    near: date | None
    problems: dict[int, tuple[str, str]] = field(default_factory=dict)  # by row: column, reason
    _typed: dict[str, pa.Array] = field(default_factory=dict)

    def __getitem__(self, name: str) -> pa.Array:
        if name not in self._typed:
            column = self.columns.get(name) or Text(name)
            self._typed[name] = values = self._type(column)
            if column.filled and values.null_count:
                rows = pc.indices_nonzero(values.is_null()).to_pylist()
                self._note(column, dict.fromkeys(rows, "is empty, but needs a value"))
        return self._typed[name]

    def text(self, column: Column) -> pa.Array:
        if isinstance(column.value, Formula):
            return as_texts(self[column.value.names[0]])
        if (texts := None if column.value is not None else self.source(column.name)) is None:
            return pa.repeat(pa.scalar(column.value or column.default, pa.string()), self.length)
        given = texts
        if (strip := self.layout.strip) and may_hold(texts, strip.encode()):
            texts = (pc.ascii_trim if strip.isascii() else pc.utf8_trim)(texts, strip)
        if column.prefix:
            rest = pc.utf8_slice_codeunits(texts, len(column.prefix))
            texts = pc.if_else(pc.starts_with(texts, column.prefix), rest, texts)
        if column.pad:  # of 000, one 0 stays
            bare = pc.utf8_ltrim(texts, column.pad)
            texts = pc.if_else(pc.equal(bare, scalar("")), pc.utf8_slice_codeunits(texts, -1), bare)
        texts = texts if texts is given else empty_as_null(texts)
        if column.pattern:
            try:
                is_odd = pc.invert(pc.match_substring_regex(texts, f"^(?:{column.pattern})$"))
            except pa.ArrowInvalid as error:
                raise UsageError(f"the pattern of the column {column.name!r} is wrong: {error}") from None
            self._note(column, blame(texts, is_odd, f"must match {column.pattern}"))
        return texts

    def number(self, name: str) -> pa.Array:
        """A text column, read as whole numbers."""
        return self._money(Money(name, scale=0))

    def _type(self, column: Column) -> pa.Array:
        match column:
            case Money():
                return self._money(column)
            case Integer():
                return self._convert(column, self.text(column), Field(column.name, Kind.INTEGER))
            case Date():
                return self._moment(column)
        assert isinstance(column, Text)
        texts = pc.utf8_upper(self.text(column)) if column.upper else self.text(column)
        is_key = column.name in self.layout.key
        return self._convert(
            column, texts, Field(column.name, Kind.TEXT, length=column.length, in_key=is_key)
        )

    def _money(self, column: Money) -> pa.Array:
        scale = max(
            column.scale, column.minor, self.layout.scale_of(set(column.inputs) & self.layout.named.keys())
        )
        if isinstance(column.value, Formula):
            values = column.value.evaluate(self.__getitem__, scale)
        else:
            texts, is_minus = self.text(column), None
            if column.signs:
                first = pc.utf8_slice_codeunits(texts, 0, 1)
                is_minus, is_signed = (
                    pc.equal(first, column.signs[1]),
                    pc.is_in(first, pa.array(list(column.signs))),
                )
                texts = pc.if_else(is_signed, pc.utf8_slice_codeunits(texts, 1), texts)
            if column.minor and may_hold(texts, b".,"):
                has_mark = pc.match_substring_regex(texts, "[.,]")
                self._note(
                    column, blame(texts, has_mark, "has a decimal mark, but the layout says minor units")
                )
            places = 0 if column.minor else scale
            written = Field(column.name, Kind.DECIMAL, precision=_WHOLE_DIGITS + places, scale=places)
            values = self._convert(
                column, texts, replace(written, unsigned=bool(column.sign or column.signs))
            )
            values = values.view(money_type(column.minor or scale)).cast(money_type(scale))
            if is_minus is not None:
                reason = f"lacks its {column.signs[0]} or {column.signs[1]}"
                self._note(column, blame(texts, pc.and_not(_is_nonzero(values), is_signed), reason))
                values = pc.if_else(is_minus, pc.negate(values), values)
        return self._signed(column, values, column.sign) if column.sign else values

    def _signed(self, column: Column, values: pa.Array, sign: Sign) -> pa.Array:
        if (is_negative := pc.less(values, pa.scalar(Decimal(0), values.type))).true_count:
            self._note(
                column, blame(as_texts(values), is_negative, f"has a sign besides that of {sign.column}")
            )
        marks = self[sign.column]
        is_plus, is_minus = (
            pc.is_in(marks, pa.array(list(side), pa.string())) for side in (sign.plus, sign.minus)
        )
        if (is_unknown := pc.and_not(_is_nonzero(values), pc.or_(is_plus, is_minus))).true_count:
            reason = (
                f"gives the amount no sign; the layout's Sign knows {', '.join([*sign.plus, *sign.minus])}"
            )
            self._note(self.columns[sign.column], blame(marks.fill_null(""), is_unknown, reason))
        return pc.if_else(is_minus, pc.negate(values), values)

    def _moment(self, column: Date) -> pa.Array:
        texts, spelling = self.text(column), self.spelling
        for text in column.formats:
            texts = moments.as_iso(texts, text, isinstance(column, Time), self.near)
        if column.formats and (first := column.formats[0]).startswith(("%d", "%m")):
            spelling = replace(spelling, date_order="DMY" if first.startswith("%d") else "MDY")
        if not isinstance(column, Time):
            return self._convert(column, texts, Field(column.name, Kind.DATE), spelling)
        kind = Kind.INSTANT if column.has_zone and not column.zone_from else Kind.TIMESTAMP
        values = self._convert(column, texts, Field(column.name, kind), spelling)
        if not column.zone_from:
            return values
        offsets = moments.offsets(names := self[column.zone_from], dict(column.zones))
        reason = 'is no zone with one meaning; give the Time its offset, as in zones={"CST": "-06:00"}'
        is_unknown = pc.and_(offsets.is_null(), values.is_valid())
        self._note(self.columns[column.zone_from], blame(names.fill_null(""), is_unknown, reason))
        return pc.subtract(values, offsets).view(pa.timestamp("us", "UTC"))

    def _convert(
        self, column: Column, texts: pa.Array, kind: Field, spelling: Spelling | None = None
    ) -> pa.Array:
        values, problems = convert(texts, kind, spelling or self.spelling)
        self._note(column, problems)
        return values

    def _without_cards(self, reason: str) -> str:
        return without_cards(reason) if any(each.sensitive for each in self.columns.values()) else reason

    def _note(self, column: Column, problems: dict[int, str]) -> None:
        for row, reason in problems.items():
            self.problems.setdefault(
                row,
                (column.name, without_quoted(reason) if column.sensitive else self._without_cards(reason)),
            )


def empty_as_null(texts: pa.Array) -> pa.Array:
    """Only the validity is made anew."""
    is_filled = pc.binary_length(texts).cast(pa.bool_()).fill_null(False)
    if is_filled.false_count == texts.null_count:
        return texts
    if texts.offset or is_filled.offset:
        return pc.if_else(is_filled, texts, scalar(None))
    return pa.Array.from_buffers(pa.string(), len(texts), [is_filled.buffers()[1], *texts.buffers()[1:]])


def _is_nonzero(values: pa.Array) -> pa.Array:
    return pc.not_equal(values, pa.scalar(Decimal(0), values.type))
