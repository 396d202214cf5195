"""A statement and a ledger in real tables, and a job that reconciles them."""

from datetime import date, datetime
from decimal import Decimal

from sqlalchemy import select, text

from tests.reconcile.model import Row
from tests.support.sql import connect, query
from tminus import Job, Launcher
from tminus.steps import Reconcile, Side
from tminus.store.break_tables import break_, reconciled, series

DAY = date(2026, 1, 2)
SIDES = ("statement", "ledger")


def row(side, key, amount="1.00", at="12:00", day=2, **values):
    return Row(side, key, datetime.fromisoformat(f"2026-01-{day:02} {at}"), amount=Decimal(amount), **values)


def pair(key, amount="1.00", **values):
    return [row(side, key, amount, **values) for side in SIDES]


class Books:
    def __init__(self, folder, url, ledger_url=None):
        self.folder, self.url = folder, url
        self._urls = {"statement": url, "ledger": ledger_url or url}
        self._ledger_database = "books" if ledger_url else "default"
        self.launcher = Launcher(folder, database_url=url, databases={"books": {"url": ledger_url or url}})
        self._jobs, self._done = 0, set()
        for side, address in self._urls.items():
            money = "TEXT" if address.startswith("sqlite") else "NUMERIC(22, 4)"
            moment = "DATETIME(6)" if address.startswith("mysql") else "TIMESTAMP"
            columns = f"currency VARCHAR(3), amount {money}, fee {money}, status VARCHAR(9)"
            query(address, f"CREATE TABLE {side} (order_no VARCHAR(40), paid_at {moment}, {columns})")

    def fill(self, rows):
        for side, url in self._urls.items():
            insert = text(f"INSERT INTO {side} VALUES (:key, :time, :currency, :amount, :fee, :status)")
            values = [
                {name: None if value is None else str(value) for name, value in each._asdict().items()}
                for each in rows
                if each.side == side
            ]
            with connect(url) as connection:
                connection.execute(text(f"DELETE FROM {side}"))
                if values:
                    connection.execute(insert, values)

    def define(self, statement=(), ledger=(), **options):
        """A new job, which knows nothing of those before."""
        same = {"time": "paid_at", "exclude": "status = 'PAYOUT'"}
        sides = {
            "statement": Side(**{"source": "statement", **same, **dict(statement)}),
            "ledger": Side(**{"source": "ledger", "database": self._ledger_database, **same, **dict(ledger)}),
        }
        self._jobs, self._done = self._jobs + 1, set()
        step = Reconcile("match", **{"key": "order_no", "reports": None, **sides, **options})
        self.job = Job(f"job{self._jobs}", step)

    def run(self, day=DAY):
        again = {"reload": True, "reason": "again"} if day in self._done else {}
        result = self.launcher.run(self.job, {"date": day}, **again)
        self._done.add(day)
        return result

    def reconcile(self, rows, **options):
        self.fill(rows)
        self.define(**options)
        self.run()
        return self.classes()

    def _stored(self, table):
        mine = select(series.c.series).filter_by(job_name=self.job.name)
        return select(table).where(table.c.series.in_(mine))

    def entries(self):
        with connect(self.url) as connection:
            return list(connection.execute(self._stored(break_)).mappings())

    def summaries(self):
        with connect(self.url) as connection:
            return {each.business_date: each.summary for each in connection.execute(self._stored(reconciled))}

    def classes(self, day=DAY):
        counts = {}
        for line in self.summaries()[day]:
            counts[line["class"]] = counts.get(line["class"], 0) + line["count"]
        return {kind: count for kind, count in counts.items() if count}

    def figures(self):
        return {
            (day, line["class"], line["currency"], name): Decimal(figure)
            for day, lines in self.summaries().items()
            for line in lines
            for name, figure in line.items()
            if name.startswith(SIDES) and Decimal(figure)
        }

    def close(self):
        self.launcher.close()
