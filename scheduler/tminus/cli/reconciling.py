"""breaks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from tminus.cli.options import AsJson, Date, Parameters, Which, subject
from tminus.cli.workspace import open_desk
from tminus.core.errors import UsageError
lazy from tminus.cli.output import print_json, print_json_list, print_table, say
lazy from tminus.core.accounting import Json
lazy from tminus.operations import breaks as operations
lazy from tminus.store.executions import instance_name


def breaks(
    which: Which,
    date: Date = None,
    resolve: Annotated[list[str] | None, Option(metavar="ID", help="Close one; may be repeated.")] = None,
    reopen: Annotated[list[str] | None, Option(metavar="ID", help="Take a resolution back.")] = None,
    note: Annotated[
        str | None, Option("--reason", "--note", metavar="TEXT", help="Why it is resolved.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Also the resolved, and those at the cut-off.")] = False,
    summary: Annotated[bool, Option("--summary", help="Only the totals by class and currency.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write the report, as .xlsx or .csv.")] = None,
    parameters: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """List a reconciled date's open breaks, or resolve some."""
    if sum(map(bool, (resolve, reopen, report))) > 1:
        raise UsageError("give only one of --resolve, --reopen and --report")
    if note and not resolve:
        raise UsageError("--reason goes with --resolve ID")
    with open_desk() as desk:
        days = operations.days_of(desk, subject(which, date, parameters))
        operations.warn_if_stale(desk, days)
        if changed := resolve or reopen:
            count, verb = (
                operations.resolve(desk, days, changed, note, bool(reopen)),
                "reopened" if reopen else "resolved",
            )
            print_json({verb: count}) if as_json else say(f"{verb} {count:,}")
        elif report:
            operations.write_report(desk, days, report)
            print_json({"file": str(report)}) if as_json else say(f"wrote {report}")
        elif as_json:
            print_json_list(
                operations.summaries(days) if summary else operations.listed(desk, days, everything)
            )
        else:
            for day in days:
                if len(days) > 1:
                    say(f"== {instance_name(day.step_name, operations.whose(day)['parameters'])}")
                print_summary(day.summary)
                if not summary:
                    print_breaks(operations.listed(desk, [day], everything))


def print_summary(lines: list[Json]) -> None:
    names = ("currency", "class", "count", "statement_amount", "ledger_amount", "statement_fee", "ledger_fee")
    print_table(
        [name.replace("_", " ") for name in names], [[line[name] for name in names] for line in lines]
    )
    say()


def print_breaks(listed: Iterable[Json]) -> None:
    count = 0
    for row in listed:
        differences = f" ({row['differences']})" if "," in (row["differences"] or "") else ""
        say(f"{row['break_id']}  {row['class']}{differences}  {row['match_key'] or '(no key)'}")
        for side in ("statement", "ledger"):
            if row[f"{side}_date"]:
                say(f"    {side:<10} {_half(row, side)}")
        if row["resolved_by"]:
            say(f"    resolved by {row['resolved_by']}: {row['note']}")
        count += row["is_break"] and not row["resolved_by"]
    say(
        f"{count:,} open break{'s' * (count != 1)}"
        + "; to close one: --resolve ID --reason TEXT" * bool(count)
    )


def _half(row: Json, side: str) -> str:
    amount, currency, fee, status, time, rows = (
        row[f"{side}_{name}"] for name in ("amount", "currency", "fee", "status", "time", "rows")
    )
    place = (
        side == "statement" and row["statement_file"] and f"{row['statement_file']}:{row['statement_line']}"
    )
    parts = (
        f"{amount or 'no amount'} {currency or ''}".strip(),
        fee and f"fee {fee}",
        status,
        time,
        rows > 1 and f"{rows} rows",
        place,
    )
    return ", ".join(str(part) for part in parts if part)
