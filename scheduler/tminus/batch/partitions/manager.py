"""Runs the partitions that are not complete, and adds up what they came to."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from tminus.batch.context import StepContext, Watcher
from tminus.batch.endings import record_quietly
from tminus.batch.flows.routes import gravest
from tminus.batch.flows.walk import wait_for_all
from tminus.batch.load import work_of
from tminus.batch.partitions.plan import keep_plan, make_plan, refuse_shared_paths
from tminus.batch.partitions.processes import Process, brief_of, home_of
from tminus.batch.partitions.sharing import may_share, share_out
from tminus.batch.partitions.worker import Ended, run_partition
from tminus.batch.step_run import Partition, Work, live_checkpoints
from tminus.batch.steps import ChunkStep, PartitionedStep
from tminus.core.accounting import Counts
from tminus.core.errors import Stopped, TminusError
from tminus.core.logs import log
from tminus.core.status import WITH_REJECTS, Status
from tminus.store.journal import Journal, loaded_files

Runner = Callable[[Partition, Watcher], Ended]


def run_partitions(step: PartitionedStep, context: StepContext, work: Work | None = None) -> list[Partition]:
    """`work` takes the place of each partition's own, and is done in this process. Returns the plan."""
    job = context.job
    plan, exit_codes = _plan(step, context)
    waiting = deque(partition for partition in plan if partition.name not in exit_codes)
    home = None if work or job.options.in_one_process else home_of(job.definition)
    if not (home or work or job.options.in_one_process):
        log.warning("partitions share one process, as no module that can be imported holds the job")
    progress = _Progress(context, len(plan), len(exit_codes))
    endings: dict[str, Ended] = {}

    @contextmanager
    def in_thread() -> Iterator[Runner]:
        def run(partition: Partition, watcher: Watcher) -> Ended:
            branch = replace(job.branch(), options=replace(job.options, watcher=watcher))
            return run_partition(step, branch, partition, work or partial(work_of, step.step))

        yield run

    def keep_busy() -> None:
        with Process(job, brief_of(step, job, home)) if home else in_thread() as run:
            while partition := _take(waiting):
                job.check()
                endings[partition.name] = run(partition, progress)
                progress.note_end()

    job.save_context()
    try:
        if home and may_share(step, job, waiting):
            endings = share_out(step, context, brief_of(step, job, home), list(waiting))
        else:
            with ThreadPoolExecutor(step.grid_size, "partition") as threads:
                slots = range(min(step.grid_size, len(waiting)))
                wait_for_all([threads.submit(contextvars.copy_context().run, keep_busy) for _ in slots], job)
    except BaseException:
        record_quietly(partial(_add_up, step, context))
        raise
    _add_up(step, context)
    in_order = {partition.name: endings[partition.name] for partition in plan if partition.name in endings}
    _raise_the_worst(in_order, len(plan))
    codes = [*exit_codes.values(), *(ended.exit_code for ended in endings.values())]
    context.exit_code = gravest(Status.COMPLETED, *(code for code in codes if code != WITH_REJECTS))
    return plan


def _plan(step: PartitionedStep, context: StepContext) -> tuple[list[Partition], dict[str, str]]:
    """All partitions, and the exit codes of the complete ones."""
    job, is_reload = context.job, context.job.options.reload
    assert job.execution
    database = job.repository.database(step.database_name)
    journal = Journal(job.execution, step.name, context.id, database, lap=context.lap)
    journal.claim()
    plan = make_plan(step, context, None if is_reload else journal.current.position)
    begun = [] if is_reload else live_checkpoints(job, step.database_name, step.name)
    begun = [checkpoint for checkpoint in begun if checkpoint.lap == context.lap]
    if isinstance(step.step, ChunkStep):
        refuse_shared_paths(step.step, context.job, plan)
        loaded = database.read(
            lambda c: [file for checkpoint in begun for file in loaded_files(c, checkpoint)]
        )
        step.step.input.before_partitions(context, {name for each in plan for name in each.values}, loaded)
    if not is_reload:
        keep_plan(journal, plan)
    names = {partition.name for partition in plan} & {checkpoint.step_name for checkpoint in begun}
    return plan, {name: code for name in names if (code := job.steps.past(name).exit_code) is not None}


def _take(waiting: deque[Partition]) -> Partition | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _add_up(step: PartitionedStep, context: StepContext) -> None:
    job = context.job
    assert context.id
    job.steps.look_again()
    job.load_context()
    context.committed = context.snapshot()
    context.rollbacks = job.steps.sum_partitions(step.name, context.id)
    context.counts = sum(
        (each.counts for each in live_checkpoints(job, step.database_name, step.name)), Counts()
    )


def _raise_the_worst(endings: dict[str, Ended], total: int) -> None:
    for status in (Status.FAILED, Status.STOPPED):
        if unfinished := {name: ended for name, ended in endings.items() if ended.status == status}:
            name, ended = next(iter(unfinished.items()))
            error = ended.as_error()
            if isinstance(error, TminusError | Stopped) and status == Status.FAILED:
                error.args = (f"{len(unfinished):,} of {total:,} partitions failed; {name}: {error}",)
            raise error


class _Progress(Watcher):
    """Shows the partitions as one step."""

    def __init__(self, context: StepContext, total: int, ended: int) -> None:
        self._context, self._total, self._ended = context, total, ended
        self._latest: dict[str, Counts] = {}
        self._sum = Counts()
        self._lock = threading.Lock()

    def progress(self, step: str, counts: Counts, done: float | None) -> None:
        with self._lock:
            self._sum += counts - self._latest.get(step, Counts())
            self._latest[step] = counts
            self._context.job.options.watcher.progress(
                self._context.name, self._sum, self._ended / self._total
            )

    def note_end(self) -> None:
        with self._lock:
            self._ended += 1
