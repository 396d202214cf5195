"""The reconcile job runs once the day's settlement is loaded."""

from jobs.reconcile import reconcile
from tminus import JobParameters, Run, handler


@handler("reconcile", cron="0 30 2 * * ?", zone="Asia/Shanghai", after="settlement", deadline="08:00")
def reconcile_the_day(run: Run) -> None:
    run.launch(reconcile, JobParameters(date=run.business_date))
