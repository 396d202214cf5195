"""Reads delimited records. Every physical line ends up in a record, a fault, or is blank."""

import codecs
import re
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tminus.files.layouts.blocks import LONGEST_RECORD, Block, Header, is_utf8
from tminus.files.layouts.dialect import Dialect

_SMALL_BYTES = 32 << 10
_BAD_QUOTE = 'has a quote that is not closed, or text after its closing quote; write a quote in a value as ""'


def parse(data: bytes, header: Header, encoding: str, first_line: int, is_last: bool) -> Block:
    """`data` holds whole lines. A record that may go on past its end is left for the next block."""
    block, dialect = Block(data, first_line), header.dialect
    if (types := _types_if_plain(data, header)) is not None:
        try:
            block.texts = _to_arrow(data, dialect, types)
            block.line_count = block.texts.num_rows
            block.lines = range(first_line, first_line + block.line_count)
        except pa.ArrowInvalid:  # not UTF-8
            pass
    if block.texts is None:
        _parse_with_care(block, header, encoding, is_last)
    if all(column.null_count for column in block.texts.columns):
        has_value = reduce(pc.or_, (column.is_valid() for column in block.texts.columns))
        block.texts = block.texts.filter(has_value)
        block.lines = pa.array(block.lines, pa.int64()).filter(has_value).to_pylist()
    return block


def _types_if_plain(data: bytes, header: Header) -> dict[int, pa.DataType] | None:
    """If Arrow can read the block alone: which columns it can convert on the way. One pass checks both."""
    if header.dialect.padded:
        return None
    if header.typed and _every_line_is(data, header.dialect.plain_line({at: p for at, p, _ in header.typed})):
        return {place: kind for place, _, kind in header.typed}
    repeats_header = header.text and header.text in data
    return {} if not repeats_header and _every_line_is(data, header.dialect.plain_line({})) else None


def _every_line_is(data: bytes, pattern: str) -> bool:
    if len(data) < _SMALL_BYTES:  # Arrow would take longer to compile the pattern, as it does at each call
        return bool(re.fullmatch(rf"(?:{pattern}\n)*+".encode(), data))
    whole = pa.Array.from_buffers(
        pa.binary(), 1, [None, pa.array([0, len(data)], pa.int32()).buffers()[1], pa.py_buffer(data)]
    )
    return bool(pc.match_substring_regex(whole, rf"\A(?:{pattern}\n)*\z")[0].as_py())


def _to_arrow(data: bytes, dialect: Dialect, types: dict[int, pa.DataType]) -> pa.RecordBatch:
    names = [str(place) for place in range(dialect.width)]
    if not data:
        return pa.record_batch([pa.array([], pa.string())] * len(names), names)
    if data.startswith(codecs.BOM_UTF8):
        data = codecs.BOM_UTF8 + data  # Arrow drops one, but this one is part of a value
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types={name: types.get(place, pa.string()) for place, name in enumerate(names)},
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return table.combine_chunks().to_batches()[0]


def _parse_with_care(block: Block, header: Header, encoding: str, is_last: bool) -> None:
    """Python looks at the odd lines, and writes the sound ones again in a form that Arrow cannot mistake."""
    physical, dialect, first = block.physical, header.dialect, block.first_line
    starts = [0, *accumulate(len(line) + 1 for line in physical)]
    records: list[bytes] = []
    lines: list[int] = []
    done, count = 0, len(physical)
    for index in _odd_lines(block, header):
        if index < done:
            continue
        records += physical[done:index]
        lines += range(first + done, first + index)
        done = index + 1
        if dialect.is_blank(physical[index]):
            continue
        limit = starts[index] + LONGEST_RECORD
        if (
            not is_last
            and limit > len(block.data)
            and b'"' in physical[index]
            and not dialect.split(physical[index])
        ):
            done = count = index
            break
        values, span, fault = _judge(block.data, starts[index], min(limit, len(block.data)), header, encoding)
        if span > 1:
            block.spans[first + index], done = span, index + span
        if fault:
            block.faults[first + index] = fault
        else:
            records.append(dialect.join(values))
            lines.append(first + index)
    records += physical[done:count]
    block.lines = [*lines, *range(first + done, first + count)]
    block.line_count, block.lines_left_over = count, len(physical) - count
    block.texts = _to_arrow(b"\n".join([*records, b""]), dialect, {})


def _odd_lines(block: Block, header: Header) -> Sequence[int]:
    if header.dialect.padded:
        return range(len(block.physical))
    lines = pa.array(block.physical, pa.binary())
    is_odd = pc.invert(pc.match_substring_regex(lines, rf"\A{header.dialect.plain_line({})}\z"))
    if header.text:
        is_odd = pc.or_(is_odd, pc.match_substring(lines, header.text))
    odd = set(pc.indices_nonzero(is_odd).to_pylist())
    if not is_utf8(block.data):
        odd.update(index for index, line in enumerate(block.physical) if not is_utf8(line))
    return sorted(odd)


def _judge(
    data: bytes, start: int, limit: int, header: Header, encoding: str
) -> tuple[list[bytes], int, str]:
    """A record's values, how many lines it has, and what is wrong with it."""
    dialect = header.dialect
    values, end = dialect.split(data, start, limit) or ([], start)
    text = data[start:end]
    span = text.count(b"\n")
    if not values or not text.endswith(b"\n") or (span > 1 and not _is_one_record(values, text, dialect)):
        line = data[start : data.index(b"\n", start)]
        if b'"' in line:
            return [], 1, _BAD_QUOTE
        return [], 1, "has a stray carriage return" if len(line) < LONGEST_RECORD else "is too long"
    if len(values) != dialect.width:
        cure = "; put a value that holds the separator in quotes" if len(values) > dialect.width else ""
        return (
            [],
            span,
            f"has {len(values)} values, but the {'header' if header.text else 'layout'} has "
            f"{dialect.width}{cure}",
        )
    if not is_utf8(text):
        return [], span, f"is not {encoding} text; set the layout's encoding"
    if b"\0" in text:
        return [], span, "holds a NUL byte"
    if text.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n") == header.text:
        return [], span, "repeats the header"
    return values, span, ""


def _is_one_record(values: list[bytes], text: bytes, dialect: Dialect) -> bool:
    """Two stray quotes also make a value of several lines, which holds the separators of the rows between."""
    mark, enough = dialect.separator.encode(), dialect.width - 1
    swallows = any(b"\n" in value and value.count(mark) >= enough for value in values)
    goes_on_like_a_row = any(line.count(mark) >= enough for line in text.split(b"\n")[1:-1])
    return len(values) == dialect.width and not (swallows and goes_on_like_a_row)
