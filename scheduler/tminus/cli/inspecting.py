"""status, runs, show, logs and rejects."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from tminus.cli import completion
from tminus.cli.options import AnyName, AsJson, Date, Parameters, Reason, Which, subject
from tminus.cli.workspace import open_desk
from tminus.core.errors import UsageError
lazy from tminus.batch.retrigger.mend import Mended
lazy from tminus.cli import output, pages
lazy from tminus.cli.output import print_json, say
lazy from tminus.core.logs import as_text
lazy from tminus.operations import overview, records, reports
lazy from tminus.operations import rejects as operations
lazy from tminus.operations.desk import Desk, Subject


def status(
    name: AnyName = None,
    limit: Annotated[int, Option(min=1, max=10_000, help="How many of the latest dates.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show each handler's recent dates, gaps and next fire, and the latest loads with their counts."""
    with open_desk(only_reads=True) as desk:
        with output.plugins_muted():
            report = overview.status(desk, name, limit)
        (output.print_json if as_json else pages.status)(report)


def runs(
    name: AnyName = None,
    date: Date = None,
    status: Annotated[
        str | None, Option(metavar="STATE", help="As in FAILED.", autocompletion=completion.states)
    ] = None,
    limit: Annotated[int, Option(min=1, max=1_000_000)] = 50,
    as_json: AsJson = False,
) -> None:
    """List the runs, the latest first: the queued, the running and the ended."""
    with open_desk(only_reads=True) as desk:
        with output.plugins_muted():
            found = records.living_runs(desk, records.filter_of(desk, name, date, status, limit))
        (print_json if as_json else pages.runs)(found)


def show(which: Which, date: Date = None, parameters: Parameters = None, as_json: AsJson = False) -> None:
    """Show an execution: its counts, steps and files, and the instance's history."""
    with open_desk(only_reads=True) as desk:
        (output.print_json if as_json else pages.execution)(
            reports.show(desk, subject(which, date, parameters))
        )


def logs(which: Which, date: Date = None, parameters: Parameters = None, as_json: AsJson = False) -> None:
    """Print an execution's log, from any machine."""
    with open_desk(only_reads=True) as desk:
        for line in reports.logs(desk, subject(which, date, parameters)):
            if as_json:
                print_json(line)
            else:
                print(as_text(line, sys.stdout.isatty()))


def rejects(
    which: Which,
    date: Date = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the open ones as CSV; - is stdout.")
    ] = None,
    apply: Annotated[Path | None, Option(metavar="FILE", help="Load the mended rows of an export.")] = None,
    dismiss: Annotated[list[str] | None, Option(metavar="ID", help="Close one, or 'all', unloaded.")] = None,
    reason: Reason = None,
    closed_too: Annotated[bool, Option("--all", help="List the closed ones too.")] = False,
    parameters: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """List the rows that were set aside, export them, or load them once mended."""
    if sum(map(bool, (export, apply, dismiss))) > 1:
        raise UsageError("give only one of --export, --apply and --dismiss")
    with open_desk() as desk:
        execution = desk.execution(subject(which, date, parameters))
        if export:
            _export(desk, execution, export, as_json)
        elif apply:
            _report(operations.apply_file(desk, Subject.of(execution), apply, reason), as_json)
        elif dismiss:
            _report(operations.dismiss(desk, Subject.of(execution), dismiss, reason), as_json)
        else:
            listed = (reject.as_shown() for reject in operations.listed(desk, execution, closed_too))
            (output.print_json_list if as_json else pages.rejects)(listed)


def _export(desk: Desk, execution: Any, file: Path, as_json: bool) -> None:
    if str(file) == "-":
        operations.export(desk, execution, sys.stdout)
        return
    count = operations.export_to(desk, execution, file)
    if as_json:
        print_json({"exported": count, "file": str(file)})
    else:
        how = f"tminus rejects {execution.job_execution_id} --apply {file} --reason TEXT"
        say(f"{count:,} rejects written to {file}; edit the column raw, then: {how}")


def _report(mended: Mended, as_json: bool) -> None:
    if as_json:
        print_json(mended.as_json())
    elif mended.dismissed:
        say(f"dismissed {mended.dismissed:,}")
    else:
        for reject in mended.still_bad:
            say(str(reject))
        say(str(mended))
    raise Exit(mended.exit_status)
