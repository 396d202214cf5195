"""How a day is known to be whole, users' own sources, and files that change after their load."""

from datetime import UTC, datetime, timedelta

from tests.support.office import DAY, lines
from tests.support.workspace import wait_until
from tminus.core.settings import load_settings
from tminus.runners.rechecking import recheck
from tminus.store.repository import Repository


def fetching(office, options):
    office.define(f"pay = Job('pay', load(files=Fetch('bank', '{{date:%Y%m%d}}/a*', {options})))")


def test_a_file_that_is_yet_to_be_renamed_holds_the_day_back(office):
    fetching(office, "")
    office.deliver(lines(1), "a1.csv")
    path = office.deliver(lines(2), "a2.csv.part")
    assert "a2.csv.part is still being uploaded" in office.run(expect=4)["message"]
    path.rename(path.with_suffix(""))
    assert office.run()["written"] == 2


def test_an_expected_number_of_files(office):
    fetching(office, "expect=2")
    office.deliver(lines(1), "a1.csv")
    assert "expects 2" in office.run(expect=4)["message"]
    office.deliver(lines(2), "a2.csv")
    third = office.deliver(lines(3), "a3.csv")
    assert office.run(expect=1)["read"] == 0
    third.unlink()
    assert office.run()["written"] == 2


def test_a_file_must_keep_a_steady_size(office):
    fetching(office, "steady=1")
    office.deliver(lines(1))
    child = office.start("run", "pay", "--date", DAY)
    wait_until(lambda: child.poll() is not None or "stay as they are" in child.output["stderr"])
    office.deliver(lines(1, 2))
    assert "still changing" in office.finish(child, expect=4)
    assert office.run()["written"] == 2


def test_a_users_own_source(office):
    office.define("""
        import pathlib
        def bill(source, parameters):
            if not (path := pathlib.Path(f"{source.password}-{parameters['date']}")).exists():
                raise NotYet("no bill yet")
            return {"bill.csv": path.open("rb")} if path.stat().st_size else {}
        pay = Job("pay", load(files=Download("bank", bill)))
    """)
    office.settings |= {
        "TMINUS_SOURCES__BANK__URL": "https://bank.example",
        "TMINUS_SOURCES__BANK__PASSWORD": "key",
    }
    assert office.run(expect=4)["message"] == "no bill yet"
    bill = office.write(f"key-{DAY}", lines(1, 2, 3))
    assert office.run()["written"] == 3
    bill.unlink()
    assert office.reload()["written"] == 3  # from the kept copy
    office.write("key-2026-01-03", "")
    assert office.run(day="2026-01-03")["status"] == "COMPLETED"
    office.tminus("check")


def test_a_change_at_the_source_raises_an_alert_and_is_not_loaded(each_office):
    office = each_office

    def titles(days=0):
        with Repository(load_settings(office.folder, office.settings)) as repository:
            recheck(repository, datetime.now(UTC) + timedelta(days))
        return [title for (title,) in office.query("SELECT title FROM tminus_alert ORDER BY id")]

    office.deliver(lines(1))
    office.run()
    office.deliver(lines(1))
    assert titles() == []
    office.deliver(lines(2))
    assert titles(days=8) == []
    office.deliver(lines(3), "b.csv")
    expected = [f"pay {DAY}: a.csv has changed", f"pay {DAY}: b.csv was added"]
    assert titles() == titles() == expected
    assert office.ids() == [1]
    office.reload()
    assert titles() == [*expected, f"pay {DAY} matches its files again"]


def test_the_service_looks_again(office, sshd, webhook):
    office.settings |= sshd.environment(office.bank) | {"TMINUS_ALERTS__URLS": f"json://{webhook.address}"}
    office.deliver(lines(1))
    office.run()
    office.deliver(lines(1, 2))
    office.serve()
    wait_until(lambda: webhook.alerts)
    assert f"tminus run pay --date {DAY} --reload" in webhook.alerts[0]["message"]
