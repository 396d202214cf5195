"""A month of made-up history for `tminus demo --serve`, from real runs."""

from contextlib import redirect_stderr
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from tminus.batch.context import Watcher
from tminus.core.settings import SourceSettings
from tminus.demo.files import write_day
from tminus.demo.tour import make_up_a_ledger
from tminus.operations import running
from tminus.operations.desk import Desk
from tminus.operations.orders import Order
from tminus.schedule.calendars import Calendar

_DAYS = 30
_REJECTS, _FAILED, _BREAKS = 6, 2, (0, 4)  # so many days before the last
PAYOUTS = '''"""Made up for the demo: three merchants, on working days."""

from tminus import Job, JobParameters, Tasklet, handler
from tminus.errors import NotYet
from tminus.parameters import ACCOUNT, BUSINESS_DATE
from tminus.steps import NEXT, Fail, Split


def fetch(step):
    if step.parameters["account"] == "M003" and str(step.parameters.business_date) == "{late}":
        raise NotYet("the payout file of M003 is not there yet")


def step(name):
    return Tasklet(name, lambda step: None)


payouts = Job(
    "payouts",
    Tasklet("fetch", fetch),
    step("approve").on({{"COMPLETED": NEXT, "FAILED": [step("warn"), Fail()]}}),
    Split("send", step("to_bank"), step("to_books")),
    parameters=[BUSINESS_DATE, ACCOUNT],
)


@handler("payouts", cron="0 9 * * *", zone="Asia/Shanghai", calendar="US", accounts=["M001", "M002", "M003"])
def pay_out(run):
    run.launch(payouts, JobParameters(date=run.business_date))
'''


def make_up_a_month(desk: Desk, bank: Path) -> None:
    last = datetime.now(ZoneInfo("Asia/Shanghai")).date() - timedelta(1)
    # The folder itself, as thirty visits over SFTP would take half a minute.
    sources = {"bank": SourceSettings(url=bank.as_uri())}
    desk.repository.settings = replace(desk.repository.settings, sources=sources)
    days, chance = [last - timedelta(back) for back in range(_DAYS)], Random(1)
    late = next(filter(Calendar("US").is_working_day, days))
    Path(desk.repository.settings.workspace, "handlers/payouts.py").write_text(PAYOUTS.format(late=late))

    def run(order: Order) -> None:
        with redirect_stderr(StringIO()):
            list(running.run(desk, order, Watcher()))

    for back, day in reversed(list(enumerate(days))):
        rows = chance.randint(1500, 2200) if day.weekday() < 5 else chance.randint(600, 900)
        rows = 2000 if back == _REJECTS else rows  # a weekend's few might hold no bad row
        write_day(bank, day, rows, files=2, bad={_REJECTS: 0.002, _FAILED: 0.5}.get(back, 0), seed=back)
        run(Order("settlement", str(day), parameters={"skip_limit": "10"}))
        if back == _FAILED:  # the bank has sent it again since, so running it again works
            write_day(bank, day, rows, files=2, seed=back)
        else:
            make_up_a_ledger(desk.repository, day, has_mistakes=back in _BREAKS)
            run(Order("reconcile", str(day)))
    run(Order("payouts", first=str(days[-1]), last=str(last)))
