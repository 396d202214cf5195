"""Carries out a Reconcile step. A date's entries, and what they change on other dates, commit together."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import batched
from pathlib import Path
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from tminus.batch.context import StepContext
from tminus.batch.flows.routes import gravest
from tminus.batch.job import Job
from tminus.core.errors import BadFile, NotYet, TminusError, UsageError
from tminus.core.logs import log
from tminus.core.masking import without_quoted
from tminus.core.parameters import ACCOUNT, BUSINESS_DATE
from tminus.core.status import BREAKS, WITH_BREAKS, State, Status
from tminus.reconcile import findings, report
from tminus.reconcile.comparison import Comparison
from tminus.reconcile.cutoff import Cutoff
from tminus.reconcile.entries import Class, Entry, Summary
from tminus.reconcile.matching import Matcher
from tminus.reconcile.origins import Loader, Origins
from tminus.reconcile.reading import BadValue
from tminus.reconcile.records import Series
from tminus.reconcile.sides import Day, Selection, Side
from tminus.reconcile.step import Reconcile
from tminus.store import outbox
from tminus.store.break_tables import SIDES, break_, reconciled, series
from tminus.store.checkpoints import digest
from tminus.store.executions import find_instance, instance_name
from tminus.store.fetches import kept_files
from tminus.store.repository import Repository
from tminus.store.staleness import member_options

_STORED_AT_ONCE = 10_000


def reconcile(definition: Reconcile, step: StepContext) -> None:
    try:
        _reconcile(definition, step)
    except BadValue as error:
        if definition.sensitive(step.job.definition):
            raise TminusError(without_quoted(str(error))) from None
        raise


def _reconcile(definition: Reconcile, step: StepContext) -> None:
    job, sides = step.job, (definition.statement, definition.ledger)
    if not (day := step.parameters.business_date):
        raise UsageError(f"the step {step.name!r} needs its job to have a business date")
    loads = [_completed_load(name, side, step) for name, side in zip(SIDES, sides, strict=True)]
    bounds, rules, repository = _bounds(definition, day), definition.rules, job.repository
    selections = [
        Selection(
            name,
            side,
            repository.unchecked_database(side.database),
            bounds,
            step.values,
            definition.key_columns,
            rules.compare,
        )
        for name, side in zip(SIDES, sides, strict=True)
    ]
    loader = Loader.of(sides[0].loaded_by or job.definition, sides[0].source, bool(sides[0].loaded_by))
    assert job.execution
    load = loads[0] or job.execution.instance_id
    key = [
        name if isinstance(name := sides[0].columns.get(each, each), str) else each
        for each in definition.key_columns
    ]
    identity = (
        loader.identity(selections[0].has, key) if loader and not selections[0].has("source_line") else []
    )
    matcher = Matcher(day, bounds, timedelta(minutes=definition.window_minutes), rules, sides, Summary())
    with Comparison(
        selections, matcher, identity, repository.settings.state_folder("scratch"), job.check
    ) as comparison:
        empty = Origins(comparison.scratch_file())
        origins = comparison.beside(_filled, empty, loader, identity, load, day, step)
        comparison.read()
        _store(definition, step, day, _located(comparison.entries(), origins.result()), comparison.summary)


def try_ledger(definition: Reconcile, job: Job, repository: Repository) -> str:
    """Raises what a run would, if the ledger or one of its columns is missing."""
    side, today = definition.ledger, date.today()
    values = {each.name: None for each in job.parameters} | {BUSINESS_DATE.name: today}
    database, columns = repository.unchecked_database(side.database), definition.key_columns
    Selection(SIDES[1], side, database, _bounds(definition, today), values, columns, definition.compare)
    return "its ledger can be read"


def finish(step: StepContext) -> None:
    if step.status != Status.COMPLETED:
        return
    database, changed = step.job.repository.db, list(map(date.fromisoformat, step.context["dates"]))
    mine = (reconciled.c.series == step.context["series"]) & reconciled.c.business_date.in_(changed)
    for day in database.read(lambda connection: findings.days(connection, mine)):
        report.write_both(database, day)
    step.job.context[BREAKS] = bool(step.context["breaks"] or step.job.context.get(BREAKS))
    if step.context["breaks"]:
        step.exit_code = gravest(step.exit_code, WITH_BREAKS)


def _completed_load(name: str, side: Side, step: StepContext) -> int | None:
    """Its instance. Half a day would be all breaks."""
    if (job := side.loaded_by) is None:
        return None
    shared = {key: value for key, value in step.parameters.identity.items() if job.declares(key)}
    parameters = job.bind(shared)
    found = step.job.repository.db.read(
        lambda connection: find_instance(connection, job.name, parameters.key)
    )
    if found is None or found.state != State.COMPLETED:
        raise NotYet(f"the {name} is not loaded yet")  # its job may be out of a viewer's sight
    return int(found.job_instance_id)


def _bounds(definition: Reconcile, day: date) -> Day:
    """A day that ends at 23:00 begins on the evening before."""
    edge, zone = (
        time.fromisoformat(definition.day_ends),
        ZoneInfo(definition.zone) if definition.zone else None,
    )
    start = datetime.combine(day - timedelta(edge.hour >= 12), edge, zone)
    return Day(start, start + timedelta(1))


def _filled(
    origins: Origins,
    loader: Loader | None,
    identity: list[str],
    instance_id: Any,
    day: date,
    step: StepContext,
) -> Origins:
    if loader and identity:
        repository = step.job.repository
        kept = {Path(file.path): file.sha256 for file in kept_files(repository, instance_id)}
        try:
            origins.read(loader, identity, kept, day, repository.settings, step.job.check)
        except (BadFile, UsageError, KeyError) as error:
            log.warning(
                "the breaks will lack their file and line, as the kept files do not serve", reason=error
            )
    return origins


def _located(entries: Iterator[Entry], origins: Origins) -> Iterator[list[Entry]]:
    for some in batched(entries, _STORED_AT_ONCE, strict=False):
        origins.fill_in([entry.statement for entry in some if entry.statement])
        yield list(some)


def _store(
    definition: Reconcile, step: StepContext, day: date, entries: Iterator[list[Entry]], summary: Summary
) -> None:
    mine, connection = _series(step), step.connection
    row, of_series = reconciled.c, reconciled.c.series == mine.id
    sensitive = definition.sensitive(step.job.definition)
    connection.execute(update(series).filter_by(series=mine.id).values(sensitive=sensitive))  # takes its lock
    dates = {day, *connection.scalars(select(row.business_date).where(of_series))}
    cutoff = Cutoff(mine, list(dates), day, definition.later_dates, definition.rules)
    cutoff.note_keys(connection)
    connection.execute(delete(break_).where(findings.of_day(mine.id, day)))
    for some in entries:
        mine.store(connection, some)
    cutoff.note_keys(connection)
    summaries = _Summaries(connection, mine.id, {day: summary})
    gainers = cutoff.settle(connection, summaries)
    connection.execute(delete(reconciled).where(of_series, row.business_date == day))
    assert step.job.execution
    own = {"job_instance_id": step.job.execution.instance_id, "report": _report_path(definition, step, day)}
    connection.execute(insert(reconciled).values(series=mine.id, business_date=day, summary=[], **own))
    for each, figures in summaries.items():
        connection.execute(
            update(reconciled).where(of_series, row.business_date == each).values(summary=figures.as_json())
        )
    counts = {each: findings.open_count(connection, mine.id, each) for each in sorted({day, *gainers})}
    for each in filter(counts.get, counts):
        _alert(connection, step, each, counts[each], summaries[each])
    step.context |= {"series": mine.id, "dates": list(map(str, summaries)), "breaks": counts[day]}
    log.info("reconciled", **{kind: count for kind, count in summary.classes.items() if count})


class _Summaries(dict[date, Summary]):
    """Another date's is read when it is first changed."""

    def __init__(self, connection: Connection, series_id: str, known: dict[date, Summary]) -> None:
        super().__init__(known)
        self._connection, self._series_id = connection, series_id

    def __missing__(self, day: date) -> Summary:
        stored = select(reconciled.c.summary).filter_by(series=self._series_id, business_date=day)
        return self.setdefault(day, Summary.of(self._connection.execute(stored).scalar_one()))


def _others(step: StepContext) -> dict[str, str]:
    """The parameters that tell one series from another."""
    same = {BUSINESS_DATE.name, *(each.name for each in step.job.definition.parameters if each.increments)}
    return {name: value for name, value in step.parameters.identity.items() if name not in same}


def _series(step: StepContext) -> Series:
    values = {"job_name": step.job.name, "step_name": step.name, "parameters": json.dumps(_others(step))}
    found = Series(digest(*values.values()), step.job.name)

    def add(connection: Connection) -> None:
        if not connection.scalar(select(series.c.series).filter_by(series=found.id)):
            with suppress(IntegrityError), connection.begin_nested():
                connection.execute(insert(series).values(series=found.id, **values))

    step.job.repository.db.write(add)
    return found


def _report_path(definition: Reconcile, step: StepContext, day: date) -> str | None:
    if definition.reports is None:
        return None
    has_twin = sum(isinstance(each, Reconcile) for each in step.job.definition.steps.values()) > 1
    parts = [step.job.name, *[step.name] * has_twin, *_others(step).values(), str(day)]
    return str(
        step.job.repository.settings.path(definition.reports)
        / "_".join(quote(part, safe="") for part in parts)
    )


def _alert(connection: Connection, step: StepContext, day: date, count: int, summary: Summary) -> None:
    account = (
        member_options(f"account={step.parameters[ACCOUNT.name]}") if ACCOUNT.name in _others(step) else ""
    )
    details = [
        f"{line['class']}: {line['count']:,}; statement {line['statement_amount']}, "
        f"ledger {line['ledger_amount']} {line['currency'] or ''}".rstrip()
        for line in sorted(summary.as_json(), key=lambda line: not Class(line["class"]).is_break)
    ]
    name = instance_name(step.job.name, {BUSINESS_DATE.name: str(day), **_others(step)})
    command = f"To see them: tminus breaks {step.job.name} --date {day}{account}"
    outbox.add(
        connection,
        name[:200],
        outbox.Kind.BREAKS,
        f"{name} has {count:,} open break{'s' * (count > 1)}",
        [command, *details],
        datetime.now(UTC),
    )
