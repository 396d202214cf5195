"""A process that runs partitions under its parent's lease. It gets names and JSON, and imports the job."""

import os
import runpy
import sys
import threading
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import msgspec
from structlog.contextvars import bind_contextvars

from tminus.batch.context import JobContext, Options, Watcher
from tminus.batch.endings import FAILURES, ending_of
from tminus.batch.job import Job
from tminus.batch.load import work_of
from tminus.batch.step_run import Partition, Work, run_step
from tminus.batch.steps import PartitionedStep
from tminus.core.accounting import Counts, Json
from tminus.core.errors import LeaseLost, NotYet, Stopped, TminusError, UsageError
from tminus.core.logs import log, recording
from tminus.core.process import prepare_process, stop_on_signals
from tminus.core.settings import Settings
from tminus.core.status import Status
from tminus.store.executions import Cause, Execution
from tminus.store.repository import Repository

STOP = b"stop"
_KINDS = (LeaseLost, NotYet, UsageError, Stopped, TminusError)


@dataclass(frozen=True)
class Home:
    """Where a job can be imported from."""

    module: str
    file: str
    attribute: str


class Brief(msgspec.Struct):
    """What it takes to run a step's partitions elsewhere."""

    home: Home
    step: str
    parameters: dict[str, str]
    cause: Cause
    numbers: tuple[int, int, int]  # the execution's id, its instance's, and its epoch
    is_reload: bool
    log_context: Json


class Progress(msgspec.Struct, tag=True):
    step: str
    counts: Counts


class Ended(msgspec.Struct, tag=True):
    status: Status
    exit_code: str
    message: str = ""
    kind: int = -1  # of the error, in _KINDS

    @classmethod
    def by(cls, error: BaseException) -> Ended:
        ending = ending_of(error)
        kind = next((number for number, kind in enumerate(_KINDS) if isinstance(error, kind)), -1)
        return cls(ending.status, ending.exit_code, ending.message, kind)

    def as_error(self) -> BaseException:
        kind: Any = _KINDS[self.kind]
        error: BaseException = kind() if kind is LeaseLost else kind(self.message)
        return error


def run_partition(step: PartitionedStep, job: JobContext, partition: Partition, work: Work) -> Ended:
    try:
        job.load_context()
        context = run_step(step.step, job, work, partition)
    except FAILURES as error:
        return Ended.by(error)
    if context.error is None:
        return Ended(context.status, context.exit_code)
    log.debug("a partition ended", step=partition.name, status=context.status, exc_info=context.error)
    return Ended.by(context.error)


class _Parent(Watcher):
    def __init__(self, line: Connection, stop: threading.Event) -> None:
        self._line, self._stop, self._lock = line, stop, threading.Lock()
        self.orders: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            while True:
                message = self._line.recv_bytes()
                self._stop.set() if message == STOP else self.orders.put(message)
        except EOFError, OSError:
            os._exit(1)  # the lease went with the parent

    def tell(self, message: Progress | Ended) -> None:
        with self._lock:
            self._line.send_bytes(msgspec.json.encode(message))

    def progress(self, step: str, counts: Counts, done: float | None) -> None:
        self.tell(Progress(step, counts))


def main(descriptor: int) -> None:
    stop = stop_on_signals()
    parent = _Parent(Connection(descriptor), stop)
    # Each later message is a Partition, or STOP.
    brief, settings, token = msgspec.json.decode(parent.orders.get(), type=tuple[Brief, Settings, str])
    prepare_process()
    bind_contextvars(**brief.log_context)
    with Repository(settings, stop, token) as repository:
        while order := parent.orders.get():
            parent.tell(carry_out(brief, msgspec.json.decode(order, type=Partition), repository, parent))


def carry_out(brief: Brief, partition: Partition, repository: Repository, watcher: Watcher) -> Ended:
    try:
        job = _job_of(brief, repository, watcher)
        step = job.definition.step(brief.step)
        assert isinstance(step, PartitionedStep)
        with recording(repository.logs.add), job.resources:
            return run_partition(step, job, partition, partial(work_of, step.step))
    except FAILURES as error:
        return Ended.by(error)


def _job_of(brief: Brief, repository: Repository, watcher: Watcher) -> JobContext:
    definition, cause = _imported(brief.home), brief.cause
    parameters = definition.bind(brief.parameters)
    execution = Execution(repository, definition.name, parameters, cause)
    execution.id, execution.instance_id, execution.epoch = brief.numbers
    options = Options(cause.requested_by, cause.run_id, brief.is_reload, cause.reason, watcher=watcher)
    return JobContext(definition, parameters, repository, options, execution=execution, is_worker=True)


def _imported(home: Home) -> Job:
    try:
        names = vars(import_module(home.module)) if home.module != "__main__" else None
    except ModuleNotFoundError as error:
        if not f"{home.module}.".startswith(f"{error.name}."):
            raise
        names = None
    job: Job = (names or runpy.run_path(home.file, run_name="__tminus_worker__"))[home.attribute]
    return job


if __name__ == "__main__":
    main(int(sys.argv[1]))
