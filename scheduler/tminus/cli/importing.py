"""import xxl-job, spring-batch and sqlite."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from tminus.cli.options import AsJson
from tminus.cli.workspace import open_desk
lazy from tminus.cli.output import plugins_muted, print_json, say
lazy from tminus.core.parameters import parse_parameters
lazy from tminus.importers.spring_batch import Wishes, import_history
lazy from tminus.importers.sqlite import import_sqlite
lazy from tminus.importers.xxl_job import import_jobs
lazy from tminus.schedule.cron import parse_zone

app = Typer(help="Move in from XXL-Job or Spring Batch, or move up from SQLite.", no_args_is_help=True)
Url = Annotated[str, Argument(metavar="URL", help="Its database, as in mysql://user:password@host/name.")]


@app.command()
def xxl_job(
    url: Url,
    zone: Annotated[str, Option(metavar="Z", help="The admin's, as in Asia/Shanghai.")],
    as_json: AsJson = False,
) -> None:
    """Write a paused handler for each job, and list what cannot be carried over."""
    with open_desk() as desk, plugins_muted():
        jobs = import_jobs(desk, url, zone)
    if as_json:
        print_json([{name: value for name, value in vars(job).items() if name != "options"} for job in jobs])
        return
    for job in jobs:
        where = f"{job.file}{'' if job.is_new else ', as it was'}" if job.file else "nothing written"
        say(f"{job.id} {job.title} ({'on' if job.was_on else 'stopped'}): {where}")
        for each in job.left_out:
            say(f"    NOT CARRIED OVER: {each}")
    say(f"{sum(bool(job.name) for job in jobs)} of {len(jobs)} jobs have a handler. Each begins paused.")
    say("Stop a job in XXL-Job, point its executors at tminus, and then: tminus resume NAME")


@app.command()
def spring_batch(
    url: Url,
    date_parameter: Annotated[str, Option(metavar="NAME", help="The job parameter with the business date.")],
    job: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Rename a job; may be repeated.")] = None,
    parameter: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="As in merchantId=account.")
    ] = None,
    prefix: Annotated[str, Option(metavar="TEXT", help="Of its tables.")] = "BATCH_",
    zone: Annotated[str | None, Option(metavar="Z", help="Of its times; or this machine's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Copy the history, so that a date that completed there is not loaded again."""
    names = parse_parameters(job), parse_parameters(parameter)
    with open_desk() as desk, plugins_muted():
        found = import_history(
            desk, url, Wishes(date_parameter, prefix, parse_zone(zone) if zone else None, *names)
        )
    if as_json:
        print_json(found)
        return
    say(f"imported {found['imported']:,} executions; {found['known']:,} were here already")
    if found["left_running"]:
        say(f"{found['left_running']:,} had not ended, and count as failed")
    for note in found["notes"]:
        say(f"note: {note}")


@app.command()
def sqlite(
    file: Annotated[Path, Argument(metavar="FILE", help="As a rule .tminus/tminus.db.")],
    leave: Annotated[list[str] | None, Option(metavar="TABLE", help="Not to copy; may be repeated.")] = None,
    as_json: AsJson = False,
) -> None:
    """Copy the history and the loaded tables into the database that database_url now names."""
    with open_desk() as desk, plugins_muted():
        copied = import_sqlite(desk, file, leave or ())
    if as_json:
        print_json(copied)
        return
    say(f"copied the history: {copied['executions']:,} executions")
    for name, count in copied["rows"].items():
        say(f"copied {name}: {count:,} rows")
    for name in copied["left"]:
        say(f"left {name}")
