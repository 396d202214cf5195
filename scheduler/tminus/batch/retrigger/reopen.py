"""Opens again what an instance's steps have recorded, for more work on it."""

from tminus.batch.context import JobContext, StepContext
from tminus.batch.load import Load
from tminus.batch.steps import ChunkStep
from tminus.core.changes import living_form
from tminus.store import checkpoints, tables
from tminus.store.checkpoints import Checkpoint, Edition
from tminus.store.database import Database
from tminus.store.journal import Journal, carried_by


def editions(job: JobContext, database: Database | None = None) -> list[Checkpoint]:
    """The live and the staged ones, each from the database that has the truth."""
    wanted = checkpoints.of_instance(job.name, job.parameters.key) & (
        tables.checkpoint.c.state != Edition.REPLACED
    )
    found = (database or job.repository.db).read(lambda connection: checkpoints.find(connection, wanted))
    if database:
        return [checkpoint for checkpoint in found if checkpoint.database_name == database.name]
    databases = dict.fromkeys(job.repository.database(copy.database_name) for copy in found)
    return [checkpoint for database in databases for checkpoint in editions(job, database)]


def journal_of(job: JobContext, checkpoint: Checkpoint) -> Journal:
    assert job.execution
    return Journal(
        job.execution, checkpoint.step_name, None, job.repository.database(checkpoint.database_name)
    )


def reopen(step: ChunkStep, job: JobContext, checkpoint: Checkpoint) -> Load:
    """With the values that it had. No listener is called."""
    carried = carried_by(checkpoint)
    context = StepContext(job, checkpoint.step_name, partition=living_form(carried.get("partition", {})))
    context.context = living_form(carried.get("step", {}))
    return Load(step, context)
