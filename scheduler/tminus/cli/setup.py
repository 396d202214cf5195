"""demo, init, schema and cron."""

import secrets
import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tminus.cli.options import AsJson
from tminus.cli.reconciling import print_breaks
from tminus.cli.running import carry_out
from tminus.cli.workspace import open_desk
from tminus.core.errors import UsageError
lazy from tminus import service
lazy from tminus.cli.output import print_json
lazy from tminus.demo import tour
lazy from tminus.demo.files import write_day
lazy from tminus.demo.month import make_up_a_month
lazy from tminus.demo.tour import demo_workspace
lazy from tminus.operations import breaks, users
lazy from tminus.operations.access import ALL, Role
lazy from tminus.operations.desk import Desk, Subject
lazy from tminus.operations.orders import Order
lazy from tminus.schedule.cron import Cron
lazy from tminus.store.schema import script


def demo(
    rows: Annotated[int, Option(min=1, max=100_000_000, help="How many rows to make up.")] = 100_000,
    serve: Annotated[bool, Option("--serve", help="Make up a month, and show it in the console.")] = False,
    port: Annotated[int, Option(min=0, max=65_535, envvar="TMINUS_WEB__PORT")] = 9393,
    as_json: AsJson = False,
) -> None:
    """Make up a day of files, load them over SFTP into SQLite, and reconcile them."""
    with demo_workspace(port) as (settings, bank), open_desk(stoppable=True, settings=settings) as desk:
        if serve:
            return _serve_a_month(desk, bank)
        day = desk.date("settlement", "T-1")
        expected = write_day(bank, day, rows, duplicates=0.001)
        if not as_json:
            print(
                f"The bank has {expected.read:,} rows for {day}, {expected.duplicates:,} of them sent twice."
            )
        status = carry_out(desk, Order("settlement", str(day)), as_json)
        if not status:
            tour.make_up_a_ledger(desk.repository, day)
            status = carry_out(desk, Order("reconcile", str(day)), as_json)
        if not status and not as_json:
            print_breaks(breaks.listed(desk, breaks.days_of(desk, Subject("reconcile", str(day))), False))
    if not as_json and not status:
        print("The demo's files are removed. For a workspace of your own: tminus init DIR")
    raise Exit(status)


def _serve_a_month(desk: Desk, bank: Path) -> None:
    print("Making up a month of history...", flush=True)
    make_up_a_month(desk, bank)
    users.add(desk, "demo", password := secrets.token_urlsafe(12), Role.ADMIN, [ALL])
    port = desk.repository.settings.web.port
    print(f"Open http://127.0.0.1:{port} and log in. Ctrl-C ends the demo, and removes its files.")
    print(f"  user: demo\n  password: {password}", flush=True)
    service.serve(desk.repository)


def init(folder: Annotated[Path, Argument(metavar="DIR", help="A new folder.")]) -> None:
    """Make a workspace with the settlement job and a sample day."""
    tour.init(folder)
    print(f"{folder} is a workspace; its bank is the folder inbox. Load the sample day:")
    print(f"  cd {shlex.quote(str(folder))} && tminus run settlement --date {tour.SAMPLE_DATE}")


def schema(
    database: Annotated[str, Option(metavar="NAME", help="A named database that jobs write to.")] = "default",
    user: Annotated[
        str | None, Option(metavar="NAME", help="Whom to grant to, if not the URL's user.")
    ] = None,
) -> None:
    """Print the SQL and the grants for tminus's own tables, for a DBA."""
    with open_desk() as desk:
        target = desk.repository.unchecked_database(database)
        backend, dialect = target.backend, target.backend.engine.dialect
        user = None if backend.kind == "sqlite" else user or backend.url.username
        grantee = user and dialect.identifier_preparer.quote_identifier(user).replace("%%", "%")
        for statement in script(
            dialect, desk.repository.spring if target.name == "default" else None, grantee
        ):
            print(f"{statement};")
        if grantee:
            print("-- On each table that a job loads, grant SELECT and INSERT; --reload also needs DELETE.")


def cron(
    expression: Annotated[str, Argument(metavar="EXPR", help="Quartz (6 or 7 fields) or Unix (5).")],
    zone: Annotated[str, Option(metavar="Z", help="As in Asia/Shanghai.")] = "UTC",
    after: Annotated[str | None, Option(metavar="ISO", help="A time; the default is now.")] = None,
    count: Annotated[int, Option(min=1, max=10_000)] = 5,
    as_json: AsJson = False,
) -> None:
    """Print a cron's next times."""
    fires = Cron(expression, zone)
    try:
        start = datetime.fromisoformat(after) if after else datetime.now(UTC)
    except ValueError:
        raise UsageError(f"{after!r} is not a time; write 2027-01-03T02:30:00+08:00") from None
    moment: datetime | None = start if start.tzinfo else start.replace(tzinfo=fires.zone)
    times: list[str] = []
    while len(times) < count and moment and (moment := fires.next_after(moment)):
        times.append(moment.isoformat())
    if as_json:
        print_json(times)
    else:
        print("\n".join(times) or "it never fires again")
