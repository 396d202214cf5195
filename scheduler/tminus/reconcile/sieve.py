"""With both sides in one PostgreSQL database, the server finds the few keys that do not plainly match."""

from collections.abc import Sequence

from tminus.batch.code.statements import Statement, query
from tminus.reconcile.entries import Class, Summary
from tminus.reconcile.sides import Selection

_MOST_SUSPECTS = 100_000  # with more, reading both sides whole is as quick
_WORK_MEMORY = "256MB"  # on the server
_LEDGER_ROW = 1 << 30  # a statement's row weighs 1
_FIGURES = ("amount", "fee")


def can_sieve(selections: Sequence[Selection], compare: Sequence[str]) -> bool:
    first, second = (each.database for each in selections)
    return first is second and first.backend.kind == "postgresql" and {"currency", "amount"} <= set(compare)


def suspects(selections: Sequence[Selection], compare: Sequence[str]) -> list[int] | None:
    """The hashes of keys that lack one equal row on each side. None if there are too many."""
    halves, values = [], dict[str, object]()
    for weight, each in zip((1, _LEDGER_ROW), selections, strict=True):
        digest = " # ".join(_hash(name, each.fields[name], seed) for seed, name in enumerate(compare, 1))
        sql = each.select(f"{_key_hash(each)} AS k, {weight} AS w, {digest} AS h", f"{each.excluded} = 0")
        # Each side has its own bounds, and so its own names for them.
        halves.append(Statement(sql).renamed(f"{each.name}_"))
        values |= {f"{each.name}_{name}": value for name, value in each.values.items()}
    sql = (
        f"SELECT k FROM ({' UNION ALL '.join(halves)}) sides WHERE k IS NOT NULL GROUP BY k "
        f"HAVING sum(w) <> {_LEDGER_ROW + 1} OR min(h) <> max(h) LIMIT {_MOST_SUSPECTS + 1}"
    )
    with selections[0].database.connect_for_rows() as connection:
        # The planner cannot know how many groups there are, and would sort or split the work.
        for setting in (
            f"work_mem = '{_WORK_MEMORY}'",
            "enable_sort = off",
            "max_parallel_workers_per_gather = 0",
        ):
            connection.exec_driver_sql(f"SET LOCAL {setting}")
        found = list(Statement(sql).run(connection, values).scalars())
    return found if len(found) <= _MOST_SUSPECTS else None


def is_suspect(selection: Selection) -> str:
    """A condition, which needs :tminus_suspects."""
    among = f"{_key_hash(selection)} IN (SELECT unnest(CAST(:tminus_suspects AS int8[])))"
    return f"COALESCE({among}, true) OR ({selection.key}) IS NULL OR {selection.excluded} = 1"


def totals(selection: Selection) -> Summary:
    """Of all the side's rows."""
    sums = ", ".join(f"COALESCE(sum(CAST({selection.fields[name]} AS NUMERIC)), 0)" for name in _FIGURES)
    sql = selection.select(f"CAST({selection.fields['currency']} AS TEXT), count(*), {sums}") + " GROUP BY 1"
    found = Summary()
    for currency, *figures in query(selection.database, sql, selection.values):
        found.add_rows(Class.MATCHED, selection.name, currency, *figures)
    return found


def _key_hash(selection: Selection) -> str:
    return f'hashtextextended(({selection.key}) COLLATE "C", 0)'


def _hash(name: str, column: str, seed: int) -> str:
    if name not in _FIGURES:
        return f'COALESCE(hashtextextended(CAST({column} AS TEXT) COLLATE "C", {seed}), {seed})'
    # A number's hash ignores its sign, so that goes into the seed.
    figure = f"CAST({column} AS NUMERIC)"
    return f"COALESCE(hash_numeric_extended({figure}, {seed} + 8 * CAST({figure} < 0 AS INT)), {seed})"
