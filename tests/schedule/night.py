"""The scheduler on a real database, with the time passed in. The test plays the child processes."""

from datetime import datetime, timedelta

from sqlalchemy import func, select

from tminus import handler
from tminus.core.settings import Settings
from tminus.core.status import State
from tminus.schedule import endings, queue, roster
from tminus.schedule.dispatch import Dispatcher
from tminus.schedule.endings import Result
from tminus.schedule.handlers import labels
from tminus.schedule.tick import tick
from tminus.store import outbox, runs, tables
from tminus.store.repository import Repository

DONE = Result(State.COMPLETED, is_done=True, has_jobs=False)
FAILS = Result(State.FAILED, "the bank is down")
WAITS = Result(State.WAITING, "no marker yet")
HANGS = None


def at(text):
    return datetime.fromisoformat(text if text.endswith("Z") or "+" in text else f"{text}Z")


def schedule_of(**options):
    options = {"cron": None if "every" in options else "0 30 2 * * ?", "zone": "UTC"} | options
    return labels(handler("any", **options)(lambda run: None))[0].schedule


class Night:
    """It begins on Monday 2027-03-01 at noon. `outcomes` says how runs end, by (name, "MM-DD", account)."""

    def __init__(self, stack, folder, url):
        settings = Settings(workspace=str(folder), database_url=url)
        self.repository = stack.enter_context(Repository(settings))
        self.dispatcher = Dispatcher(settings, "service")
        self.now, self.schedules, self.outcomes = at("2027-03-01T12:00"), {}, {}
        self.started, self._alerts_read, self._attempts = [], 0, set()

    def in_turn(self, work):
        return runs.in_turn(self.repository, work)

    def define(self, name="pay", **options):
        self.schedules[name] = schedule_of(**options)
        self.publish()

    def publish(self, is_all=True):
        self.dispatcher.schedules = dict(self.schedules)
        self.in_turn(lambda connection: roster.sync(connection, self.schedules, is_all, self.now))

    def jump(self, to):
        """With the service down. Returns what it starts when it is back."""
        self.now = at(to) if isinstance(to, str) else to
        return self.settle()

    def live(self, to):
        """With the service up. Returns what it starts."""
        to, started = at(to) if isinstance(to, str) else to, self.settle()
        while self.now < to:
            started += self.jump(min([to, *self.repository.db.read(self._coming)]))
        return started

    def settle(self):
        started = []
        while True:
            claimed = self.in_turn(lambda connection: tick(connection, self.dispatcher, self.now))
            if not (new := [row for row in claimed if (row.id, row.attempts) not in self._attempts]):
                return started
            for row in new:
                self._attempts.add((row.id, row.attempts))
                self.started.append(row)
                key = (row.name, f"{row.business_date:%m-%d}", row.member.removeprefix("account="))
                started.append(" ".join(key).strip())
                known = next((key[:n] for n in (3, 2, 1) if key[:n] in self.outcomes), None)
                if result := self.outcomes.get(known, DONE):
                    self.end(row.id, result)

    def end(self, run_id, result=DONE):
        def conclude(connection):
            [row] = runs.find(connection, tables.run.c.id == run_id)
            endings.conclude(connection, row, result, self.schedules[row.name], self.now)

        self.in_turn(conclude)

    def _request(self, name, day, member):
        schedule, day = self.schedules[name], at(f"2027-{day}T00:00").date()
        return schedule.request(name, day, schedule.planned_for(day), "a person", member)

    def trigger(self, name, day, member=""):
        return queue.enqueue(
            self.repository, [self._request(name, day, member)], self.schedules[name], self.now
        )[0]

    def by_hand(self, name, day, result=DONE, member=""):
        run_id = queue.begin(self.repository, self._request(name, day, member), self.schedules[name])
        if result:
            self.end(run_id, result)
        return run_id

    def pause(self, note="paused"):
        self.in_turn(lambda connection: roster.set_pause(connection, "pay", note, self.now))

    def runs(self):
        return self.repository.db.read(runs.find)

    def states(self):
        return [f"{row.business_date:%m-%d} {row.state}" for row in self.runs()]

    def alerts(self):
        """Those that are ready to send, since the last call."""
        found = self.repository.db.read(outbox.find)[self._alerts_read :]
        ready = [row for row in found if row.not_before <= self.now + timedelta(seconds=1)]
        self._alerts_read += len(ready)
        return ready

    def titles(self):
        return [row.title for row in self.alerts()]

    def _coming(self, connection):
        columns = (tables.handler.c.next_fire, tables.run.c.not_before, tables.duty.c.due_by)
        times = (connection.scalar(select(func.min(column)).where(column > self.now)) for column in columns)
        return list(filter(None, times))
