"""What the columns of a sample file look like."""

import re
from collections.abc import Sequence
from pathlib import Path

from tminus.batch.values.convert import AN_ID
from tminus.batch.values.fields import ANYTHING, Field, Kind
from tminus.files.contents import Contents
from tminus.files.layouts.base import BaseLayout
from tminus.files.open_files import OpenFiles

_SAMPLE_ROWS = 2000
_DAY = r"(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4})"
_DATE, _TIME = re.compile(_DAY), re.compile(rf"{_DAY}[ T]+\d\d?:\d\d.*")
_NUMBER, _OFFSET = (
    re.compile(r"[-+−(]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[-)]?"),
    re.compile(r"(?:Z|[-+]\d\d:?\d\d)$"),
)
_WITH_A_UNIT = re.compile(rf"\D{{0,4}}{_NUMBER.pattern}[^\d%]{{0,4}}")
_MONEY = re.compile(r"(?i)amount|fee|total|net\b|gross|price|balance|betrag|saldo|金额|费")


def sample_of(
    contents: Contents, layout: BaseLayout, rows: int = _SAMPLE_ROWS
) -> dict[str, list[str | None]]:
    """The first rows' text, by column."""
    chunk = next(OpenFiles(contents, range(1), layout, ANYTHING, True).chunks(rows, None))
    if isinstance(chunk.rows, list):
        return {}
    names = layout.header(Path(contents.whole(0).path or ""), ANYTHING).columns
    return {name: [] for name in names} | {
        name: values
        for name, values in chunk.rows.to_pydict().items()
        if all(isinstance(v, str | None) for v in values)
    }


def guess(name: str, values: Sequence[str | None]) -> Field:
    """By most of the values, so that a bad one shows as such. In doubt it is text, which loses nothing."""
    filled = [value.strip() for value in values if value]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(value)) for value in filled) > len(filled)

    if mostly(_TIME):
        return Field(name, Kind.INSTANT if _OFFSET.search(filled[0]) else Kind.TIMESTAMP)
    if mostly(_DATE):
        return Field(name, Kind.DATE)
    places = [len(found[1]) for value in filled if (found := re.search(r"\d[.,](\d+)[-)]?$", value))]
    is_money = (
        mostly(_WITH_A_UNIT) if _MONEY.search(name) else mostly(_NUMBER) and 2 * len(places) > len(filled)
    )
    if is_money and not AN_ID.search(name):
        return Field(name, Kind.DECIMAL, precision=24, scale=min(max([2, *places]), 6))
    return Field(name, Kind.TEXT)


def is_a_value(text: str) -> bool:
    """And so no column's name."""
    return any(pattern.fullmatch(text) for pattern in (_NUMBER, _DATE, _TIME))
