"""Which partitions a step has. The plan is kept, as a restart must divide the work just as before."""

from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import Connection

from tminus.batch.context import JobContext, StepContext
from tminus.batch.listeners import taking_any
from tminus.batch.outputs import SharedPath, claim_paths
from tminus.batch.step_run import Partition
from tminus.batch.steps import ChunkStep, PartitionedStep
from tminus.core.accounting import Json
from tminus.core.changes import stored_form
from tminus.core.errors import UsageError
from tminus.store.checkpoints import digest
from tminus.store.journal import Journal

_MOST_PARTITIONS = 100_000
_LONGEST_NAME = 100  # the width of STEP_NAME


def make_plan(step: PartitionedStep, context: StepContext, position: Json | None) -> list[Partition]:
    """`position` is that of the step's own checkpoint. Files are listed anew, as they are known by name."""
    if position and not getattr(step.by, "is_asked_again", False):
        return [Partition(name, values, context.lap) for name, values in position["partitions"]]
    given = taking_any(step.by)(context, step.grid_size)
    if isinstance(given, list | tuple):
        given = {f"partition{number}": values for number, values in enumerate(given)}
    if not isinstance(given, Mapping) or not all(isinstance(values, Mapping) for values in given.values()):
        raise UsageError(f"the partitioner of {step.name!r} must return a dict of dicts, or a list of them")
    plan = [
        Partition(f"{step.name}:{key}", stored_form(dict(values)), context.lap)
        for key, values in given.items()
    ]
    if len(plan) > _MOST_PARTITIONS or len({partition.name for partition in plan}) < len(plan):
        raise UsageError(
            f"{step.name!r} may have up to {_MOST_PARTITIONS:,} partitions, each with its own name"
        )
    return [_fitted(step.name, partition) for partition in plan]


def refuse_shared_paths(step: ChunkStep, job: JobContext, plan: list[Partition]) -> None:
    """Partitions run in several processes, so none of them would notice."""
    for partition in plan:
        try:
            claim_paths(step.output, partition.preview(job))
        except SharedPath:
            raise
        except UsageError:  # a listener may yet supply a name; if not, the partition says so
            return


def keep_plan(journal: Journal, plan: list[Partition]) -> None:
    def keep(connection: Connection) -> None:
        journal.advance(connection, position={"partitions": [(each.name, each.values) for each in plan]})

    journal.transact(keep)


def _fitted(step_name: str, partition: Partition) -> Partition:
    name = partition.name
    if len(name) <= _LONGEST_NAME and name.isprintable() and name == name.rstrip() and name[-1] != ":":
        return partition
    mark = f"~{digest(ascii(name))[:12]}"
    if len(step_name) >= _LONGEST_NAME - len(mark):
        raise UsageError(f"the name of the step {step_name!r} leaves no room for its partitions' names")
    return replace(partition, name="".join(filter(str.isprintable, name))[: _LONGEST_NAME - len(mark)] + mark)
