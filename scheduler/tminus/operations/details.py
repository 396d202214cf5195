"""One run, or one execution, with all that belongs to it."""

from itertools import islice
from typing import Any

from sqlalchemy import select

from tminus.batch.flows.outline import path_taken
from tminus.core.accounting import Json
from tminus.core.status import UNDER_WAY
from tminus.operations import records, rejects, reports
from tminus.operations.access import Role
from tminus.operations.desk import Desk, name_of, screened
from tminus.schedule.policy import parameters_of
from tminus.store import history, runs
from tminus.store.break_tables import reconciled
from tminus.store.duties import is_by_time, same_duty
from tminus.store.log_store import FILE_TOTALS, read_lines, read_run_lines
from tminus.store.tables import execution, run

LOG_LINES = 500  # the last
REJECTS = 100  # the first
_OTHER_RUNS = 20


def find_run(desk: Desk, number: int, role: Role = Role.VIEWER) -> Any:
    found = desk.repository.db.read(lambda connection: runs.find(connection, run.c.id == number))
    desk.access.require(found[0].name if found else None, role)
    return found[0]


def find_execution(desk: Desk, number: int, role: Role = Role.VIEWER) -> Any:
    found = history.executions(desk.repository, execution.c.job_execution_id == number)
    desk.access.require(found[0].name if found else None, role)
    return found[0]


@screened
def of_run(desk: Desk, row: Any) -> Json:
    alike = select(run).where(same_duty(run, row), run.c.id != row.id).order_by(run.c.id.desc())
    others = desk.repository.db.read(lambda connection: connection.execute(alike.limit(_OTHER_RUNS)).all())
    launched = history.executions(desk.repository, execution.c.run_id == row.id, limit=records.PAGE)
    return records.run_line(row) | {
        **{name: getattr(row, name) for name in ("attempts", "waits", "failures", "crashes", "give_up_at")},
        **{name: row.request[name] for name in ("parameters", "reload", "reason", "force")},
        "at": row.slot if is_by_time(row.slot) else None,
        "whose": parameters_of(row.member) if row.member else {},
        "next_attempt": row.not_before,
        "executions": list(map(records.execution_line, launched)),
        "other_runs": list(map(records.run_line, others)),
    }


@screened
def run_log(desk: Desk, row: Any) -> list[Json]:
    return read_run_lines(desk.repository.db, row.id, LOG_LINES)


@screened
def execution_log(desk: Desk, row: Any) -> list[Json]:
    return read_lines(desk.repository.db, row.run_id, row.job_execution_id, LOG_LINES)


@screened
def of_execution(desk: Desk, row: Any) -> Json:
    found = reports.of_execution(desk, row)
    has_reconciled = select(reconciled.c.series).filter_by(job_instance_id=row.job_instance_id).limit(1)
    flow = row.flow or {"nodes": [["step", step["name"]] for step in found["steps"][:1]], "edges": []}
    codes = {step["name"]: step["exit_code"] or step["status"] for step in found["steps"]}
    taken = path_taken(flow, codes, row.status not in UNDER_WAY) if flow["edges"] else set()
    return found | {
        "name": row.name,
        "title": name_of(row),
        "flow": flow | {"taken": sorted(taken)},
        "totals": {
            line["file"]: line["totals"] for line in execution_log(desk, row) if line["event"] == FILE_TOTALS
        },
        "has_reconciled": bool(desk.repository.db.read(lambda connection: connection.scalar(has_reconciled))),
    }


def first_rejects(
    desk: Desk, row: Any, skip: int = 0, limit: int = REJECTS, closed_too: bool = False
) -> list[Json]:
    return [each.as_shown() for each in islice(rejects.listed(desk, row, closed_too), skip, skip + limit)]
