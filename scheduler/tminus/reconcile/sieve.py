"""PostgreSQL sends two hashes for each row, which show the few keys that do not plainly match."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.code.statements import Statement
from tminus.reconcile.buckets import BUCKETS, Buckets
from tminus.reconcile.entries import Class, Summary
from tminus.reconcile.sides import Selection

_MOST_SUSPECTS = 100_000  # with more, reading both sides whole is as quick
_FIGURES = ("amount", "fee")
_HASHES = pa.schema([("key", pa.int64()), ("row", pa.int64())])


def can_sieve(selections: Sequence[Selection], compare: Sequence[str]) -> bool:
    kinds = {each.database.backend.kind for each in selections}
    is_exact = not any(each.has_floats for each in selections)
    return kinds == {"postgresql"} and is_exact and {"currency", "amount"} <= set(compare)


def read_hashes(
    selection: Selection, compare: Sequence[str], buckets: Buckets, check: Callable[[], None]
) -> Summary:
    """Returns the totals of all the side's rows."""
    fields = selection.fields
    columns = (
        f"CASE WHEN {selection.excluded} = 0 THEN {_key_hash(selection)} END AS k",
        " # ".join(_hash(name, fields[name], seed) for seed, name in enumerate(compare, 1)) + " AS h",
        f"CAST({fields['currency']} AS TEXT) AS currency",
        *(f"CAST({fields[name]} AS NUMERIC) AS {name}" for name in _FIGURES),
    )
    sql = (
        f"SELECT k & {BUCKETS[-1]}, string_agg(int8send(k), ''), string_agg(int8send(k # h), ''), "
        "currency, count(*), COALESCE(sum(amount), 0), COALESCE(sum(fee), 0) "
        f"FROM ({selection.select(', '.join(columns))} OFFSET 0) hashed GROUP BY 1, currency"
    )
    totals = Summary()
    with selection.database.connect_for_rows() as connection:
        # The planner cannot know how few groups there are.
        for setting in ("enable_sort = off", "work_mem = '256MB'"):
            connection.exec_driver_sql(f"SET LOCAL {setting}")
        groups: Any = Statement(sql).run(connection.execution_options(yield_per=1), selection.values)
        for number, keys, rows, currency, *figures in groups:
            check()
            totals.add_rows(Class.MATCHED, selection.name, currency, *figures)
            if keys:
                buckets.put(number, pa.record_batch([_unpacked(keys), _unpacked(rows)], _HASHES))
    return totals


def suspects(sides: Sequence[Buckets]) -> list[int] | None:
    """The hashes of keys that lack one equal row on each side. None if there are too many."""
    found = set[int]()
    for number in BUCKETS:
        ours, theirs = (each.take(number) or pa.RecordBatch.from_pylist([], _HASHES) for each in sides)
        if ours and theirs:
            # Of the rows that share a key, only one on each side is in a pair.
            partners = pc.index_in(ours["key"], theirs["key"])
            back = pc.inverse_permutation(partners, max_index=len(theirs) - 1)
            is_paired = pc.equal(back.take(partners), pa.arange(0, len(ours)))
            is_plain = pc.and_(is_paired, pc.equal(ours["row"], theirs["row"].take(partners)))
            ours, theirs = ours.filter(pc.invert(is_plain.fill_null(False))), theirs.filter(back.is_null())
        found.update(ours["key"].to_pylist(), theirs["key"].to_pylist())
        if len(found) > _MOST_SUSPECTS:
            return None
    return [int.from_bytes(each.to_bytes(8, sys.byteorder, signed=True), signed=True) for each in found]


def is_suspect(selection: Selection) -> str:
    """A condition, which needs :tminus_suspects."""
    among = f"{_key_hash(selection)} IN (SELECT unnest(CAST(:tminus_suspects AS int8[])))"
    return f"COALESCE({among}, true) OR ({selection.key}) IS NULL OR {selection.excluded} = 1"


def _unpacked(numbers: bytes) -> pa.Array:
    """In the server's byte order, which does not matter for comparing them."""
    return pa.Array.from_buffers(pa.int64(), len(numbers) // 8, [None, pa.py_buffer(numbers)])


def _key_hash(selection: Selection) -> str:
    return f'hashtextextended(({selection.key}) COLLATE "C", 0)'


def _hash(name: str, column: str, seed: int) -> str:
    if name not in _FIGURES:
        return f'COALESCE(hashtextextended(CAST({column} AS TEXT) COLLATE "C", {seed}), {seed})'
    # A number's hash ignores its sign, so that goes into the seed.
    figure = f"CAST({column} AS NUMERIC)"
    return f"COALESCE(hash_numeric_extended({figure}, {seed} + 8 * CAST({figure} < 0 AS INT)), {seed})"
