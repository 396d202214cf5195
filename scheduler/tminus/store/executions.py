"""Starting and ending executions: one at a time for each instance."""

import json
import socket
import time
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, insert, select, update
from sqlalchemy.exc import IntegrityError

from tminus.core.accounting import Counts, Json
from tminus.core.changes import Changes
from tminus.core.errors import AlreadyComplete, AlreadyRunning, LeaseLost, Refused, Stopped
from tminus.core.parameters import BoundParameters, as_text
from tminus.core.secrets import mask
from tminus.core.status import SETTLED, UNDER_WAY, Purpose, State, Status
from tminus.store import checkpoints, contexts, events, lease, staleness, tables, trail
from tminus.store.checkpoints import Edition
from tminus.store.repository import Repository
from tminus.store.spring_tables import MESSAGE_LENGTH, SpringTables

_LOOK_SECONDS = 0.4
_STOP_LOCK_SECONDS = 15
_JAVA_TYPES = {
    str: "java.lang.String",
    int: "java.lang.Long",
    bool: "java.lang.Boolean",
    Decimal: "java.math.BigDecimal",
    date: "java.time.LocalDate",
    datetime: "java.time.LocalDateTime",
}


@dataclass(frozen=True)
class Cause:
    """Who wants an execution, and what for."""

    purpose: Purpose
    requested_by: str
    reason: str | None = None
    run_id: int | None = None


@dataclass(frozen=True)
class Ending:
    status: Status
    exit_code: str
    message: str = ""

    @property
    def is_failure(self) -> bool:
        return self.status == Status.FAILED

    @property
    def is_wait(self) -> bool:
        return self.status == Status.STOPPED and self.exit_code == State.WAITING

    def values(self) -> Json:
        now = tables.now()
        outcome = {"status": self.status, "exit_code": storable(self.exit_code)}
        outcome["exit_message"] = storable(self.message)
        return outcome | {"end_time": now, "last_updated": now}


class Execution:
    """An execution that this process owns, once it has started it, or works on for its owner."""

    id: int
    instance_id: int
    epoch: int

    def __init__(
        self, repository: Repository, job_name: str, parameters: BoundParameters, cause: Cause
    ) -> None:
        self.repository = repository
        self.job_name = job_name
        self.parameters = parameters
        self.cause = cause
        self._spring = repository.spring
        self._looked_at = 0.0

    def start(self, restartable: bool = True, flow: Json | None = None) -> None:
        self._restartable, self._flow = restartable, flow
        self.repository.db.read(self._refuse_if_not_due)
        self._lease = self.repository.lease
        self.repository.db.write(self._add_instance)
        self.repository.db.write(self._start)

    def _refuse_if_not_due(self, connection: Connection) -> None:
        refuse_if_not_due(connection, self.job_name, self.parameters, self.cause.purpose, self._restartable)

    def _add_instance(self, connection: Connection) -> None:
        if find_instance(connection, self.job_name, self.parameters.key):
            return
        names = {"job_name": self.job_name, "job_key": self.parameters.key}
        try:
            with connection.begin_nested():
                instance_id = inserted_id(connection, self._spring.instance, names)
        except IntegrityError:
            return  # another launch was first
        connection.execute(
            insert(tables.instance).values(
                job_instance_id=instance_id,
                business_date=self.parameters.business_date,
                parameters=json.dumps(self.parameters.identity, ensure_ascii=False),
                state=State.WAITING,
                epoch=0,
                **names,
            )
        )

    def _start(self, connection: Connection) -> None:
        self._lease.confirm(connection)
        instance = find_instance(connection, self.job_name, self.parameters.key, lock=True)
        if hasattr(self, "id") and (instance.job_execution_id, instance.epoch) == (self.id, self.epoch):
            return  # our own start, whose answer was lost
        self._refuse_if_not_due(connection)
        self.instance_id = instance.job_instance_id
        # From the clock, so that epochs still grow if the repository is ever lost or restored.
        self.epoch = max(
            instance.epoch + 1, connection.execute(select(lease.clock(self.repository.db))).scalar_one()
        )
        self.id = inserted_id(
            connection, self._spring.execution, {"job_instance_id": self.instance_id, **started()}
        )
        ids = {"job_execution_id": self.id}
        connection.execute(insert(self._spring.job_context), ids)
        if self.cause.purpose != Purpose.RELOAD:
            earlier = last_execution_that_counts(connection, self._spring, self.instance_id)
            inherited = contexts.read(
                connection, self._spring.job_context, earlier and earlier.job_execution_id
            )
            self.change_context(connection, Changes(inherited))
        for name, value in self.parameters.items():
            if value is not None:
                connection.execute(
                    insert(self._spring.parameter).values(
                        parameter_name=name,
                        parameter_type=_JAVA_TYPES[type(value)],
                        parameter_value=as_text(value),
                        identifying="Y" if name in self.parameters.identity else "N",
                        **ids,
                    )
                )
        cause, day = self.cause, self.parameters.business_date
        name = _name_for(connection, cause, instance) or self.job_name
        connection.execute(
            insert(tables.execution).values(
                job_instance_id=self.instance_id,
                owner=self.repository.token,
                host=socket.gethostname(),
                **vars(cause) | ids | {"name": name, "day": day, "flow": self._flow},
            )
        )
        if cause.run_id is None:  # a run is in the trail already
            what = instance_name(self.job_name, self.parameters.identity)
            trail.record(connection, cause.requested_by, cause.purpose, name, day, what, cause.reason)
        events.announce(connection, self.repository.settings, self.id, "started", {})
        self._supersede_interrupted_reloads(connection)
        # A day that is being reloaded is still whole.
        state = instance.state if instance.state in SETTLED else State.RUNNING
        state = (
            State.ABANDONED if self.cause.purpose == Purpose.ABANDON and state != State.COMPLETED else state
        )
        connection.execute(
            update(tables.instance)
            .where(tables.instance.c.job_instance_id == self.instance_id)
            .values(state=state, epoch=self.epoch, **ids)
        )

    def _supersede_interrupted_reloads(self, connection: Connection) -> None:
        """Resumed later by the service, an old reload would undo a newer correction."""
        if self.cause.purpose != Purpose.LOAD:
            earlier = select(tables.execution.c.run_id).filter_by(
                job_instance_id=self.instance_id, purpose=Purpose.RELOAD
            )
            waiting = (tables.run.c.state == State.INTERRUPTED) | tables.run.c.not_before.is_not(None)
            superseded = update(tables.run).where(tables.run.c.id.in_(earlier), waiting)
            connection.execute(superseded.values(state=State.FAILED, not_before=None))

    def check(self, now: bool = False) -> None:
        """Raise if a stop was asked for, or if this process has been replaced."""
        if self.repository.stop.is_set():
            raise Stopped("stopped by a signal")
        if not now and time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return
        self._looked_at = time.monotonic()
        execution = self._spring.execution.c
        query = select(execution.status, execution.exit_message).where(execution.job_execution_id == self.id)
        status, message = self.repository.db.read(lambda connection: connection.execute(query).one())
        if status == Status.STOPPING:
            raise Stopped(message)
        if status != Status.STARTED:
            raise LeaseLost

    def has_imported_rows(self) -> bool:
        imported = select(tables.execution).filter_by(
            job_instance_id=self.instance_id, purpose=Purpose.IMPORT
        )
        query = imported.where(tables.execution.c.written_count > 0).limit(1)
        return bool(self.repository.db.read(lambda connection: connection.execute(query).first()))

    def read_context(self) -> Json:
        return self.repository.db.read(lambda c: contexts.read(c, self._spring.job_context, self.id))

    def change_context(self, connection: Connection, changes: Changes) -> None:
        if changes:
            table = self._spring.job_context
            connection.execute(select(table.c[0]).filter_by(job_execution_id=self.id).with_for_update())
            contexts.write(
                connection, table, self.id, changes.applied_to(contexts.read(connection, table, self.id))
            )

    def end(self, ending: Ending) -> None:
        def close(connection: Connection) -> None:
            self._lease.confirm(connection)
            has_ended = end_execution(connection, self.repository, self.id, ending)
            if has_ended and (self.cause.purpose, ending.status) == (Purpose.RELOAD, Status.COMPLETED):
                staleness.instance_changed(connection, self.instance_id, "was reloaded")

        self.repository.db.write(close)


def _name_for(connection: Connection, cause: Cause, instance: Any) -> Any:
    """Mending or abandoning belongs to the handler that did the load."""
    if cause.run_id is not None:
        return connection.scalar(select(tables.run.c.name).filter_by(id=cause.run_id))
    if cause.purpose in (Purpose.APPLY, Purpose.DISMISS, Purpose.ABANDON):
        earlier = select(tables.execution.c.name).filter_by(job_execution_id=instance.job_execution_id)
        return connection.scalar(earlier)
    return None


def ask_to_stop(repository: Repository, execution_id: int, message: str) -> None:
    table = repository.spring.execution
    started = update(table).filter_by(job_execution_id=execution_id, status=Status.STARTED)
    change = started.values(status=Status.STOPPING, exit_message=message, last_updated=tables.now())
    repository.db.write(lambda connection: connection.execute(change), lock_seconds=_STOP_LOCK_SECONDS)


def find_instance(connection: Connection, job_name: str, job_key: str, lock: bool = False) -> Any:
    query = select(tables.instance).filter_by(job_name=job_name, job_key=job_key)
    return connection.execute(query.with_for_update() if lock else query).first()


def refuse_if_not_due(
    connection: Connection, job_name: str, parameters: BoundParameters, purpose: Purpose, restartable: bool
) -> None:
    instance = find_instance(connection, job_name, parameters.key)
    if instance is None:
        return
    name = instance_name(job_name, parameters.identity)
    latest = select(tables.execution).filter_by(job_execution_id=instance.job_execution_id)
    if (running := connection.execute(latest).first()) and running.owner:
        raise AlreadyRunning(
            f"{name} is already running, as execution {running.job_execution_id} on {running.host}"
        )
    if purpose in (Purpose.APPLY, Purpose.DISMISS) and instance.state != State.COMPLETED:
        raise Refused(f"{name} is {instance.state.lower()}; complete it before you close its rejects")
    if purpose == Purpose.LOAD and instance.state in SETTLED:
        refusal = AlreadyComplete if instance.state == State.COMPLETED else Refused
        raise refusal(
            f"{name} is already {instance.state.lower()}; to replace it, add --reload --reason TEXT"
        )
    if purpose == Purpose.LOAD and not restartable and instance.state != State.WAITING:
        raise Refused(f"{name} has run before, and the job is not restartable")


def last_execution_that_counts(connection: Connection, spring: SpringTables, instance_id: int) -> Any:
    """The last load or completed reload: its context and its exit code are the instance's."""
    ours, theirs = tables.execution.c, spring.execution.c
    has_reloaded = (ours.purpose == Purpose.RELOAD) & (theirs.status == Status.COMPLETED)
    query = (
        select(spring.execution)
        .where(ours.job_execution_id == theirs.job_execution_id, ours.job_instance_id == instance_id)
        .where((ours.purpose == Purpose.LOAD) | has_reloaded)
    )
    return connection.execute(query.order_by(ours.job_execution_id.desc()).limit(1)).first()


def instance_name(job_name: str, identity: Json) -> str:
    return " ".join(
        [job_name, *(value if name == "date" else f"{name}={value}" for name, value in identity.items())]
    )


def end_execution(connection: Connection, repository: Repository, execution_id: int, ending: Ending) -> bool:
    """Close an execution that is under way, with its open steps, and settle its instance's state."""
    for table in (repository.spring.step, repository.spring.execution):
        under_way = update(table).where(
            table.c.job_execution_id == execution_id, table.c.status.in_(UNDER_WAY)
        )
        closed = connection.execute(under_way.values(version=table.c.version + 1, **ending.values())).rowcount
    if not closed:
        return False
    instance_id = select(tables.execution.c.job_instance_id).filter_by(job_execution_id=execution_id)
    is_instance = tables.instance.c.job_instance_id == connection.scalar(instance_id)
    instance = connection.execute(select(tables.instance).where(is_instance)).one()
    if ending.status == Status.COMPLETED or instance.state not in SETTLED:
        state = State.WAITING if ending.is_wait else State(ending.status)
        connection.execute(update(tables.instance).where(is_instance).values(state=state))
    counts, _open_rejects = instance_counts(connection, instance.job_name, instance.job_key)
    ended = update(tables.execution).filter_by(job_execution_id=execution_id)
    connection.execute(ended.values(owner=None, **tables.count_values(counts)))
    event = (State.WAITING if ending.is_wait else ending.status).lower()
    outcome = {"exit_code": ending.exit_code, "message": storable(ending.message)}
    events.announce(connection, repository.settings, execution_id, event, outcome)
    return True


def instance_counts(connection: Connection, job_name: str, job_key: str) -> tuple[Counts, int]:
    """An instance's counts, and how many of its rejects are open."""
    live = checkpoints.find(
        connection, checkpoints.of_instance(job_name, job_key), tables.checkpoint.c.state == Edition.LIVE
    )
    counts = sum((checkpoint.counts for checkpoint in live), Counts())
    return counts, counts.rejected - sum(checkpoint.dismissed_count for checkpoint in live)


def record_tally(connection: Connection, spring: SpringTables, tally: Json) -> None:
    counts = {name: count for name, count in tally.items() if name != "step_execution_id"}
    if counts and tally["step_execution_id"]:
        connection.execute(
            spring.step_update, counts | {"step": tally["step_execution_id"], "last_updated": tables.now()}
        )


def storable(message: str) -> str:
    return mask(message).replace("\0", "\\0").encode(errors="replace").decode()[:MESSAGE_LENGTH]


def inserted_id(connection: Connection, table: Any, values: Json) -> int:
    key: Any = connection.execute(insert(table), values).inserted_primary_key
    return int(key[0])


def started() -> Json:
    now = tables.now()
    return {"status": Status.STARTED, "exit_code": "EXECUTING"} | dict.fromkeys(
        ("create_time", "start_time", "last_updated"), now
    )
