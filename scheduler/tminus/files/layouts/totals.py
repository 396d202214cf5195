"""Sets aside rows of totals. Loaded as a row, one would double the day's money."""

import re
from collections.abc import Iterator
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from tminus.core.accounting import LOOKS_LIKE_TOTALS
from tminus.files.layouts.blocks import Block

_WORD = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt(?:summe)?|zwischensumme|合计|总计|小计|合計|總計"
_LABEL = rf"(?i:{_WORD})(?: \(?[A-Z]{{3}}\)?| (?i:amount))? ?[:{chr(0xFF1A)}]?"
LABEL = re.compile(_LABEL)
_FIGURE = re.compile(r"[-+−(]?[\d.,'\s]*\d[-)]?")
_CURRENCY = re.compile("[A-Z]{3}")
_ROWS_AROUND = 20


def without_totals(blocks: Iterator[Block]) -> Iterator[Block]:
    while block := next(blocks, None):
        if suspects := _suspects(block):
            following = next((each for each in blocks if each.lines or each.faults), None)
            _set_aside(block, {row for row in suspects if _is_totals(block, row, following)})
            blocks = chain([following] if following else [], blocks)
        yield block


def _suspects(block: Block) -> set[int]:
    """Rows that begin with a label: in the first column, or in the last row wherever it stands."""
    if block.texts is None or not block.lines:
        return set()
    texts = [column for column in block.texts.columns if column.type == pa.string()]
    found = (
        pc.indices_nonzero(pc.match_substring_regex(texts[0], rf"^\s*{_LABEL}\s*$")).to_pylist()
        if texts
        else []
    )
    last = len(block.lines) - 1
    return {row for row in (*found, last) if LABEL.fullmatch(next(_cells(block, row), ""))}


def _is_totals(block: Block, row: int, following: Block | None) -> bool:
    """It has a figure, and lacks what other rows have. At the end it will do to have nothing but figures."""
    _label, *cells = _cells(block, row)
    if not any(map(_FIGURE.fullmatch, cells)):
        return False
    before = block.texts[max(row - _ROWS_AROUND, 0) : row]
    lacks = any(
        not column[row].is_valid and 2 * others.null_count < len(others)
        for column, others in zip(block.texts.columns, before.columns, strict=True)
    )
    if lacks or not all(_FIGURE.fullmatch(cell) or _CURRENCY.fullmatch(cell) for cell in cells):
        return lacks
    later = chain(
        (_cells(block, at) for at in range(row + 1, len(block.lines))),
        (_cells(following, at) for at in range(len(following.lines))) if following else (),
    )
    return all(map(_is_no_row, islice(later, _ROWS_AROUND)))


def _is_no_row(cells: Iterator[str]) -> bool:
    """More totals, or a footer."""
    texts = list(cells)
    return not any(map(_FIGURE.fullmatch, texts)) or bool(LABEL.fullmatch(texts[0]))


def _cells(block: Block, row: int) -> Iterator[str]:
    values = (column[row] for column in block.texts.columns)
    texts = ("?" if _is_opaque(value.type) else str(value).strip() for value in values if value.is_valid)
    return filter(None, texts)


def _is_opaque(kind: pa.DataType) -> bool:
    """It is no figure, and may have no Python form."""
    return bool(pa.types.is_temporal(kind) or pa.types.is_nested(kind))


def _set_aside(block: Block, rows: set[int]) -> None:
    if rows:
        kept = [row for row in range(len(block.lines)) if row not in rows]
        block.faults |= {block.lines[row]: LOOKS_LIKE_TOTALS for row in rows}
        block.lines, block.texts = (
            [block.lines[row] for row in kept],
            block.texts.take(pa.array(kept, pa.int64())),
        )
