"""Writes a handler file for each job of an XXL-Job admin, and says what could not be carried over."""

import json
import keyword
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from sqlalchemy import insert, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.logs import printable
from tminus.importers.source import Source
from tminus.operations.desk import Desk
from tminus.schedule.cron import parse_zone
from tminus.schedule.handlers import ADDRESS
from tminus.schedule.holds import impossible
from tminus.schedule.timing import Timing
from tminus.store.checkpoints import digest
from tminus.store.moving_tables import imported
from tminus.xxljob.registry import checked_address
from tminus.xxljob.remote import PLACEHOLDER, remote_handler
from tminus.xxljob.routing import Route

_CHOICES = {
    "executor_route_strategy": ("route", {name.upper(): name for name in get_args(Route)}),
    "executor_block_strategy": (
        "block",
        {"SERIAL_EXECUTION": "serial", "DISCARD_LATER": "discard", "COVER_EARLY": "cover"},
    ),
    "misfire_strategy": ("catch_up", {"DO_NOTHING": "skip", "FIRE_ONCE_NOW": "latest"}),
}
_TIMING = ("cron", "every")


@dataclass
class Imported:
    id: int
    title: str
    was_on: bool
    name: str | None = None  # None if it has no handler
    file: str | None = None
    is_new: bool = False
    left_out: list[str] = field(default_factory=list)
    options: Json = field(default_factory=dict)


def import_jobs(desk: Desk, url: str, zone: str) -> list[Imported]:
    """A job that has its file already is left as it is."""
    parse_zone(zone)
    with Source(desk.repository, url) as source:
        if not {"xxl_job_info", "xxl_job_group"} <= source.tables.keys():
            raise UsageError(
                f"{source.address} has no xxl_job_info and xxl_job_group; name the admin's database"
            )
        groups = {row["id"]: row for row in source.rows("xxl_job_group")}
        rows = sorted(source.rows("xxl_job_info"), key=lambda row: row["id"])
    if rows and "schedule_type" not in rows[0]:
        raise UsageError("these tables are of an XXL-Job before 2.3; upgrade it first")
    folder, taken = desk.repository.settings.path("handlers"), {*desk.plugins.handlers, *desk.plugins.jobs}
    jobs = {row["id"]: _read(row, groups.get(row["job_group"]), zone) for row in rows}
    keys = {_key(job) for job in jobs.values() if job.options}
    known = desk.repository.db.read(
        lambda c: set(c.scalars(select(imported.c.id).where(imported.c.id.in_(keys))))
    )
    _name(jobs, folder / "xxl_job", taken, known)
    _link_children(jobs, rows)
    for row in rows:
        _write(jobs[row["id"]], row, folder / "xxl_job")
    if news := [{"id": key} for key in keys - known]:
        desk.repository.db.write(lambda connection: connection.execute(insert(imported), news))
    desk.record(
        "import", None, None, f"{sum(job.is_new for job in jobs.values())} jobs from {source.address}"
    )
    return list(jobs.values())


def _key(job: Imported) -> str:
    return digest(str(job.id), job.options["app"], job.options["handler"])


def _read(row: Json, group: Json | None, zone: str) -> Imported:
    job = Imported(
        row["id"], printable(row.get("job_desc") or row.get("name") or ""), bool(row["trigger_status"])
    )
    if row["glue_type"] != "BEAN":
        job.left_out.append(f"it is {row['glue_type']}; rewrite its source as a handler")
    elif not (group and group["app_name"] and (row["executor_handler"] or "").strip()):
        job.left_out.append("it names no handler, or its executor group is gone")
    else:
        job.options = options = {
            "app": group["app_name"],
            "handler": row["executor_handler"].strip(),
            "job_id": job.id,
        }
        options |= {"parameter": row["executor_param"]} if row["executor_param"] else {}
        options |= _timing(job, row, zone) | {"zone": zone} | _behaviour(job, row) | _addresses(job, group)
        options["paused"] = "it is on in XXL-Job" if job.was_on else "it is stopped in XXL-Job"
        try:
            remote_handler("trial", **options)
        except UsageError as error:
            job.options, job.left_out = {}, [f"it has no handler, as {error}"]
    return job


def _timing(job: Imported, row: Json, zone: str) -> Json:
    kind, given = row["schedule_type"], (row["schedule_conf"] or "").strip()
    try:
        if (
            kind == "CRON"
            and len(given.split()) > 5
            and Timing(cron=given, zone=zone).next_tick(datetime.now(UTC))
        ):
            return {"cron": given}
        if kind == "FIX_RATE" and given.isdecimal() and int(given):
            return {"every": int(given)}
    except UsageError as error:
        job.left_out.append(str(error))
    if kind != "NONE":
        job.left_out.append(f"its schedule ({kind} {given}) cannot be used, so it runs only by hand")
    return {}


def _behaviour(job: Imported, row: Json) -> Json:
    options: Json = {}
    for name, (option, choices) in _CHOICES.items():
        if row[name] in choices:
            options[option] = choices[row[name]]
        elif row[name]:
            job.left_out.append(f"its {name} {row[name]} is unknown")
    if row["executor_timeout"] > 0:
        options["timeout"] = row["executor_timeout"]
    if row["executor_fail_retry_count"] > 0:
        options |= {"retries": row["executor_fail_retry_count"], "retry_delay": 10}
    addresses = list(filter(None, re.split(r"[,;，\uff1b\s]+", row["alarm_email"] or "")))
    job.left_out += [f"{each!r} is no mail address" for each in addresses if not ADDRESS.fullmatch(each)]
    if addresses := list(filter(ADDRESS.fullmatch, addresses)):
        options["alert_to"] = addresses
    if PLACEHOLDER.search(row["executor_param"] or ""):
        job.left_out.append(
            "its parameter has braces that tminus fills in; see whether the executor expects them"
        )
    return options


def _addresses(job: Imported, group: Json) -> Json:
    found = []
    for address in filter(
        str.strip, (group["address_list"] or "").split(",") if group["address_type"] else ()
    ):
        try:
            found.append(checked_address(address))
        except UsageError as error:
            job.left_out.append(str(error))
    return {"addresses": found} if found else {}


def _name(jobs: dict[int, Imported], folder: Path, taken: set[str], known: set[str]) -> None:
    def plain(job: Imported) -> str:
        words = (
            re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", job.options["handler"])
            .strip("_")
            .lower()[:80]
        )
        return words if words.isidentifier() and not keyword.iskeyword(words) else f"job_{words or job.id}"

    usable = [job for job in jobs.values() if job.options]
    counts, taken = Counter(map(plain, usable)), {*taken, "remote_handler"}
    for job in usable:
        marks = [f"{name}={json.dumps(job.options[name], ensure_ascii=False)}" for name in ("app", "handler")]
        files = (
            path
            for path in folder.glob(f"job{job.id}_*.py")
            if all(map(path.read_text("utf-8").__contains__, marks))
        )
        if earlier := next(files, None):  # another admin's job may have the same id
            job.name = earlier.stem.partition("_")[2]
            continue
        if _key(job) in known:
            job.left_out.append("it was imported before, and its file has since been removed or rewritten")
            continue
        job.name = plain(job) if counts[plain(job)] == 1 else f"{plain(job)}_{job.id}"
        while job.name in taken:
            job.name += f"_{job.id}"
        taken.add(job.name)


def _link_children(jobs: dict[int, Imported], rows: list[Json]) -> None:
    """A child gets its parent's schedule, and waits for the parent's date."""
    parents: dict[int, list[Imported]] = {}
    for row in rows:
        for text in dict.fromkeys(filter(None, map(str.strip, (row["child_jobid"] or "").split(",")))):
            if text.isdecimal() and int(text) in jobs and int(text) != row["id"]:
                parents.setdefault(int(text), []).append(jobs[row["id"]])
            else:
                jobs[row["id"]].left_out.append(f"its child {text} is itself, or no job")
    own = {number for number, job in jobs.items() if job.options.keys() & _TIMING}
    needs: Any = {str(number): [str(each.id) for each in found] for number, found in parents.items()}
    in_circles = impossible(needs, set(map(str, jobs)))

    def link(job: Imported) -> None:
        if not (found := parents.pop(job.id, None)):
            return
        for parent in () if str(job.id) in in_circles else found:
            link(parent)
        timing = Timing(found[0].options.get("cron"), zone=found[0].options.get("zone"))
        is_plain = job.name and len(found) == 1 and job.id not in own and str(job.id) not in in_circles
        if not (is_plain and found[0].name) or timing.is_by_time or timing.is_manual:
            listed = ", ".join(str(each.id) for each in found)
            job.left_out.append(
                f"it also ran after each success of job {listed}; that carries over only for a child with no "
                "schedule of its own, and one parent that fires at most once a day"
            )
        else:
            job.options |= {
                "cron": timing.cron,
                "after": found[0].name,
                "catch_up": found[0].options.get("catch_up", "all"),
            }
            job.was_on = found[0].was_on
            job.options["paused"] = found[0].options["paused"]

    for job in jobs.values():
        link(job)


def _write(job: Imported, row: Json, folder: Path) -> None:
    if job.name:
        path = folder / f"job{job.id}_{job.name}.py"
        about = f"{job.title} (XXL-Job's job {job.id}{f', by {row["author"]}' if row['author'] else ''})"
        lines = [
            f"# {printable(line)}"
            for line in (about, *(f"Not carried over: {each}" for each in job.left_out))
        ]
        lines += [
            "",
            "from tminus.scheduling import remote_handler",
            "",
            f"{job.name} = remote_handler(",
            f'    "{job.name}",',
        ]
        lines += [
            f"    {name}={json.dumps(value, ensure_ascii=False)}," for name, value in job.options.items()
        ]
        # A title on the first two lines could name an encoding.
        text = "\n".join(["# Imported.", "#", *lines, ")", ""])
    elif row["glue_source"]:
        path, text = folder / f"job{job.id}.glue.txt", row["glue_source"]
    else:
        return
    job.file, job.is_new = str(path.relative_to(folder.parent.parent)), not path.exists()
    if job.is_new:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
    elif path.read_text(encoding="utf-8", newline="") != text:
        job.left_out.append("the job or its file has changed since the first import; compare them")
