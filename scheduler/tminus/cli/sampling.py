"""preview and new."""

import os
from datetime import date as Day
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tminus.cli import completion
from tminus.cli.options import AsJson, Date, Parameters
from tminus.cli.workspace import workspace_folder, workspace_settings
lazy from tminus.cli.output import plugins_muted, print_json, print_table, say
lazy from tminus.core.accounting import Json, Reject
lazy from tminus.core.parameters import parse_parameters
lazy from tminus.core.process import prepare_process
lazy from tminus.core.settings import load_settings
lazy from tminus.operations import previewing, scaffolding
lazy from tminus.schedule.dates import parse_date

_EXIT_STATUS = {"load": 0, "empty": 0, "reject": 1, "wait": 4}
_WIDEST_TABLE = 12  # columns; more are shown one below the other


def preview(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="One date's files.")],
    layout: Annotated[
        str,
        Option(
            metavar="NAME",
            help="A preset, a layout or a job of this workspace, csv or xlsx.",
            autocompletion=completion.layouts,
        ),
    ] = "csv",
    date: Date = None,
    parameters: Parameters = None,
    encoding: Annotated[str, Option(help="For the layout csv.")] = "utf-8",
    rows: Annotated[int, Option(min=0, max=100_000, help="How many rows to show.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Read files with a layout and no database: typed rows, totals and every problem."""
    prepare_process()
    settings = load_settings(workspace_folder())
    day = _day(date)
    with plugins_muted():
        recipe = previewing.recipe_named(layout, Path(settings.workspace), encoding)
    given = previewing.parameters_for(day, parse_parameters(parameters))
    report = previewing.preview(files, recipe, settings, given, rows).as_json()
    (print_json if as_json else _print_preview)(report)
    raise Exit(_EXIT_STATUS[report["outcome"]])


def _day(text: str | None) -> Day | None:
    return parse_date(text, lambda days: Day.today() - timedelta(days)) if text else None


def _print_preview(report: Json) -> None:
    if records := report["records"]:
        columns = list(records[0])
        if len(columns) <= _WIDEST_TABLE:
            print_table(columns, [[_text(row.get(name)) for name in columns] for row in records])
        else:
            first = records[:3]
            header = ["column", *(f"row {number}" for number in range(1, len(first) + 1))]
            print_table(header, [[name, *(_text(row.get(name)) for row in first)] for name in columns])
        say()
    for name, total in report["sums"].items():
        say(f"sum of {name}: {total}")
    for currency, total in report["amount_by_currency"].items():
        say(f"sum of amount in {currency}: {total}")
    for problem in report["problems"]:
        say(str(Reject(**problem)))
    if report["rows"] and report["problems"]:
        say(f"reject: {len(report['problems']):,} bad rows, and {report['rows']:,} good ones")
    else:
        say(f"{report['outcome']}: {report['reason'] or f'{report["rows"]:,} rows'}")


def _text(value: object) -> str:
    return "" if value is None else str(value)


def new(
    name: Annotated[str, Argument(metavar="NAME", help="Of the job, its handler, its source and its table.")],
    sample: Annotated[Path, Option("--from", metavar="FILE", help="A file as the provider sends it.")],
    encoding: Annotated[str, Option(help="Of the file, unless a preset reads it.")] = "utf-8",
    date: Annotated[str | None, Option(metavar="D", help="The sample's, if its name is ambiguous.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a job and a handler for a sample file, to edit."""
    prepare_process()
    written = scaffolding.scaffold(name, sample, encoding, _day(date), workspace_settings())
    if as_json:
        return print_json(vars(written))
    say(
        f"wrote {', '.join(map(os.path.relpath, written.files))}"
        + f", with the preset {written.preset}" * bool(written.preset)
    )
    say("Check the job, the handler's cron and zone, and the source's URL in tminus.toml. Then:")
    say(f"  tminus preview {os.path.relpath(sample)} --layout {name}")
    return say(f"  tminus run {name} --date {written.business_date or 'T-1'}")
