"""Follows a flow from its start, or from where a stop said to restart."""

import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from tminus.batch.context import JobContext, StepContext
from tminus.batch.flows.flow import Decider, Flow, Place, Split, Target
from tminus.batch.flows.loops import Loops
from tminus.batch.flows.routes import End, Fail, Node, StopAndRestart, best_pattern, gravest
from tminus.batch.listeners import taking_any
from tminus.batch.steps import Step
from tminus.core.errors import LeaseLost, Stopped, TminusError, UsageError, describe
from tminus.core.logs import log
from tminus.core.status import Status

_MOST_MOVES = 100_000
_RESTART_AT = "tminus.restart_at."  # in the job's context, before a flow's name
_GRAVITY = (Status.COMPLETED, Status.STOPPED, Status.FAILED)


@dataclass(frozen=True)
class Result:
    status: Status
    exit_code: str
    error: BaseException | None = None
    must_end: bool = False  # no route may pass over it

    @property
    def is_final(self) -> bool:
        return self.must_end or self.status == Status.STOPPED or isinstance(self.error, LeaseLost)


class Walk:
    def __init__(
        self, job: JobContext, run_step: Callable[[Step, JobContext], StepContext], due: set[str]
    ) -> None:
        self._job, self._run_step, self._due = job, run_step, due
        self._last_step: StepContext | None = None
        self._entered: set[str] = set()
        self.marked = Status.COMPLETED.value  # a split's failure shows in the job's exit code, even if routed

    def flow(self, flow: Flow) -> Result:
        restart_at = None if flow.name in self._entered else self._job.context.get(_RESTART_AT + flow.name)
        self._entered.add(flow.name)
        target: Target = flow.place_of(restart_at) if restart_at else flow.start
        if target is None:
            raise UsageError(f"the job was stopped to restart at {restart_at!r}, which it no longer has")
        loops, failure = Loops(flow, self._job, self._due), None
        for _ in range(_MOST_MOVES):
            place = flow.places[loops.go_to(target)]
            result = self._node(place.node)
            failure = result.error or failure
            target = _next(place, result)
            if isinstance(target, Result):
                return target
            if result.error and not isinstance(target, Fail):
                log.warning("going on after a failure", failed=place.node.name, reason=describe(result.error))
            if isinstance(target, StopAndRestart):
                loops.begin_turn(target.at)
            if not isinstance(target, int):
                return self._ending(flow, place.node, replace(result, error=failure), target)
        raise TminusError(f"{flow.name!r} has made {_MOST_MOVES:,} moves; does a route loop for ever?")

    def _ending(self, flow: Flow, node: Node, result: Result, target: Target) -> Result:
        if isinstance(target, StopAndRestart):
            name = self._job.context[_RESTART_AT + flow.name] = flow.places[target.at].node.name
            return Result(
                Status.STOPPED, Status.STOPPED, Stopped(f"stopped by a route; a restart begins at {name}")
            )
        if isinstance(target, Fail):
            error = TminusError(f"{node.name} ended as {result.exit_code}, and its route fails the job")
            return Result(Status.FAILED, target.exit_code, result.error or error)
        if isinstance(target, End):
            return Result(Status.COMPLETED, target.exit_code)
        keeps_code = result.status == Status.COMPLETED and not isinstance(node, Decider)
        return Result(Status.COMPLETED, result.exit_code if keeps_code else Status.COMPLETED)

    def _node(self, node: Any) -> Result:
        if isinstance(node, Flow):
            return self.flow(node)
        if isinstance(node, Split):
            return self._split(node)
        if isinstance(node, Decider):
            self._job.check()
            exit_code = taking_any(node.function)(self._job, self._last_step)
            if not isinstance(exit_code, str):
                raise UsageError(f"the decider {node.name!r} must return an exit code, found {exit_code!r}")
            return Result(Status.COMPLETED, str(exit_code))
        step = self._last_step = self._run_step(node, self._job)
        return Result(step.status, step.exit_code, step.error)

    def _split(self, split: Split) -> Result:
        def walk_branch(flow: Flow, job: JobContext) -> Result:
            result = Walk(job, self._run_step, self._due).flow(flow)
            job.save_context()
            return result

        self._job.save_context()
        with ThreadPoolExecutor(len(split.branches), "branch") as threads:
            branches = [
                threads.submit(contextvars.copy_context().run, walk_branch, flow, self._job.branch())
                for flow in split.branches
            ]
            results = wait_for_all(branches, self._job)
        self._job.load_context()
        worst: Result = max(results, key=lambda result: _GRAVITY.index(result.status))
        if worst.status == Status.FAILED:
            self.marked = Status.FAILED
        exit_code = gravest(*(result.exit_code for result in results if result.status == worst.status))
        return replace(worst, exit_code=exit_code, must_end=any(result.is_final for result in results))


def was_told_where_to_restart(job: JobContext) -> bool:
    return any(key.startswith(_RESTART_AT) for key in job.context)


def wait_for_all(futures: list[Any], job: JobContext) -> list[Any]:
    try:
        return [future.result() for future in futures]
    except KeyboardInterrupt:
        job.repository.stop.set()
        raise


def _next(place: Place, result: Result) -> Target | Result:
    """A Result ends the flow."""
    if result.is_final:
        return result
    if place.routes is None:
        return place.following if result.status == Status.COMPLETED else result
    if (pattern := best_pattern(place.routes, result.exit_code)) is not None:
        return place.routes[pattern]
    problem = (
        f"{place.node.name} ended as {result.exit_code}, but has routes only for {', '.join(place.routes)}; "
        'add one, or "*"'
    )
    return (
        result if result.error else Result(Status.FAILED, Status.FAILED, TminusError(problem), must_end=True)
    )
