"""Keeps track of whose each output file is."""

from collections.abc import Iterable
from pathlib import Path

from tminus.batch.chunks import Writer
from tminus.batch.context import StepContext
from tminus.core.errors import UsageError
from tminus.core.logs import log
from tminus.store.checkpoints import Checkpoint
from tminus.store.journal import carried_by


class SharedPath(UsageError):
    """One writer's file would replace another's."""


def claim_paths(writer: Writer, step: StepContext) -> None:
    owners: dict[Path, tuple[str, int]] = step.job.shared(claim_paths, dict)
    for number, path in enumerate(writer.paths(step)):
        owner = step.name, number
        if (first := owners.setdefault(path.resolve(), owner)) != owner:
            who = f"two writers of {step.name}" if first[0] == step.name else f"{first[0]} and {step.name}"
            raise SharedPath(
                f"{who} would each write {path}, and one would replace the other; name them apart"
            )


def written_paths(editions: Iterable[Checkpoint]) -> set[str]:
    return {state["path"] for edition in editions for state in carried_by(edition).get("outputs", ())}


def remove_outputs(old: Checkpoint, kept: set[str]) -> None:
    """The files of a step or a partition that a reload no longer has. One that has changed is not ours."""
    for state in carried_by(old).get("outputs", ()):
        path = Path(state["path"])
        if state["path"] not in kept and path.is_file() and path.stat().st_size == state["size"]:
            path.unlink()
            log.info("removed a file of the old day", file=path)
