"""Options and set-up that several commands share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tminus.core.errors import TminusError, UsageError
lazy from tminus.core.parameters import parse_parameters
lazy from tminus.core.settings import Settings, load_settings
lazy from tminus.operations.desk import Desk, Subject
lazy from tminus.workspace.plugins import load_plugins


def names() -> list[str]:
    """For the shell's completion, which must never show an error."""
    with suppress(TminusError, OSError), redirect_stdout(None), redirect_stderr(None):
        return load_plugins(Path(workspace_settings().workspace)).names
    return []


Name = Annotated[
    str, Argument(metavar="NAME", help="A handler, or a job that has none.", autocompletion=names)
]
AnyName = Annotated[str | None, Argument(metavar="[NAME]", help="A handler or a job.", autocompletion=names)]
Which = Annotated[
    str,
    Argument(
        metavar="EXECUTION|NAME", help="An execution's number, or a name with --date.", autocompletion=names
    ),
]
Date = Annotated[str | None, Option("--date", metavar="D", help="2027-01-03, 20270103 or T-2.")]
First = Annotated[str | None, Option("--from", metavar="D", help="The first date of a range.")]
Last = Annotated[str | None, Option("--to", metavar="D", help="The last date of a range.")]
At = Annotated[str | None, Option("--at", metavar="ISO", help="A fire's planned time, in place of a date.")]
Reload = Annotated[bool, Option("--reload", help="Replace what is loaded for the date.")]
Force = Annotated[bool, Option("--force", help="Do not wait for other handlers or earlier dates.")]
Parameters = Annotated[
    list[str] | None, Option("-p", metavar="KEY=VALUE", help="A job parameter; may be repeated.")
]
Reason = Annotated[str | None, Option("--reason", metavar="TEXT", help="Why; the history keeps it.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def workspace_settings() -> Settings:
    folder = Path(os.environ.get("TMINUS_WORKSPACE", ".")).resolve()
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


def subject(which: str, date: str | None, parameters: list[str] | None) -> Subject:
    return Subject(which, date, parse_parameters(parameters))
