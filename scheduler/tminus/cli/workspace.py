"""The workspace that a command works in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tminus.core.errors import UsageError
lazy from tminus.core.settings import Settings, load_settings
lazy from tminus.operations.desk import Desk


def workspace_folder() -> Path:
    return Path(os.environ.get("TMINUS_WORKSPACE", ".")).resolve()


def workspace_settings() -> Settings:
    folder = workspace_folder()
    if (
        not any((folder / part).exists() for part in ("jobs", "handlers", "tminus.toml"))
        and "TMINUS_DATABASE_URL" not in os.environ
    ):
        raise UsageError(
            f"{folder} is no workspace, as it has no jobs/ or handlers/; "
            "change to one, or make one: tminus init DIR"
        )
    return load_settings(folder)


@contextmanager
def open_desk(
    stoppable: bool = False, settings: Settings | None = None, only_reads: bool = False
) -> Iterator[Desk]:
    from tminus.core.process import prepare_process, stop_on_signals

    stop = stop_on_signals() if stoppable else None

    # Now, and not lazily: `prepare_process` freezes what is loaded.
    from tminus.operations.desk import Desk
    from tminus.store.repository import Repository

    prepare_process(may_run_plugins=not only_reads)
    with Repository(settings or workspace_settings(), stop) as repository:
        yield Desk(repository)
