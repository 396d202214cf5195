"""run, stop, restart and abandon."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from tminus.cli.options import (
    AsJson,
    At,
    Date,
    First,
    Force,
    Last,
    Name,
    Parameters,
    Reason,
    Reload,
    Which,
    subject,
)
from tminus.cli.workspace import open_desk
from tminus.core.status import WITH_BREAKS
lazy from tminus.cli import output
lazy from tminus.cli.output import plugins_muted, print_json, say
lazy from tminus.cli.progress import Display
lazy from tminus.core.accounting import Reject
lazy from tminus.core.parameters import parse_parameters
lazy from tminus.messaging.unserved import send_what_waits
lazy from tminus.operations import control, running
lazy from tminus.operations.desk import Desk, name_of
lazy from tminus.operations.orders import Order
lazy from tminus.runners.execute import Report, exit_status_of
lazy from tminus.schedule.policy import label_of


def run(
    name: Name,
    date: Date = None,
    first: First = None,
    last: Last = None,
    at: At = None,
    reload: Reload = False,
    reason: Reason = None,
    files: Annotated[Path | None, Option(metavar="DIR", help="Files that stand in for the source's.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, and say what would change.")] = False,
    force: Force = False,
    parameters: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """Run a date now; without --date, that of the latest fire."""
    with open_desk(stoppable=True) as desk:
        given = parse_parameters(parameters)
        order = Order(name, date, first, last, given, reload, reason, files, dry_run, force, at)
        status = carry_out(desk, order, as_json)
        if not dry_run:
            send_what_waits(desk)
    raise Exit(status)


def carry_out(desk: Desk, order: Order, as_json: bool) -> int:
    reports: list[Report] = []
    with Display() as display:
        dates = running.run(desk, order, display)
        while True:
            with plugins_muted():
                report = next(dates, None)
            if report is None:
                break
            reports.append(report)
            _print_report(order.name, report, display, as_json, order.dry_run)
    if (order.first or len(reports) > 1) and not as_json:
        endings = Counter(
            "passed over" if report.was_complete else report.exit_code.lower() for report in reports
        )
        total = f"{len(reports)} {'run' if reports[0].member else 'date'}{'s' * (len(reports) != 1)}"
        say(f"{total}: " + ", ".join(f"{count} {ending}" for ending, count in endings.items()))
        if undone := running.not_done(reports):
            say(undone)
    return exit_status_of(running.gravest_error(reports, is_range=bool(order.first)))


def _print_report(name: str, report: Report, display: Display, as_json: bool, dry_run: bool = False) -> None:
    display.clear()
    if as_json:
        line = output.as_json({"name": name} | report.as_json() | ({"dry_run": True} if dry_run else {}))
        if dry_run:
            sys.stdout.write(line[:-1] + ', "bad_rows": [')
            sys.stdout.writelines(
                (", " if n else "") + output.as_json(row) for n, row in enumerate(display.bad_rows())
            )
        print("]}" if dry_run else line, flush=True)
        return
    for row in display.bad_rows():
        output.say(str(Reject(**row)))
    parts = name, report.business_date, label_of(report.member), "(dry run)" * dry_run
    title = " ".join(str(part) for part in parts if part)
    ending = "already " * report.was_complete + report.exit_code
    classes = ", ".join(f"{kind} {count:,}" for kind, count in (report.classes or {}).items() if count)
    figures = [str(report.counts)] * bool(report.results and (report.counts.read or not classes)) + [classes]
    output.say(": ".join(filter(None, (title, ending, "; ".join(filter(None, figures))))))
    if changes := report.changes:
        output.say(
            "rows that would be " + ", ".join(f"{change} {count:,}" for change, count in changes.items())
        )
    if report.error and not sys.stderr.isatty():  # on a terminal, the log's last line has just said it
        output.say(f"  {report.message}")
    elif report.counts.rejected and not report.error and not dry_run:
        output.say(f"  see them with: tminus rejects {report.as_json()['execution_id']}")
    elif report.exit_code == WITH_BREAKS:
        output.say(f"  see them with: tminus breaks {report.as_json()['execution_id']}")


def stop(
    which: Which,
    date: Date = None,
    force: Annotated[
        bool, Option("--force", help="End a frozen execution; on this host, kill its process.")
    ] = False,
    parameters: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """Stop a running execution at its next chunk boundary."""
    with open_desk() as desk:
        for execution in control.stop(desk, subject(which, date, parameters), force):
            if as_json:
                print_json({"execution_id": execution.job_execution_id, "status": execution.status})
            else:
                hint = "; if it is frozen, add --force" if execution.owner else ""
                say(
                    f"execution {execution.job_execution_id} ({name_of(execution)}): {execution.status}{hint}"
                )


def restart(which: Which, date: Date = None, parameters: Parameters = None, as_json: AsJson = False) -> None:
    """Resume a failed or stopped execution, with the parameters that it had."""
    with open_desk(stoppable=True) as desk:
        wanted = subject(which, date, parameters)
        with Display() as display, plugins_muted():
            report = running.restart(desk, wanted, display)
        _print_report(desk.execution(wanted).job_name, report, display, as_json)
        with plugins_muted():
            send_what_waits(desk)
    raise Exit(report.exit_status)


def abandon(
    which: Which,
    date: Date = None,
    remove_rows: Annotated[
        bool, Option("--remove-rows", help="Also delete the rows of this instance.")
    ] = False,
    reason: Reason = None,
    parameters: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """Give up on an unfinished date. Only --reload can load it afterwards."""
    with open_desk() as desk:
        name, result = control.abandon(desk, subject(which, date, parameters), remove_rows, reason)
    if as_json:
        print_json(vars(result))
    elif result.only_the_reload:
        say(f"the reload of {name} is abandoned; the day stays complete, with {result.rows_left:,} rows")
    elif remove_rows:
        say(f"{name} is abandoned; {result.rows_removed:,} rows removed, 0 rows left")
    else:
        hint = "; to delete them, add --remove-rows" if result.rows_left else ""
        say(f"{name} is abandoned; {result.rows_left:,} rows left{hint}")
