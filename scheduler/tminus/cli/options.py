"""The options that several commands share."""

from typing import Annotated

from typer import Argument, Option

from tminus.cli.completion import names
lazy from tminus.core.parameters import parse_parameters
lazy from tminus.operations.desk import Subject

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


def subject(which: str, date: str | None, parameters: list[str] | None) -> Subject:
    return Subject(which, date, parse_parameters(parameters))
