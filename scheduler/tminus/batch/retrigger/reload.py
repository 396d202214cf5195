"""A reload: steps stage the new day, and the last of each group swaps it for the old."""

from functools import partial

from tminus.batch.chunks import ChangedInput
from tminus.batch.context import JobContext, StepContext
from tminus.batch.job import Job
from tminus.batch.load import Load
from tminus.batch.outputs import remove_outputs, written_paths
from tminus.batch.partitions.manager import run_partitions
from tminus.batch.retrigger.groups import inner_of, is_swapped, swap_groups
from tminus.batch.retrigger.reopen import editions, journal_of, reopen
from tminus.batch.retrigger.scope import refuse_unsafe_scope
from tminus.batch.retrigger.stage_sink import StageSink
from tminus.batch.retrigger.swap import Swap
from tminus.batch.steps import ChunkStep, PartitionedStep, Step
from tminus.core.accounting import Counts
from tminus.core.errors import TminusError
from tminus.core.logs import log
from tminus.store import rejects
from tminus.store.checkpoints import digest


class Reload:
    def __init__(self, job: Job) -> None:
        self._group_ending_with = {group[-1].name: group for group in swap_groups(job)}
        self._staged: dict[str, list[Load]] = {}  # by step, until it is swapped

    def run_step(self, step: Step, context: StepContext) -> None:
        self._staged[step.name] = []
        loads: dict[str, Load] = {}

        def stage(part: StepContext) -> None:
            loads[part.name] = _stage(inner_of(step), part)

        if isinstance(step, PartitionedStep):
            self._staged[step.name] = [loads[each.name] for each in run_partitions(step, context, stage)]
        else:
            stage(context)
            self._staged[step.name] = list(loads.values())
        if group := self._group_ending_with.get(step.name):
            self._swap(context.job, group)
        context.counts = sum((load.journal.current.counts for load in loads.values()), Counts())

    def finish(self, job: JobContext) -> None:
        """Steps that this reload did not come to must not keep their part of the old day."""
        for name in self._staged:
            raise TminusError(f"the reload went on past {name}, whose old rows still stand; see that step")
        assert job.execution
        every = editions(job)
        kept = written_paths(edition for edition in every if edition.epoch == job.execution.epoch)
        for left in every:
            step = job.definition.steps.get(left.base_name)
            if left.epoch != job.execution.epoch and left.counts.read and step:
                if is_swapped(step):
                    load = reopen(inner_of(step), job, left)
                    Swap(job, load.database, [], [load.journal], load.writer.tables).run()
                elif not left.scope:
                    remove_outputs(left, kept)
                    journal = journal_of(job, left)
                    Swap(job, journal.database, [], [journal], []).run()

    def _swap(self, job: JobContext, group: list[Step]) -> None:
        names = {step.name for step in group}
        loads = [load for step in group for load in self._staged[step.name]]
        for database in dict.fromkeys(load.database for load in loads):
            here = [load for load in loads if load.database is database]
            tables = [table for load in here for table in load.writer.tables]
            filled, loaded = {table.target.name for table in tables}, {load.context.name for load in here}
            # Partitions that are gone, and steps that have been renamed: their rows go with the scope.
            outdated = {
                old.step_name: old
                for old in editions(job, database)
                if old.step_name not in loaded and old.scope and {name for name, _ in old.scope} <= filled
                if old.base_name in names or old.base_name not in job.definition.steps
            }
            Swap(job, database, here, [journal_of(job, old) for old in outdated.values()], tables).run()
        for name in names:
            del self._staged[name]


def warn_of_mended_rows(job: JobContext) -> None:
    if count := rejects.count_applied(job.repository, job.name, job.parameters.key):
        log.warning(
            "rows that were mended by hand go with the old day, unless the files have them", rows=count
        )


def _stage(step: ChunkStep, context: StepContext) -> Load:
    load = Load(step, context)
    for target in load.writer.targets:
        load.database.read(partial(refuse_unsafe_scope, context.job, load.database, target))
    if step.input.is_repeatable:
        load.fill(StageSink(load), _keep_or_discard_stage, staging=True)
    else:  # it is read during the swap
        load.journal.open_new_edition()
    return load


def _keep_or_discard_stage(load: Load) -> None:
    """An earlier attempt's chunks serve only if this attempt would stage the same."""
    journal = load.journal
    definition = digest(
        *map(repr, (load.step.reader, load.shape, load.writer.targets, load.context.partition))
    )
    try:
        load.reader.verify(load.loaded_files())
        usable = (
            journal.current.definition == definition and journal.current.counts.rejected <= load.skip_limit
        )
    except ChangedInput:
        usable = False
    if not usable:
        journal.transact(partial(journal.start_over, definition=definition))
