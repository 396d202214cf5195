"""The shipped reconcile job, against one full join that stores the differences."""

from tests.bench.stopwatch import BenchError, measure
from tests.support.server import find_program
from tests.support.sql import query

_EVERY = 5000  # one row in this many gets each of five faults
_LEDGER = f"""
CREATE TABLE ledger AS
WITH numbered AS (SELECT *, row_number() OVER () % {_EVERY} AS n FROM settlement)
SELECT order_no, txn_time AS paid_at, currency, amount + CAST(n = 1 AS INT) AS amount,
    fee + CAST(n = 2 AS INT) AS fee, CASE WHEN n = 3 THEN 'OPEN' ELSE status END AS status
FROM numbered WHERE n > 0
UNION ALL SELECT 'X' || order_no, txn_time, currency, amount, fee, status FROM numbered WHERE n = 4
ORDER BY paid_at
"""
_JOIN = """
CREATE TABLE differences AS
SELECT coalesce(s.order_no, l.order_no) AS order_no, s.currency, s.amount, s.fee, s.status,
    l.currency AS l_currency, l.amount AS l_amount, l.fee AS l_fee, l.status AS l_status
FROM (SELECT * FROM settlement WHERE business_date = '{day}') s
FULL JOIN (SELECT * FROM ledger WHERE paid_at >= '{day}' AND paid_at < DATE '{day}' + 1) l USING (order_no)
WHERE (s.currency, s.amount, s.fee, s.status) IS DISTINCT FROM (l.currency, l.amount, l.fee, l.status)
"""


def reconcile(is_apart, bench):
    """With `is_apart`, tminus reads the ledger from SQLite."""
    day = bench.day()
    with bench.site() as site:

        def psql(command):
            return measure(
                [site.server.client, "--no-psqlrc", "-v", "ON_ERROR_STOP=1", "-c", command, site.url]
            )

        site.load(day)
        query(site.url, _LEDGER)
        site.server.execute("VACUUM ANALYZE", site.url)
        site.server.execute("CHECKPOINT")
        settings = {"TMINUS_SOURCES__BANK__URL": day.folder.as_uri()}
        if is_apart:
            copy, books, job = (
                site.folder / name for name in ("ledger.csv", "books.db", "jobs/reconcile.py")
            )
            psql(rf"\copy ledger TO '{copy}' csv header")
            measure(
                [find_program("sqlite3", "apt-get install sqlite3"), books, f".import --csv {copy} ledger"]
            )
            job.write_text(job.read_text().replace('Side("ledger",', 'Side("ledger", database="books",'))
            settings["TMINUS_DATABASES__BOOKS__URL"] = f"sqlite:///{books}"
        ours, baseline = site.run(day, job="reconcile", source=settings), psql(_JOIN.format(day=day.date))
        found = query(site.url, "SELECT match_key FROM tminus_break ORDER BY 1")
        if not found or found != query(site.url, "SELECT order_no FROM differences ORDER BY 1"):
            raise BenchError("the breaks are not those that the join finds")
        if query(site.url, "SELECT 1 FROM tminus_break WHERE statement_rows > 0 AND statement_line IS NULL"):
            raise BenchError("a break lacks its line")
        return ours, baseline
