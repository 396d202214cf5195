"""Values are exact, whether Arrow or Python reads them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tminus.batch.values.convert import convert, plain_pattern
from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.spellings import Spelling, Unfit, read_value
from tminus.files.layouts.blocks import Header
from tminus.files.layouts.dialect import Dialect
from tminus.files.layouts.records import parse

MONEY = Field("x", Kind.DECIMAL, precision=8, scale=2)
DATE, MOMENT, INSTANT = (Field("x", kind) for kind in (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT))
SMALL = Field("x", Kind.INTEGER, bits=16)


def one(text, field, **spelling):
    values, problems = convert(pa.array([text]), field, Spelling(**spelling))
    return problems.get(0) or values[0].as_py()


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        *((MONEY, text, Decimal("-1234.5")) for text in ("-1234.500", "(1,234.50)", "1.234,50-", "−1 234,5")),
        (MONEY, "+.5", Decimal("0.5")),
        (SMALL, "-32768", -32768),
        (SMALL, "12.0", 12),
        *((DATE, text, date(2026, 1, 13)) for text in ("20260113", "2026/1/13", "13/01/2026", "01/13/2026")),
        *((DATE, text, date(2026, 1, 2)) for text in ("02.01.2026", "2 Jan 2026", "2026年1月2日")),
        (MOMENT, "2026-01-02 1:05 PM", datetime(2026, 1, 2, 13, 5)),
        (MOMENT, "20260102130501", datetime(2026, 1, 2, 13, 5, 1)),
        (INSTANT, "2026-01-02T08:00:00+08:00", datetime(2026, 1, 2, tzinfo=UTC)),
    ],
)
def test_spellings(field, text, value):
    assert one(text, field) == value


@pytest.mark.parametrize(
    ("field", "text", "words"),
    [
        (MONEY, "0.001", "never rounded"),
        (MONEY, "1000000", "6 digits"),
        (MONEY, "1,234", "decimal_mark"),
        *((MONEY, text, "must be a decimal") for text in ("0x1F", "１２", "1,23,4", "--1", "inf", ".")),
        (SMALL, "32768", "must lie between"),
        (SMALL, "1.5", "whole number"),
        (DATE, "2026-02-30", "must be a date"),
        (DATE, "01/02/2026", "date_order"),
        (DATE, "2026-01-02 10:00", "would lose"),
        (MOMENT, "2026-01-02 23:59:60", "must be a date and time"),
        (MOMENT, "2026-01-02 10:00:00.1234567", "decimal places"),
        (MOMENT, "2026-01-02 10:00:00Z", "offset"),
        (INSTANT, "2026-01-02 10:00:00", "zone"),
    ],
)
def test_what_does_not_fit_is_refused(field, text, words):
    assert words in one(text, field)


def test_a_time_in_a_change_of_the_clocks_is_not_guessed():
    assert "change of the clocks" in one("2026-10-25 02:30", INSTANT, zone="Europe/Berlin")


_NUMBERS = st.from_regex(r"\A-?[0-9]{0,8}([.,][0-9]{0,4})?\Z")
_MOMENTS = st.from_regex(
    r"\A[0-2][09][0-9]{2}-[01][0-9]-[0-3][0189]([ T][0-2][0-4]:[056]0:[056]9(\.[0-9]{1,7})?(Z|\+08:00)?)?\Z"
)


@settings(max_examples=150)
@given(
    st.tuples(st.sampled_from([MONEY, SMALL]), st.lists(_NUMBERS, max_size=8))
    | st.tuples(st.sampled_from([DATE, MOMENT, INSTANT]), st.lists(_MOMENTS, max_size=8)),
    st.builds(Spelling, st.sampled_from([None, ".", ","]), dot_is_decimal=st.booleans()),
)
def test_a_column_reads_as_its_values_do_one_by_one(case, spelling):
    field, texts = case
    header = Header(Dialect(";", 2), {}, typed=((1, plain_pattern(field, spelling), field.arrow_type),))
    values, problems = convert(pa.array(texts, pa.string()), field, spelling)
    for row, text in enumerate(texts):
        block = parse(f"x;{text}\n".encode(), header, "utf-8", 1, is_last=True)
        assert convert(block.texts.column(1), field, spelling)[0] == values[row : row + 1]
        try:
            expected = read_value(text, field, spelling)
        except Unfit:
            expected = None
        assert (values[row].as_py(), row in problems) == (expected, expected is None)


@settings(max_examples=500)
@given(st.text("0019.-", min_size=1, max_size=26), st.sampled_from([(10, 2), (4, 4), (18, 0), (38, 30)]))
def test_bare_figures_read_as_they_would_one_by_one(text, size):
    field = Field("amount", Kind.DECIMAL, precision=size[0], scale=size[1])
    values, problems = convert(pa.array([text]), field, Spelling())
    try:
        assert (values[0].as_py(), problems) == (read_value(text, field, Spelling()), {})
    except Unfit:
        assert problems
