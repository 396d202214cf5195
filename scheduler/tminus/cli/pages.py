"""The reports, laid out for a person."""

from collections.abc import Iterable

from tminus.cli.output import cell, print_table, say
from tminus.core.accounting import Counts, Json, Reject
from tminus.store.executions import instance_name

_COUNTS = tuple(vars(Counts()))


def status(report: Json) -> None:
    for found in report["handlers"]:
        when = (
            f"{found['cron']} in {found['zone']}, next at {cell(found['next_fire'])}"
            if found["cron"]
            else "by hand"
        )
        late = (
            f"; {found['late_date']} is LATE (deadline {found['deadline']:%H:%M})"
            if found["late_date"]
            else ""
        )
        say(f"{found['name']}: {found['business_date']}, {when}{late}")
    for problem in report["problems"]:
        say(f"cannot be used: {problem}")
    say()
    if not report["days"]:
        say("no job has run yet")
    else:
        names = [instance_name(day["job"], day["parameters"]) for day in report["days"]]
        rows = [
            (name, day["state"], *(day[count] for count in _COUNTS), str(day["execution_id"]), _note(day))
            for name, day in zip(names, report["days"], strict=True)
        ]
        print_table(("instance", "state", *_COUNTS, "execution", ""), rows)
    for run in report["failed_runs"]:
        say(f"{run['name']} {run['business_date'] or ''} FAILED outside its jobs: {run['message']}")


def _note(day: Json) -> str:
    if day["purpose"] == "reload" and day["status"] != "COMPLETED":
        return f"reload {day['status']}: {day['message']}".removesuffix(": ")
    return str(day["message"])


def execution(report: Json) -> None:
    name = instance_name(report["job"], report["instance"])
    say(f"execution {report['execution_id']}: {name}: {report['exit_code']}")
    if report["message"]:
        say(f"  {report['message']}")
    say(f"  {Counts(**{count: report[count] for count in _COUNTS})}")
    say("  parameters: " + " ".join(f"{name}={value}" for name, value in report["parameters"].items()))
    if report["context"]:
        say("  context: " + " ".join(f"{name}={value}" for name, value in report["context"].items())[:1000])
    steps = (
        "name",
        "exit_code",
        "read_count",
        "write_count",
        "commit_count",
        "rollback_count",
        "started_at",
        "ended_at",
    )
    _section(
        ("step", "exit code", "read", "written", "commits", "rollbacks", "started", "ended"),
        steps,
        report["steps"],
    )
    _section(("file", "bytes", "sha256", "kept at"), ("name", "size", "sha256", "path"), report["files"])
    attempts = ("execution_id", "purpose", "exit_code", "started_at", "requested_by", "reason")
    _section(
        ("execution", "purpose", "exit code", "started", "asked by", "reason"), attempts, report["history"]
    )


def _section(header: tuple[str, ...], names: tuple[str, ...], rows: list[Json]) -> None:
    if rows:
        say()
        print_table(
            header,
            [[str(row[name]) if name.endswith("_id") else row[name] for name in names] for row in rows],
        )


def rejects(listed: Iterable[Json]) -> None:
    count = 0
    for row in listed:
        say(f"{row['id']}  {Reject(row['file'], row['line'], row['column'], row['reason'], row['raw'])}")
        say(f"    {row['raw']}")
        if row["closed_by"]:
            say(f"    {row['state']} by {row['closed_by']}: {row['note']}")
        count += 1
    say(f"{count:,} rejects")
