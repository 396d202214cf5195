"""Looks at the sources of completed dates again: a file that changes or comes late must not go unnoticed."""

import hashlib
import json
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select, update

from tminus.core.errors import TminusError
from tminus.core.logs import log
from tminus.core.status import Purpose, State, Status
from tminus.files.listing import Wanted
from tminus.files.pattern import Pattern
from tminus.files.sources import Entry, Source, open_source
from tminus.files.sources.local import LocalSource
from tminus.schedule import alerts, roster
from tminus.schedule.fires import schedule_of
from tminus.schedule.policy import DEFAULT_QUEUE
from tminus.store import outbox, runs
from tminus.store.executions import instance_name
from tminus.store.repository import Repository
from tminus.store.seats import seat_at
from tminus.store.staleness import member_options
from tminus.store.tables import alert, execution, fetched_file, instance, run

_TOPIC = "{} files {}"  # a job, and its instance's key
Listings = dict[tuple[str, str], list[Any]]  # by instance's topic and pattern


def recheck(repository: Repository, now: datetime, queues: list[str] | None = None) -> None:
    """With `queues`, only the files of their handlers."""
    by_source = repository.db.read(
        partial(_loaded, repository, now - timedelta(repository.settings.recheck_days))
    )
    changes: dict[str, dict[str, str]] = defaultdict(dict)
    unknown = set()
    queue_of = {name: schedule_of(row).queue for name, row in repository.db.read(roster.rows).items()}
    for name, every in by_source.items():
        listings = {
            key: files
            for key, files in every.items()
            if queues is None or queue_of.get(files[0].handler, DEFAULT_QUEUE) in queues
        }
        unknown |= {topic for topic, _pattern in every.keys() - listings.keys()}
        try:
            for topic, found in _look_at(repository, name, listings).items() if listings else ():
                changes[topic] |= found
        except TminusError as error:
            log.warning("cannot look at a source again", source=name, reason=error)
            unknown |= {topic for topic, _pattern in listings}
    watched = {topic: files[0] for listings in by_source.values() for (topic, _), files in listings.items()}

    def tell(connection: Connection) -> None:
        told = {
            row.topic
            for row in outbox.find(connection, alert.c.is_open, alert.c.topic.like(_TOPIC.format("%", "%")))
        }
        for topic in told - watched.keys():
            outbox.clear(connection, topic)
        for topic in (watched.keys() - unknown) & {*told, *(topic for topic in changes if changes[topic])}:
            alerts.keep_watch(
                connection, topic, changes[topic], f"{_name(watched[topic])} matches its files again", now
            )

    runs.in_turn(repository, tell)


def _loaded(repository: Repository, since: datetime, connection: Connection) -> dict[str, Listings]:
    """The files of each recent instance, as the last execution that counts had them."""
    latest, own = repository.spring.execution.alias("latest"), repository.spring.execution.c
    query = (
        select(fetched_file, *instance.c["job_name", "job_key", "parameters", "business_date"], run.c.member)
        .add_columns(run.c.name.label("handler"))
        .join(execution, execution.c.job_execution_id == fetched_file.c.job_execution_id)
        .join(instance, instance.c.job_instance_id == execution.c.job_instance_id)
        .join(latest, latest.c.job_execution_id == instance.c.job_execution_id)
        .join(repository.spring.execution, own.job_execution_id == execution.c.job_execution_id)
        .outerjoin(run, run.c.id == execution.c.run_id)
        .where(
            instance.c.state == State.COMPLETED,
            latest.c.start_time > since.astimezone(UTC).replace(tzinfo=None),
        )
        .where((execution.c.purpose != Purpose.RELOAD) | (own.status == Status.COMPLETED))
        .order_by(fetched_file.c.job_execution_id.desc(), fetched_file.c.ordinal)
    )
    found: dict[str, Listings] = defaultdict(dict)
    for row in (row for row in connection.execute(query) if row.watch):
        files = found[row.source].setdefault((_TOPIC.format(row.job_name, row.job_key), row.pattern), [])
        files += [row] * (not files or files[0].job_execution_id == row.job_execution_id)
    return found


def _look_at(repository: Repository, name: str, listings: Listings) -> dict[str, dict[str, str]]:
    """By topic, each change with its alert's title."""
    settings = repository.settings
    if name == "local" and name not in settings.sources:
        return _changes(repository, LocalSource(name, Path(settings.workspace)), listings)
    with (
        seat_at(repository, name, lambda: None),
        closing(open_source(name, settings, repository.stop)) as source,
    ):
        return _changes(repository, source, listings)


def _changes(repository: Repository, source: Source, listings: Listings) -> dict[str, dict[str, str]]:
    listed, changes = cache(source.list), defaultdict[str, dict[str, str]](dict)
    for (topic, pattern), files in listings.items():
        first, known = files[0], {file.name: file for file in files}
        wanted = Wanted(_pattern(pattern), _pattern(marker) if (marker := first.watch["marker"]) else None)
        for entry in wanted.entries(listed(wanted.pattern.folder)).values():
            if (old := known.get(entry.name)) is None or not _is_the_same(repository, source, entry, old):
                day = f" --date {first.business_date}" * bool(first.business_date)
                command = (
                    f"tminus run {first.handler or first.job_name}{day}{member_options(first.member or '')}"
                )
                when = datetime.fromtimestamp(entry.mtime_ns // 10**9, UTC).isoformat()
                detail = (
                    f"{entry.name} at {source.address} ({entry.size:,} bytes, {when}) is not loaded. "
                    f"To load it: {command} --reload --reason TEXT (--dry-run shows what it changes)"
                )
                changes[topic][detail] = (
                    f"{_name(first)}: {entry.name} {'has changed' if old else 'was added'}"
                )
    return changes


def _is_the_same(repository: Repository, source: Source, entry: Entry, old: Any) -> bool:
    if entry.stamp == old.stamp or entry.size != old.size:
        return bool(entry.stamp == old.stamp)
    digest = hashlib.sha256()
    for piece in source.read(entry):
        digest.update(piece)
    if is_only_touched := digest.hexdigest() == old.sha256:
        repository.db.write(
            lambda c: c.execute(update(fetched_file).filter_by(id=old.id).values(stamp=entry.stamp))
        )
    return bool(is_only_touched)


def _pattern(text: str) -> Pattern:
    folder, slash, glob = text.rpartition("/")
    return Pattern(folder or slash, glob)


def _name(file: Any) -> str:
    return instance_name(file.job_name, json.loads(file.parameters))
