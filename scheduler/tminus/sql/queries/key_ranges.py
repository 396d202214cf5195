"""ByKeyRange: a partitioner for a table or a query."""

import re
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from itertools import pairwise

from tminus.batch.code.statements import query
from tminus.batch.context import StepContext
from tminus.core.accounting import Json
from tminus.core.errors import TminusError, UsageError
from tminus.store.repository import DEFAULT


@dataclass(frozen=True)
class ByKeyRange:
    """Cuts the range of a whole-number key evenly. A partition reads `WHERE key BETWEEN :low AND :high`."""

    rows: str  # a table's name, or a query
    key: str
    _: KW_ONLY
    database: str = DEFAULT

    def __call__(self, step: StepContext, grid_size: int) -> list[Json]:
        database = step.job.repository.unchecked_database(self.database)
        quote = database.backend.engine.dialect.identifier_preparer.quote
        is_table, key = re.fullmatch(r"\S+", self.rows), quote(self.key)
        rows = (
            ".".join(map(quote, self.rows.split(".")))
            if is_table
            else f"({self.rows.strip().rstrip(';')}\n) tminus_rows"
        )
        sql = f"SELECT MIN({key}), MAX({key}), COUNT(*) - COUNT({key}) FROM {rows}"
        [(low, high, without_key)] = query(database, sql, step.values)
        if without_key:
            raise TminusError(f"{without_key:,} rows have no {self.key}, so no partition would hold them")
        if low is None:
            return []
        if not all(
            isinstance(end, int) or (isinstance(end, Decimal) and end.as_tuple().exponent == 0)
            for end in (low, high)
        ):
            raise self._not_whole(low)
        # There the type does not vouch for the keys between the ends.
        if isinstance(low, Decimal) or database.backend.kind == "sqlite":
            between = f"SELECT {key} FROM {rows} WHERE {key} <> ROUND({key}) AND ABS({key}) < 1e15 LIMIT 1"
            for (fraction,) in query(database, between, step.values):
                raise self._not_whole(fraction)
        cuts = sorted(
            {int(low) + (int(high) + 1 - int(low)) * number // grid_size for number in range(grid_size + 1)}
        )
        return [{"low": start, "high": end - 1} for start, end in pairwise(cuts)]

    def _not_whole(self, value: object) -> UsageError:
        return UsageError(f"ByKeyRange needs a key of whole numbers, and {self.key} holds {value!r}")
