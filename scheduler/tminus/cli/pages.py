"""The reports, laid out for a person."""

from collections.abc import Iterable

from tminus.cli.output import cell, print_table, say
from tminus.core.accounting import Counts, Json, Reject
from tminus.store.executions import instance_name

_COUNTS = tuple(vars(Counts()))
_RECENT = 3  # dates for each of several handlers
_MOST_CAUSES = 10
_LONGEST_CAUSE = 100  # in a table


def status(report: Json) -> None:
    for found in report["handlers"]:
        _handler(found, _RECENT if len(report["handlers"]) > 1 else None)
    for problem in report["problems"]:
        say(f"problem: {problem}")
    for alert in {(each["title"], each["error"]): each for each in report["alerts"]}.values():
        unsent = f" (NOT SENT: {alert['error']})" if alert["error"] else ""
        say(f"alert of {cell(alert['at'])}: {alert['title']}{unsent}")
    if report["services"]:
        say(f"the service runs on {', '.join(report['services'])}")
    elif any(found["cron"] or found["every"] for found in report["handlers"]):
        say("no service is running, so nothing fires; start it with: tminus serve")
    if report["unsent_messages"]:
        say(f"{report['unsent_messages']:,} messages wait for the broker")
    for app, addresses in report["executors"].items():
        say(f"executors of {app}: {', '.join(addresses)}")
    for worker in report["workers"]:
        queues = ", ".join(worker["queues"])
        say(f"worker {worker['pid']} on {worker['host']}: {worker['slots']} at a time, from {queues}")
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


def _handler(found: Json, most: int | None) -> None:
    when = (
        f"{found['cron']} in {found['zone']}"
        if found["cron"]
        else found["every"] and f"every {found['every']} s"
    )
    parts = (
        found["business_date"] + (f" in working days of {found['calendar']}" if found["calendar"] else ""),
        (when or "by hand") + (f" ({found['overridden']})" if found["overridden"] else ""),
        found["after"] and f"after {' and '.join(found['after'])}",
        found["paused"] or (found["next_fire"] and f"next at {cell(found['next_fire'])}"),
    )
    say(f"{found['name']}: {', '.join(filter(None, parts))}")
    for day in found["dates"][:most]:
        state = day["state"] + (
            f", LATE (deadline {found['deadline']:%H:%M})" if day["is_late"] and found["deadline"] else ""
        )
        troubles = [each for each in day["undone"] if each["message"]]
        summary = day["progress"] or next((each["message"] for each in troubles), "")
        say(f"  {day['business_date']}  {state}  {summary}".rstrip())
        for each in troubles[:_MOST_CAUSES] if day["progress"] else ():
            say(f"    {each['label']}  {each['state']}  {each['message']}")
    shown = {day["business_date"] for day in found["dates"][:most]}
    if earlier := [str(day) for day in found["gaps"] if day not in shown]:
        more = f" and {len(earlier) - _MOST_CAUSES} more" * (len(earlier) > _MOST_CAUSES)
        say(f"  earlier gaps: {', '.join(earlier[:_MOST_CAUSES])}{more}")
    for stale in found["stale"]:
        say(f"  {stale['business_date']} is STALE, as {stale['reason']}; to renew it: {stale['command']}")


def _note(day: Json) -> str:
    if day["purpose"] == "reload" and day["status"] != "COMPLETED":
        return f"reload {day['status']}: {day['message']}".removesuffix(": ")
    return str(day["message"]).partition("\n")[0]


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
    history = [each | {"cause": each["message"][:_LONGEST_CAUSE]} for each in report["history"]]
    attempts = ("execution_id", "purpose", "exit_code", "started_at", "requested_by", "reason", "cause")
    _section(("execution", "purpose", "exit code", "started", "asked by", "reason", ""), attempts, history)


def runs(lines: list[Json]) -> None:
    names = ("name", "business_date", "member", "status", "requested_by", "started_at")
    print_table(
        ("run", "name", "date", "whose", "status", "asked by", "started", ""),
        [
            [str(line["run_id"]), *(line[name] for name in names), (line["message"] or "")[:_LONGEST_CAUSE]]
            for line in lines
        ],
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
