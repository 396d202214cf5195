"""Shares a step's partitions with other workers. The owner takes them too, so it never waits for help."""

import contextvars
import os
import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import exists, select
from structlog.contextvars import bound_contextvars

from tminus.batch.context import JobContext, StepContext, Watcher
from tminus.batch.endings import FAILURES, record_quietly
from tminus.batch.partitions.processes import close_lost
from tminus.batch.partitions.worker import Brief, Ended, carry_out
from tminus.batch.step_run import Partition
from tminus.batch.steps import ChunkStep, PartitionedStep
from tminus.core.errors import LeaseLost, Stopped, TminusError, UsageError
from tminus.core.logs import log
from tminus.core.status import Status
from tminus.store.eviction import evict_dead_owners
from tminus.store.repository import Repository
from tminus.store.shares import Shares
from tminus.store.tables import fetched_file, seat

_LOOK_SECONDS = 0.2
_CALL_SECONDS = _GRACE_SECONDS = 5
_MOST_LOSSES = 3  # a partition that kills its process every time must not go round all workers


def may_share(step: PartitionedStep, job: JobContext, plan: Sequence[Partition]) -> bool:
    """Not what needs this machine's files, or a turn at a source that this run holds."""
    if not job.options.call_for_help or job.options.files or min(step.grid_size, len(plan)) < 2:
        return False
    try:
        if isinstance(step.step, ChunkStep) and step.step.output.paths(plan[0].preview(job)):
            return False
    except UsageError:  # its path has a name that a listener will supply
        return False
    is_own = (fetched_file.c.source == "local") | fetched_file.c.by_hand
    is_tied = exists().where(fetched_file.c.job_execution_id == job.execution_id, is_own)
    is_tied_down = select(is_tied | exists().where(seat.c.owner == job.repository.token))
    return not job.repository.db.read(lambda connection: connection.scalar(is_tied_down))


def share_out(
    step: PartitionedStep, context: StepContext, brief: Brief, plan: Sequence[Partition]
) -> dict[str, Ended]:
    job = context.job
    assert context.id
    shares = Shares(job.repository, context.id)
    shares.make_offer(_text(brief), step.grid_size, list(map(_text, plan)))
    own_lane = threading.Event()  # set when it should end

    def work() -> None:
        while not own_lane.is_set():
            if not (row := shares.take()):
                own_lane.wait(_LOOK_SECONDS)
                continue
            shares.end(
                row,
                job.repository.token,
                _text(carry_out(brief, plan[row.ordinal], job.repository, Watcher())),
            )

    with ThreadPoolExecutor(1, "partition") as thread:
        own = thread.submit(contextvars.copy_context().run, work)
        try:
            _Overseeing(step, context, shares, plan).until_all_end(own)
            return {
                plan[at].name: msgspec.json.decode(text, type=Ended) for at, text in shares.endings().items()
            }
        finally:
            own_lane.set()
            record_quietly(shares.forget)


class _Overseeing:
    def __init__(
        self, step: PartitionedStep, context: StepContext, shares: Shares, plan: Sequence[Partition]
    ) -> None:
        self._context, self._job, self._shares, self._plan = context, context.job, shares, plan
        self._lanes, self._called_at, self._evicted_at = min(step.grid_size, len(plan)), 0.0, 0.0

    def until_all_end(self, own_lane: Any) -> None:
        stop: Stopped | None = None
        while True:
            try:
                self._job.check()
            except Stopped as stopped:
                if not stop:
                    self._shares.close_offer()
                stop = stopped
            under_way, has_waiting = self._shares.standing()
            if not under_way and (stop or not has_waiting):
                break
            self._replace_the_lost(under_way)
            if has_waiting and not stop:
                self._call(
                    self._lanes - 1 - sum(row.holder != self._job.repository.token for row in under_way)
                )
            if wait([own_lane], _LOOK_SECONDS).done:
                own_lane.result()
        if stop:
            raise stop

    def _replace_the_lost(self, under_way: list[Any]) -> None:
        if time.monotonic() - self._evicted_at > 1:
            evict_dead_owners(self._job.repository)
            self._evicted_at = time.monotonic()
        for row in (row for row in under_way if row.is_orphan):
            log.warning("a partition has lost its worker", partition=self._plan[row.ordinal].name)
            ended = close_lost(self._job, self._plan[row.ordinal], "its worker died or lost its lease")
            self._shares.end(
                row, row.holder, _text(ended) if row.losses + 1 >= _MOST_LOSSES else None, losses=1
            )

    def _call(self, count: int) -> None:
        """Again and again, as a message may be lost or find every worker busy."""
        assert self._job.options.call_for_help
        if count > 0 and time.monotonic() - self._called_at > _CALL_SECONDS:
            try:
                for _ in range(count):
                    self._job.options.call_for_help(self._context.id or 0)
            except TminusError as error:
                log.warning("no other worker can be asked to help", reason=error)
            self._called_at = time.monotonic()


def lend_a_hand(repository: Repository, step_id: int) -> None:
    """In a worker's child, under a lease of its own: it takes partitions until none is left."""
    shares = Shares(repository, step_id)
    if not (terms := shares.living_offer()):
        return
    brief, is_recalled = msgspec.json.decode(terms.brief, type=Brief), threading.Event()

    def watch() -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            with suppress(*FAILURES):
                if not ((now := shares.living_offer()) and now.is_open):
                    is_recalled.set()
                    repository.stop.set()
                if not now:  # its run was killed or has ended, and a partition may hang
                    time.sleep(_GRACE_SECONDS)
                    os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    with bound_contextvars(**brief.log_context), suppress(LeaseLost):
        while not repository.stop.is_set() and (row := shares.take()):
            ended = carry_out(brief, msgspec.json.decode(row.part, type=Partition), repository, Watcher())
            # If only this worker is going down, another takes the partition up.
            is_leaving = (
                ended.status == Status.STOPPED and repository.stop.is_set() and not is_recalled.is_set()
            )
            if isinstance(ended.as_error(), LeaseLost):
                return
            shares.end(row, repository.token, None if is_leaving else _text(ended))


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()
