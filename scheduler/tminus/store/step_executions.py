"""An execution's steps: what they came to before, and their rows in BATCH_STEP_EXECUTION."""

from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Connection, func, insert, select, update

from tminus.core.accounting import Json
from tminus.core.changes import Changes
from tminus.core.status import Purpose, State, Status
from tminus.store import checkpoints, contexts, tables
from tminus.store.executions import Ending, Execution, inserted_id, record_tally, started
from tminus.store.spring_tables import STEP_COUNTS


@dataclass
class Past:
    """A step's attempts to load this instance."""

    starts: int = 0
    completions: int = 0
    exit_code: str | None = None  # if the last one completed

    def add(self, status: str, exit_code: str) -> None:
        self.starts += exit_code != State.WAITING
        self.completions += status == Status.COMPLETED
        self.exit_code = exit_code if status == Status.COMPLETED else None


class StepExecutions:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._db, self._spring = execution.repository.db, execution.repository.spring

    def past(self, name: str) -> Past:
        return self._past.setdefault(name, Past())

    def look_again(self) -> None:
        """Other processes have run steps."""
        vars(self).pop("_past", None)

    @cached_property
    def _past(self) -> dict[str, Past]:
        step, execution = self._spring.step.c, tables.execution.c
        query = (
            select(step.step_name, step.status, step.exit_code)
            .where(step.job_execution_id == execution.job_execution_id, step.status != Status.STARTED)
            .where(
                execution.job_instance_id == self._execution.instance_id, execution.purpose == Purpose.LOAD
            )
            .order_by(step.step_execution_id)
        )
        past: dict[str, Past] = {}
        for name, status, exit_code in self._db.read(lambda connection: connection.execute(query).all()):
            past.setdefault(name, Past()).add(status, exit_code)
        return past

    def start(self, name: str) -> int:
        step = self._spring.step
        names = {"job_execution_id": self._execution.id, "step_name": name}

        def start(connection: Connection) -> int:
            self._execution.repository.lease.confirm(connection)
            under_way = select(step.c.step_execution_id).filter_by(status=Status.STARTED, **names)
            if earlier := connection.scalar(under_way):
                return int(earlier)
            step_id = inserted_id(connection, step, names | started())
            connection.execute(insert(self._spring.step_context).values(step_execution_id=step_id))
            return step_id

        return self._db.write(start)

    def end(
        self, name: str, step_id: int, ending: Ending, rollbacks: int, context: Json, changes: Changes
    ) -> None:
        """The step's `changes` to the job's context are saved with its ending."""
        step, past = self._spring.step, self.past(name)
        change = update(step).where(step.c.step_execution_id == step_id, step.c.status == Status.STARTED)
        instance = checkpoints.of_instance(self._execution.job_name, self._execution.parameters.key)

        def end(connection: Connection) -> None:
            for checkpoint in checkpoints.find(connection, instance, tables.checkpoint.c.step_name == name):
                if checkpoint.tally["step_execution_id"] == step_id:
                    record_tally(connection, self._spring, checkpoint.tally)
            if connection.execute(change.values(rollback_count=rollbacks, **ending.values())).rowcount:
                if context:
                    contexts.write(connection, self._spring.step_context, step_id, context)
                self._execution.change_context(connection, changes)

        self._db.write(end)
        if self._execution.cause.purpose == Purpose.LOAD:
            past.add(ending.status, ending.exit_code)

    def sum_partitions(self, name: str, step_id: int) -> int:
        """Give a partitioned step the counts of this attempt's partitions. Returns their rollbacks."""
        step = self._spring.step.c
        query = select(*(func.sum(step[f"{count}_count"]).label(f"{count}_count") for count in STEP_COUNTS))
        query = query.where(step.job_execution_id == self._execution.id, step.step_execution_id > step_id)
        query = query.where(step.step_name.startswith(f"{name}:", autoescape=True))

        def add_up(connection: Connection) -> int:
            sums = {
                count: int(total or 0) for count, total in connection.execute(query).one()._asdict().items()
            }
            record_tally(connection, self._spring, sums | {"step_execution_id": step_id})
            return sums["rollback_count"]

        return self._db.write(add_up)
