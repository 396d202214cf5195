"""Which steps a reload swaps in one transaction, and which jobs it cannot replace."""

from collections import Counter

from tminus.batch.chunks import Redo
from tminus.batch.flows.flow import Flow
from tminus.batch.flows.routes import StopAndRestart
from tminus.batch.job import Job
from tminus.batch.listeners import Hooks
from tminus.batch.steps import ChunkStep, JobStep, Step, chunk_step_in
from tminus.core.errors import UsageError


def is_swapped(node: object) -> bool:
    inner = chunk_step_in(node) if isinstance(node, Step) else None
    return inner is not None and inner.output.redo == Redo.SWAP


def inner_of(step: Step) -> ChunkStep:
    inner = chunk_step_in(step)
    assert inner
    return inner


def swap_groups(job: Job) -> list[list[Step]]:
    """Raises for a job that a reload would harm."""
    for step in job.steps.values():
        if isinstance(step, JobStep):
            swap_groups(step.job)
        elif (inner := chunk_step_in(step)) and inner.output.redo == Redo.IMPOSSIBLE:
            raise _refusal(
                job,
                f"what the step {step.name!r} has written cannot be taken back; "
                "give tables and files steps of "
                "their own, and mark a function or a statement that doubles nothing with repeatable=True",
            )
        elif inner and not inner.input.can_start_over:
            raise _refusal(job, f"the reader of the step {step.name!r} cannot give its items again")
    groups = [group for flow in job.flow.flows() for group in _groups_in(job, flow)]
    for (_database, table), count in Counter(table for group in groups for table in _tables(*group)).items():
        if count > 1:
            raise _refusal(
                job,
                f"steps that fill {table} cannot be swapped at once; let them read files and follow each "
                "other directly",
            )
    return groups


def _groups_in(job: Job, flow: Flow) -> list[list[Step]]:
    if flow.loop_starts and any(map(is_swapped, flow.nodes())):
        raise _refusal(job, f"{flow.name!r} fills a table and has a route that leads back")
    if any(isinstance(to, StopAndRestart) for place in flow.places for to in (place.routes or {}).values()):
        raise _refusal(job, f"{flow.name!r} has a StopAndRestart, and a reload always begins at the start")
    ways_in = Counter([flow.start, *(number for place in flow.places for number in place.successors)])
    group_before: dict[int, list[Step]] = {}
    groups: list[list[Step]] = []
    for number, place in enumerate(flow.places):
        if isinstance(step := place.node, Step) and is_swapped(step):
            group = group_before.get(number, [])
            if not (group and ways_in[number] == 1 and _can_join(group, step)):
                groups.append(group := [])
            group.append(step)
            if place.routes is None and isinstance(place.following, int):
                group_before[place.following] = group
    return groups


def _can_join(group: list[Step], step: Step) -> bool:
    """Until the swap the tables hold the old day, so code that may look at them waits for it."""
    inner = inner_of(step)
    may_look = inner.processors or Hooks(group[-1].listeners).has("after_step")
    return inner.input.is_repeatable and (not may_look or bool(_tables(*group) & _tables(step)))


def _tables(*steps: Step) -> set[tuple[str, str]]:
    return {(step.database_name, name) for step in steps for name in inner_of(step).output.table_names}


def _refusal(job: Job, reason: str) -> UsageError:
    return UsageError(f"the job {job.name!r} cannot be reloaded: {reason}")
