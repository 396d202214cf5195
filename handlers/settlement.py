"""When the settlement job runs, and for which date."""

from jobs.settlement import settlement
from tminus import JobParameters, Run, T, handler


@handler("settlement", cron="0 30 2 * * ?", zone="Asia/Shanghai", business_date=T - 1, deadline="07:00")
def load_settlement(run: Run) -> None:
    run.launch(settlement, JobParameters(date=run.business_date))
