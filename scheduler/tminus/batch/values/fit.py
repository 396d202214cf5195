"""Types rows that come from anywhere for a shape, with the checks that a file's text gets."""

from datetime import date, datetime
from functools import lru_cache
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from tminus.batch.values.convert import convert
from tminus.batch.values.fields import Field, Kind, Shape
from tminus.batch.values.items import Rows, Unpacked, texts_of, to_columns, types_in
from tminus.batch.values.matching import Mismatch, match
from tminus.batch.values.spellings import Spelling
from tminus.batch.values.texts import as_exact_json, may_hold
from tminus.core.errors import UsageError
from tminus.core.logs import log

Problems = dict[int, tuple[str | None, str]]

_SPELLING = Spelling()
# Not Decimal: Arrow takes one of over 38 digits for another number, without a word.
_NATIVE = {Kind.INTEGER: int, Kind.BOOLEAN: bool, Kind.DATE: date, Kind.TIMESTAMP: datetime}


class FloatForDecimal(UsageError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the decimal {name} was given a float, which is inexact; use Decimal")


class Fitter:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._match = lru_cache(maxsize=64)(self._match_names)

    def fit(self, rows: Rows) -> tuple[pa.RecordBatch, Problems]:
        """All the rows, and why some do not fit."""
        given = to_columns(rows)
        names, columns = list(given.values), {}
        places = self._match(tuple(names))
        for variant in given.variants:  # each must do alone, or the size of a chunk would decide
            self._match(variant)
        problems: Problems = {}
        for field in (field for field in self._shape.fields if field.name in places):
            name = names[places[field.name]]
            if field.has_default and any(name not in variant for variant in given.variants):
                raise UsageError(
                    f"only some items have {name}, and {self._shape.target} has a default for it; "
                    "give it in every item or in none"
                )
            values = given.values[name]
            if isinstance(rows, Unpacked) and field.kind != Kind.JSON:
                values = rows.packed(name, values)
            values, reasons = fit_column(values, field, _SPELLING)
            problems = {row: (field.name, reason) for row, reason in reasons.items()} | problems
            if field.fixed is None:
                columns[field.name] = values
        if not columns:
            raise UsageError(
                f"the items have {', '.join(names)}, but {self._shape.target} takes none of them"
            )
        return pa.record_batch(columns), problems

    def _match_names(self, names: tuple[str, ...]) -> dict[str, int]:
        try:
            places, unused = match(names, self._shape)
        except Mismatch as mismatch:
            raise UsageError(f"an item {mismatch}") from None
        if unused:
            log.warning("no column takes these values", names=", ".join(unused), table=self._shape.target)
        return places


def fit_column(values: Any, field: Field, spelling: Spelling) -> tuple[pa.Array, dict[int, str]]:
    """Like `convert`, for a list or an Arrow array of any type."""
    kinds = types_in(values) if isinstance(values, list) else set()
    is_float = float in kinds if isinstance(values, list) else pa.types.is_floating(values.type)
    if field.kind == Kind.DECIMAL and is_float:
        raise FloatForDecimal(field.name)
    if (typed := _as_it_is(values, kinds, field)) is not None:
        return convert(typed, field, spelling)
    if field.kind == Kind.JSON and kinds - {str}:
        values = [None if value is None else as_exact_json(value) for value in values]
    texts, problems = texts_of(values, kinds)
    if may_hold(texts, b"\0"):
        rows = pc.indices_nonzero(pc.match_substring(texts, "\0")).to_pylist()
        problems |= dict.fromkeys(rows, "holds a NUL")
    typed, unfit = convert(texts, field, spelling)
    return typed, unfit | problems


def _as_it_is(values: Any, kinds: set[type], field: Field) -> pa.Array | None:
    """Where Arrow's type says all that the field asks, values need not pass through text."""
    says_all = field.fraction_digits == 6 and field.bits in (16, 32, 64) and not field.unsigned
    if not says_all or field.fixed is not None or field.arrow_type in (pa.string(), pa.float64()):
        return None
    if not isinstance(values, list):
        return values if values.type == field.arrow_type else None
    if kinds != {_NATIVE.get(field.kind)}:
        return None
    if field.kind == Kind.TIMESTAMP and any(value.tzinfo for value in values if value):
        return None
    try:
        return pa.array(values, field.arrow_type)
    except pa.ArrowException, TypeError, OverflowError:
        return None


def without(rows: pa.RecordBatch, unfit: Any) -> tuple[pa.RecordBatch, pa.Array]:
    """The other rows, and their numbers."""
    numbers = pa.arange(0, rows.num_rows)
    if not unfit:
        return rows, numbers
    fits = pc.invert(pc.is_in(numbers, pa.array(list(unfit), pa.int64())))
    return rows.filter(fits), numbers.filter(fits)
