"""Writes one execution of Spring Batch's as tminus would have recorded it."""

import json
import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import Any

from sqlalchemy import Connection, Table, insert, update

from tminus.core.accounting import Counts, Json
from tminus.core.parameters import BoundParameters
from tminus.core.status import SETTLED, Purpose, State, Status
from tminus.importers.spring_history import OldExecution
from tminus.operations.desk import Desk
from tminus.schedule import endings
from tminus.schedule.policy import Schedule, parameters_of
from tminus.store import contexts, duties, tables
from tminus.store.duties import Outcome
from tminus.store.executions import find_instance, inserted_id, storable
from tminus.store.spring_tables import STEP_COUNTS

_BY = "Spring Batch"
_ENDED = (Status.COMPLETED, Status.FAILED, Status.STOPPED, Status.ABANDONED)
_LONGEST_CONTEXT = 500_000


def status_of(row: Json) -> Status:
    return Status(row["status"]) if row["status"] in _ENDED else Status.FAILED


@dataclass
class Copy:
    """Its purpose is IMPORT, so no later launch takes a position, a context or a completed step from it."""

    desk: Desk
    connection: Connection
    old: OldExecution
    name: str
    parameters: BoundParameters
    zone: tzinfo | None

    def write(self) -> None:
        connection, spring, old = self.connection, self.desk.repository.spring, self.old
        instance, progress = self._instance(), self._progress(old.row)
        number = inserted_id(
            connection, spring.execution, {"job_instance_id": instance.job_instance_id, **progress}
        )
        ids = {"job_execution_id": number}
        self._context(spring.job_context, number, old.context)
        for each in old.parameters:
            connection.execute(insert(spring.parameter), each | ids)
        for step in old.steps:
            counts = {f"{name}_count": step[f"{name}_count"] or 0 for name in STEP_COUNTS}
            values = ids | counts | self._progress(step) | {"step_name": step["step_name"]}
            self._context(spring.step_context, inserted_id(connection, spring.step, values), step["context"])
        state = State.COMPLETED if status_of(old.row) == Status.COMPLETED else State.FAILED
        asked = {
            "purpose": Purpose.IMPORT,
            "host": "",
            "requested_by": _BY,
            "run_id": self._run(state, progress),
        }
        own = {
            "job_instance_id": instance.job_instance_id,
            "name": self.name,
            "day": self.parameters.business_date,
        }
        connection.execute(insert(tables.execution), ids | asked | own | tables.count_values(self._counts()))
        is_ours = instance.epoch > 0  # tminus has run it too, and that says more than an old failure
        if instance.state not in (*SETTLED, State.RUNNING) and (state == State.COMPLETED or not is_ours):
            mine = update(tables.instance).filter_by(job_instance_id=instance.job_instance_id)
            connection.execute(mine.values(state=state, **ids))

    def _instance(self) -> Any:
        connection, names = self.connection, {"job_name": self.name, "job_key": self.parameters.key}
        if not find_instance(connection, self.name, self.parameters.key):
            values = {
                "job_instance_id": inserted_id(connection, self.desk.repository.spring.instance, names),
                "business_date": self.parameters.business_date,
                "parameters": json.dumps(self.parameters.identity, ensure_ascii=False),
            }
            connection.execute(insert(tables.instance), names | values | {"state": State.WAITING, "epoch": 0})
        return find_instance(connection, self.name, self.parameters.key, lock=True)

    def _run(self, state: State, progress: Json) -> int | None:
        """So that status, the grid and other handlers know the date."""
        found, day, connection = (
            self.desk.plugins.handlers.get(self.name),
            self.parameters.business_date,
            self.connection,
        )
        schedule, identity = found.schedule if found else Schedule(), self.parameters.identity
        fitting = [
            each for each in schedule.members if not each or parameters_of(each).items() <= identity.items()
        ]
        if day is None or schedule.is_by_time or not fitting:
            return None
        request = schedule.request(
            self.name, day, progress["create_time"].replace(tzinfo=UTC), _BY, fitting[0]
        )
        known = duties.members(connection, self.name, request.slot)
        for member in {request.member, *([] if known else schedule.members)} - set(known):
            connection.execute(
                insert(tables.duty), duties.new(replace(request, member=member), schedule.after)
            )
        if state == State.COMPLETED:
            endings.close_duty(connection, request, Outcome.DONE, f"completed in {_BY}", datetime.now(UTC))
        times = {"started_at": progress["start_time"], "ended_at": progress["end_time"], "attempts": 1}
        ending = {
            "fire": uuid.uuid4().hex,
            "state": state,
            "message": progress["exit_message"].partition("\n")[0],
        }
        return inserted_id(connection, tables.run, request.values() | times | ending)

    def _progress(self, row: Json) -> Json:
        status, message = status_of(row), row["exit_message"] or ""
        if status != row["status"]:
            message = f"it was left {row['status']} in {_BY}. {message}".strip()
        began = row.get("create_time") or row["start_time"]
        times = {"create_time": began, "start_time": row["start_time"] or began}
        times |= dict.fromkeys(("end_time", "last_updated"), row["end_time"] or row["last_updated"] or began)
        code = row["exit_code"] if status == row["status"] and row["exit_code"] else status
        ending = {"status": status, "exit_code": storable(code), "exit_message": storable(message)}
        return {name: self._in_utc(moment) for name, moment in times.items()} | ending

    def _in_utc(self, stored: datetime | str) -> datetime:
        moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
        return (
            (moment if moment.tzinfo else moment.replace(tzinfo=self.zone))
            .astimezone(UTC)
            .replace(tzinfo=None)
        )

    def _context(self, table: Table, number: int, text: str | None) -> None:
        self.connection.execute(insert(table), {table.c[0].name: number})
        if text:
            stored = {"spring_batch": text[:_LONGEST_CONTEXT]} | (
                {"is_cut": True} if len(text) > _LONGEST_CONTEXT else {}
            )
            contexts.write(self.connection, table, number, stored)

    def _counts(self) -> Counts:
        """A partitioned step has its partitions' sums."""
        steps = [step for step in self.old.steps if ":" not in step["step_name"]]
        sums = {name: sum(step[f"{name}_count"] or 0 for step in steps) for name in STEP_COUNTS}
        rejected = sums["read_skip"] + sums["process_skip"] + sums["write_skip"]
        return Counts(
            read=sums["read"] + sums["read_skip"],
            written=sums["write"],
            filtered=sums["filter"],
            rejected=rejected,
        )
