"""`tminus demo` and `tminus init`: a workspace with a made-up day in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection

from tminus.batch.code.statements import Statement
from tminus.core.settings import Settings, WebSettings
from tminus.demo.files import write_day
from tminus.store.repository import Repository
from tminus.workspace.template import copy_template
lazy from tminus.demo.sftp_server import serve_folder

SAMPLE_DATE = date(2026, 1, 2)  # long past, so that no schedule takes the sample for a real day
_SAMPLE_ROWS = 1000
_ROWS = "SELECT order_no, txn_time AS paid_at, currency, amount, fee, status FROM settlement"
_NTH = "rowid = (SELECT min(rowid) + {} FROM ledger WHERE paid_at >= :noon)"
_LEDGER = (
    f"CREATE TABLE IF NOT EXISTS ledger AS {_ROWS} LIMIT 0",
    f"INSERT INTO ledger {_ROWS} WHERE business_date = :date ORDER BY txn_time",
)
_MISTAKES = (
    f"UPDATE ledger SET amount = '100.00' WHERE {_NTH.format(1)}",
    f"UPDATE ledger SET fee = '0.01' WHERE {_NTH.format(2)}",
    f"UPDATE ledger SET status = 'PENDING' WHERE {_NTH.format(3)}",
    f"DELETE FROM ledger WHERE {_NTH.format(4)}",
    "INSERT INTO ledger VALUES ('O0000000000000001', :noon, 'CNY', '25.00', '0.15', 'SUCCESS')",
)


def init(folder: Path) -> None:
    copy_template(folder)
    if not (folder / "inbox" / f"{SAMPLE_DATE:%Y%m%d}").exists():
        write_day(folder / "inbox", SAMPLE_DATE, _SAMPLE_ROWS, files=2)


def make_up_a_ledger(repository: Repository, day: date, has_mistakes: bool = True) -> None:
    """Our own books: the bank's rows, but for a few mistakes in the middle of the day."""

    def write(connection: Connection) -> None:
        for sql in (*_LEDGER, *_MISTAKES * has_mistakes):
            Statement(sql).run(connection, {"date": day, "noon": f"{day} 12:00:00"})

    repository.db.write(write)


@contextmanager
def demo_workspace(port: int) -> Iterator[tuple[Settings, Path]]:
    """Its settings and its bank's folder. The environment plays no part: it may name a real database."""
    with TemporaryDirectory(prefix="tminus-demo-") as temporary:
        workspace, bank = Path(temporary).resolve() / "workspace", Path(temporary) / "bank"
        copy_template(workspace)
        bank.mkdir()
        with serve_folder(bank) as source:
            yield (
                Settings(workspace=str(workspace), sources={"bank": source}, web=WebSettings(port=port)),
                bank,
            )
