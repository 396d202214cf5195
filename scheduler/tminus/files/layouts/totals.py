"""Sets aside a last row of totals. Loaded as a row, it would double the day's money."""

import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from tminus.core.accounting import LOOKS_LIKE_TOTALS
from tminus.files.layouts.blocks import Block

LABEL = re.compile(
    r"(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt(?:summe)?|合计|总计|小计|合計|總計) ?[:\uff1a]?",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[-+−(]?[\d.,'\s]+[-)]?")


def without_totals(blocks: Iterator[Block]) -> Iterator[Block]:
    while block := next(blocks, None):
        if _ends_like_totals(block):
            following = next((each for each in blocks if each.lines or each.faults), None)
            if following is None or not following.lines:
                block.faults[block.lines[-1]] = LOOKS_LIKE_TOTALS
                block.lines, block.texts = block.lines[:-1], block.texts[:-1]
            blocks = chain([following] if following else [], blocks)
        yield block


def _ends_like_totals(block: Block) -> bool:
    """A label, and after it nothing but figures."""
    if block.texts is None or not block.lines:
        return False
    cells = []
    for column in (column for column in block.texts.columns if column[-1].is_valid):
        kind = column.type
        if not (kind == pa.string() or pa.types.is_decimal(kind) or pa.types.is_integer(kind)):
            return False
        cells.append(str(column[-1]).strip())
    label, *figures = [cell for cell in cells if cell] or [""]
    return bool(LABEL.fullmatch(label) and figures and all(map(_FIGURE.fullmatch, figures)))
