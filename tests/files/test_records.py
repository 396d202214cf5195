"""Properties of the record parser."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tminus.batch.values.convert import plain_pattern
from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.spellings import Spelling
from tminus.files.layouts import blocks, records
from tminus.files.layouts.blocks import Header
from tminus.files.layouts.delimited import Delimited
from tminus.files.layouts.dialect import Dialect

HEADER = Header(Dialect(",", 3), {})
noise = st.lists(
    st.sampled_from([b"a", b",", b",", b'"', b'""', b"\n", b"\r\n", b"\r", b" ", b"\xff", b"\0", b"x,y,z\n"]),
    max_size=40,
).map(lambda pieces: b"".join(pieces) + b"\n")


def found(read):
    rows, faults = {}, {}
    for block in read:
        rows |= zip(block.lines, (list(row.values()) for row in block.texts.to_pylist()), strict=True)
        faults |= block.faults
    return rows, faults


def parse(data, header=HEADER):
    return records.parse(data, header, "utf-8", 1, is_last=True)


@given(st.lists(st.lists(st.text('a é"\n\r', min_size=1), min_size=3, max_size=3)))
def test_what_a_csv_writer_wrote_is_read_back(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    read, faults = found([parse(text.getvalue().encode())]) if rows else ({}, {})
    assert (list(read.values()), faults) == (rows, {})


@settings(max_examples=400)
@given(noise)
def test_every_line_is_in_one_record_or_holds_no_value(data):
    block = parse(data)
    starts = [*block.lines, *block.faults]
    covered = [start + more for start in starts for more in range(block.spans.get(start, 1))]
    assert len(covered) == len(set(covered))
    for number, line in enumerate(data.split(b"\n")[:-1], 1):
        assert number in covered or not line.strip(b' ,"\r')


@settings(max_examples=400)
@given(noise)
def test_arrow_and_the_careful_grammar_agree(data):
    block = parse(data)
    for line, values in found([block])[0].items():
        careful, _end = HEADER.dialect.split(block.raw(line).encode())
        assert values == [value.decode() or None for value in careful]


@settings(max_examples=200)
@given(noise, st.integers(0, 60))
def test_where_blocks_are_cut_makes_no_difference(tmp_path_factory, data, shift):
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    data = b"p,q,r\n" * 60 + data * 2
    path.write_bytes(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "LONGEST_RECORD", 250)
        patch.setattr(blocks, "BLOCK_BYTES", 355 + shift)
        assert found(Delimited().blocks(path, HEADER, None, 0, 1)) == found([parse(data)])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*'",\r\n\0a1.- é', '""', "2024-02-29", "2023-02-29", "1.00,", ",x\n"])))
def test_small_and_large_blocks_are_checked_alike(pieces):
    typed = (Field("", Kind.DECIMAL, precision=4, scale=2), Field("", Kind.DATE))
    for field in typed:
        pattern = Dialect(",", 2).plain_line({0: plain_pattern(field, Spelling())})
        data = "".join(pieces).encode() + b"\n"
        assert records._every_line_is(data, pattern) == records._every_line_is(
            b",\n" * 20_000 + data, pattern
        )
