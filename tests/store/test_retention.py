"""Retention removes what it is told to, and never forgets that a date was loaded."""

from datetime import UTC, datetime, timedelta

from tests.support.office import NEXT_DAY, lines
from tminus.core.settings import RetentionSettings, Settings
from tminus.store.repository import Repository
from tminus.store.retention import purge


def purge_after(office, days, **retention):
    options = {"database_url": office.url, "retention": RetentionSettings(**retention)}
    with Repository(Settings(workspace=str(office.folder.resolve()), **options)) as repository:
        purge(repository, datetime.now(UTC) + timedelta(days))
    tables = ("tminus_log", "tminus_run", "BATCH_JOB_EXECUTION", "BATCH_STEP_EXECUTION")
    kept = sorted(path.name for path in office.folder.glob(".tminus/files/**/*.csv"))
    return [office.query(f"SELECT count(*) FROM {table}")[0][0] for table in tables], kept


def test_what_is_kept(each_office):
    office = each_office
    office.run(expect=4)
    office.deliver(lines(1, 2))
    office.run()
    office.deliver(lines(3, 4) + "5,x,\n", "b.csv", NEXT_DAY)
    office.run(day=NEXT_DAY, expect=1)
    everything = purge_after(office, 0)
    assert purge_after(office, 5, files_days=10, history_days=10) == everything
    assert purge_after(office, 9000) == ([0, 3, 3, 3], ["a.csv", "b.csv"])
    assert purge_after(office, 11, files_days=10, history_days=10) == ([0, 2, 2, 1], ["b.csv"])
    assert office.run(expect=3)["written"] == 2
    assert office.run("-p", "skip_limit=1", day=NEXT_DAY)["written"] == 2
    office.deliver(lines(7))
    office.reload()
    assert office.ids() == [7]
