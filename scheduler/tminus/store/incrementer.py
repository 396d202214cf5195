"""The number that a launch takes for a parameter that increments."""

import json
from collections.abc import Set

from sqlalchemy import Connection, select

from tminus.core.parameters import BoundParameters
from tminus.core.status import SETTLED
from tminus.store.tables import execution, instance


def next_number(
    connection: Connection,
    job_name: str,
    like: BoundParameters,
    name: str,
    run_id: int | None,
    used: Set[str],
) -> int:
    """Counted among the instances whose other parameters are those of `like`.

    A new number would load an unfinished instance's rows again, so that one is resumed. So is one that this
    run launched before a crash, unless it has `used` its key since.
    """
    query = (
        select(instance.c.parameters, instance.c.job_key, instance.c.state, execution.c.run_id)
        .join(execution, execution.c.job_execution_id == instance.c.job_execution_id)
        .where(instance.c.job_name == job_name, instance.c.business_date == like.business_date)
    )
    alike = {}
    for row in connection.execute(query):
        identity = json.loads(row.parameters)
        if name in identity and identity | {name: ""} == like.identity | {name: ""}:
            alike[int(identity[name])] = row
    if ours := [n for n, row in alike.items() if run_id and row.run_id == run_id and row.job_key not in used]:
        return min(ours)
    last = max(alike, default=0)
    return last if alike and alike[last].state not in SETTLED else last + 1
