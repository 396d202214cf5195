"""serve, check, trigger, pause, resume and kill."""

from functools import partial
from itertools import chain
from typing import Annotated
lazy from collections.abc import Iterator

from typer import Exit, Option

from tminus.cli.options import (
    AsJson,
    At,
    Date,
    First,
    Force,
    Last,
    Name,
    Parameters,
    Reason,
    Reload,
    Which,
    subject,
)
from tminus.cli.workspace import open_desk
lazy from tminus import service
lazy from tminus.cli.output import plugins_muted, print_json, say
lazy from tminus.core.accounting import Json
lazy from tminus.core.logs import log
lazy from tminus.core.names import checked_broker_name
lazy from tminus.core.parameters import parse_parameters
lazy from tminus.core.settings import AlertSettings
lazy from tminus.messaging import alerts
lazy from tminus.operations import checking, handlers, overview, running, steering
lazy from tminus.operations.orders import Order
lazy from tminus.schedule.policy import DEFAULT_QUEUE
lazy from tminus.worker import work


def serve() -> None:
    """Fire the handlers on their schedules, wait for late files, and send the alerts."""
    with open_desk(stoppable=True) as desk:
        service.serve(desk.repository)


def worker(
    queues: Annotated[
        list[str] | None, Option("--queue", metavar="NAME", help="May be repeated; the default is 'default'.")
    ] = None,
    slots: Annotated[
        int | None, Option("--concurrency", min=1, max=1000, help="Runs and partitions at once; or max_runs.")
    ] = None,
) -> None:
    """Carry out the runs and partitions that the service sends through the broker."""
    names = list(dict.fromkeys(map(checked_broker_name, queues or [DEFAULT_QUEUE])))
    with open_desk(stoppable=True) as desk:
        work(desk.repository, names, slots or desk.repository.settings.max_runs)


def check(
    alert: Annotated[bool, Option("--alert", help="Also send a test alert, and a heartbeat.")] = False,
    as_json: AsJson = False,
) -> None:
    """Try the settings, plugins, databases and sources, and show the next fires."""
    findings = []
    with open_desk() as desk:
        with plugins_muted():
            _imported = desk.plugins
        for finding in chain(checking.check(desk), _check_alerts(desk.repository.settings.alerts, alert)):
            findings.append(vars(finding))
            if not as_json:
                say(f"{finding.label:<7}{finding.subject}: {finding.message}")
    if as_json:
        print_json(findings)
    raise Exit(not all(finding["ok"] for finding in findings))


def _check_alerts(settings: AlertSettings, send: bool) -> Iterator[checking.Finding]:
    def try_url(url: str) -> str:
        alerts.check_urls(AlertSettings(urls=[url]))
        if send:
            alerts.send(url, "a test alert", "tminus check --alert sent this. Nothing is wrong.")
        return f"{alerts.shown(url)} {'took a test alert' if send else 'is understood; try it with --alert'}"

    def try_heartbeat(url: str) -> str:
        alerts.beat(url)
        return "it answered"

    yield from (checking.attempt("alerts", partial(try_url, url)) for url in settings.targets)
    if not settings.targets:
        yield checking.Finding("alerts", not send, "none is sent; add urls under [alerts] in tminus.toml")
    if send and settings.heartbeat_url:
        yield checking.attempt("heartbeat", partial(try_heartbeat, settings.heartbeat_url))


def trigger(
    name: Name,
    date: Date = None,
    first: First = None,
    last: Last = None,
    at: At = None,
    reload: Reload = False,
    reason: Reason = None,
    force: Force = False,
    parameters: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """Queue a run for the service, which waits for its files and retries it."""
    order = Order(name, date, first, last, parse_parameters(parameters), reload, reason, force=force, at=at)
    with open_desk() as desk:
        with plugins_muted():
            queued = running.trigger(desk, order)
        _print_runs(name, queued, as_json)
        if not desk.repository.db.read(overview.services):
            log.warning("no service is running, so this waits for tminus serve")


def pause(name: Name, reason: Reason = None, as_json: AsJson = False) -> None:
    """Stop a handler's fires. Those that fall in the pause are not caught up."""
    with open_desk() as desk, plugins_muted():
        steering.pause(desk, name, reason)
        handler = as_json and handlers.page(desk, name)
    print_json(handler) if as_json else say(f"{name} is paused")


def resume(name: Name, as_json: AsJson = False) -> None:
    """Let a paused handler fire again."""
    with open_desk() as desk, plugins_muted():
        steering.resume(desk, name)
        handler = as_json and handlers.page(desk, name)
    print_json(handler) if as_json else say(f"{name} is resumed")


def kill(
    which: Which,
    date: Date = None,
    reason: Reason = None,
    parameters: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """End a run's process at once, with no retry. With --date, also take the date out of the queue."""
    with open_desk() as desk, plugins_muted():
        killed = steering.kill(desk, subject(which, date, parameters), reason)
    _print_runs(killed[0]["name"], killed, as_json)


def _print_runs(name: str, runs: list[Json], as_json: bool) -> None:
    for run in runs:
        if as_json:
            print_json(run)
        else:
            which = [name, run["business_date"], run.get("account", run.get("shard_index"))]
            say(f"{' '.join(str(part) for part in which if part)}: {run['status']}, as run {run['run_id']}")
