"""What a job's listeners, tasklets, readers and writers can see while it runs."""

import threading
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, CursorResult

from tminus.batch.code.statements import Statement, query
from tminus.batch.listeners import Hooks
from tminus.core.accounting import Counts, Json, Reject
from tminus.core.changes import Changes, living_form, refill, stored_form
from tminus.core.errors import Stopped, UsageError
from tminus.core.parameters import BoundParameters
from tminus.core.status import Status
from tminus.store.executions import Execution, instance_name
from tminus.store.repository import DEFAULT, Repository
from tminus.store.step_executions import StepExecutions
lazy from tminus.batch.job import Job

EXECUTING = "EXECUTING"


class Watcher:
    """Is told how a job is getting on. The command line draws its progress bar from this."""

    def progress(self, step: str, counts: Counts, done: float | None) -> None:
        """A chunk is done; so is the share `done` of the input, if that is known."""

    def started(self, execution_id: int) -> None:
        """An execution has its number."""

    def would_reject(self, reject: Reject) -> None:
        """A dry run has met a bad row."""


@dataclass(frozen=True)
class Options:
    """How a job is launched, apart from its parameters."""

    requested_by: str
    run_id: int | None = None
    reload: bool = False
    reason: str | None = None
    files: Path | None = None
    dry_run: bool = False
    watcher: Watcher = field(default_factory=Watcher)
    in_one_process: bool = False  # partitions then run in threads
    call_for_help: Callable[[int], None] | None = None  # asks for one worker, by a partitioned step's id
    launched: set[str] = field(default_factory=set)  # the keys of the instances so far


@dataclass
class JobContext:
    """A running job. The docs name the members that are for users."""

    definition: Job
    parameters: BoundParameters
    repository: Repository
    options: Options
    parent: JobContext | None = None  # if it is a step of another job
    context: Json = field(default_factory=dict)
    status: Status = Status.STARTED
    exit_code: str = EXECUTING
    error: BaseException | None = None
    counts: Counts = field(default_factory=Counts)  # the instance's, once its steps are over
    execution: Execution | None = None  # a dry run has none
    resources: ExitStack = field(default_factory=ExitStack)  # closed when the job ends
    is_worker: bool = False
    _saved: Json = field(default_factory=dict)
    _shared: dict[object, Any] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def instance_name(self) -> str:
        return instance_name(self.name, self.parameters.identity)

    @property
    def execution_id(self) -> int | None:
        return self.execution.id if self.execution else None

    @property
    def steps(self) -> StepExecutions:
        execution = self.execution
        assert execution
        steps: StepExecutions = self.shared(StepExecutions, lambda: StepExecutions(execution))
        return steps

    @property
    def values(self) -> Mapping[str, Any]:
        """What names in SQL and in patterns stand for."""
        return self.values_with()

    def values_with(self, *nearer: Json) -> Mapping[str, Any]:
        given = {name: value for name, value in self.parameters.items() if value is not None}
        return ChainMap(given, *nearer, self.context, dict(self.parameters))

    def query(self, sql: str, /, database: str = DEFAULT, **values: Any) -> list[Any]:
        """The rows of a query, as they are committed now. Nothing that it changes is kept."""
        return query(self.repository.unchecked_database(database), sql, {**self.values, **values})

    def check(self) -> None:
        """Raise if the job should stop."""
        if self.parent:
            self.parent.check()
        if self.execution:
            self.execution.check()
        elif self.repository.stop.is_set():
            raise Stopped("stopped by a signal")

    def shared(self, definition: object, make: Callable[[], Any]) -> Any:
        """The state that a frozen definition has in this execution."""
        with self._lock:
            if definition not in self._shared:
                self._shared[definition] = make()
            return self._shared[definition]

    def branch(self) -> JobContext:
        """For work that runs beside other work. It has its own copy of the context."""
        return replace(self, context=living_form(stored_form(self.context)))

    def unsaved(self) -> Changes:
        """Since the last call."""
        before, self._saved = self._saved, stored_form(self.context)
        return Changes.between(before, self._saved)

    def save_context(self) -> None:
        execution = self.execution
        assert execution
        if changes := self.unsaved():
            self.repository.db.write(lambda connection: execution.change_context(connection, changes))

    def load_context(self) -> None:
        assert self.execution
        self._saved = self.execution.read_context()
        refill(self.context, self._saved)


@dataclass
class StepContext:
    """A running step. The docs name the members that are for users."""

    job: JobContext
    name: str
    hooks: Hooks = field(default_factory=Hooks)
    partition: Json = field(default_factory=dict)
    context: Json = field(default_factory=dict)
    status: Status = Status.STARTED
    exit_code: str = EXECUTING
    error: BaseException | None = None
    counts: Counts = field(default_factory=Counts)  # over the instance, as committed
    id: int | None = None
    lap: int | None = None  # how often it has completed before; None for other work than a load
    rollbacks: int = 0
    committed: Json = field(default_factory=dict)  # the snapshot to go back to

    def __post_init__(self) -> None:
        self._job_context_at_start = stored_form(self.job.context)
        self._lent: Callable[[], Connection] | None = None

    @property
    def connection(self) -> Connection:
        """In the transaction that commits the step's checkpoint."""
        if self._lent is None:
            raise UsageError(
                "only a tasklet, a writer and on_skip have a connection; to read, use step.job.query"
            )
        return self._lent()

    @contextmanager
    def lending(self, connection: Connection, savepoint: bool = False) -> Iterator[None]:
        """The savepoint is made on first use: on SQLite it keeps every other writer out."""
        with ExitStack() as stack:
            self._lent = cache(
                lambda: stack.enter_context(connection.begin_nested()).connection if savepoint else connection
            )
            try:
                yield
            finally:
                self._lent = None

    @property
    def parameters(self) -> BoundParameters:
        return self.job.parameters

    @property
    def partition_name(self) -> str:
        return self.name.partition(":")[2]

    @property
    def values(self) -> Mapping[str, Any]:
        """What names in SQL and in patterns stand for."""
        named = {"partition": self.partition_name} if self.partition_name else {}
        return self.job.values_with(self.partition, named, self.context)

    def execute(self, sql: str, /, **values: Any) -> CursorResult[Any]:
        """On `connection`. A :name that is not given here is one of `values`."""
        return Statement(sql).run(self.connection, {**self.values, **values})

    def snapshot(self) -> Json:
        """The contexts, as a checkpoint keeps them."""
        changes = Changes.between(self._job_context_at_start, stored_form(self.job.context))
        parts = {
            "step": stored_form(self.context),
            "job": vars(changes) if changes else {},
            "partition": stored_form(self.partition),
        }
        return {name: part for name, part in parts.items() if part}

    def restore(self, snapshot: Json) -> None:
        refill(self.context, snapshot.get("step", {}))
        refill(self.job.context, Changes(**snapshot.get("job", {})).applied_to(self._job_context_at_start))

    @contextmanager
    def undoing_on_error(self) -> Iterator[None]:
        """An attempt that fails leaves nothing in the contexts."""
        before = self.snapshot()
        try:
            yield
        except Exception:
            self.restore(before)
            raise

    def resume_from(self, carried: Json) -> None:
        """Go back to what is committed: the checkpoint's contexts, or else those that the step began with."""
        self.committed = carried or self.committed
        self.restore(self.committed)
