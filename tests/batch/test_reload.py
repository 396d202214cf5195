"""Reloads, dry runs and abandoning."""

import pytest

from tests.support.office import DAY, HEADER, NEXT_DAY, counts, lines

TABLES = ("pay", "tminus_run", "tminus_checkpoint", "tminus_reject", "BATCH_JOB_EXECUTION", "tminus_log")


def test_a_reload_replaces_one_day_and_history_keeps_both(each_office):
    office = each_office
    office.deliver(lines(1, 2, 3) + "4,x,\n")
    office.deliver(lines(1, 9), day=NEXT_DAY)
    office.run("-p", "skip_limit=1")
    office.run(day=NEXT_DAY)
    assert office.run(expect=3)["written"] == 3
    office.deliver(lines(2, 4, 4) + "3,30,\n")
    result = office.reload()
    assert (result["exit_code"], counts(result)) == ("COMPLETED", (4, 3, 1, 0))
    assert (office.amounts(), office.ids(NEXT_DAY)) == ({2: 2, 3: 30, 4: 4}, [1, 9])
    assert office.ask("rejects") == []
    first, second = office.ask("show")["history"]
    assert (first["rejected"], second["purpose"], second["reason"]) == (1, "reload", "corrected")
    assert second["requested_by"]


@pytest.mark.parametrize("row", ["5,x,", "4,5,"], ids=["in staging", "in the swap"])
def test_a_failed_reload_leaves_the_old_day_whole(each_office, row):
    each_office.deliver(lines(1, 2))
    each_office.run()
    each_office.deliver(lines(3, 4) + row)
    assert "a.csv:4" in each_office.reload(expect=1)["message"]
    assert each_office.ids() == [1, 2]
    assert each_office.query("SELECT state, written_count FROM tminus_days") == [("COMPLETED", 2)]
    assert counts(each_office.reload("-p", "skip_limit=1")) == (3, 2, 0, 1)
    assert [reject["raw"] for reject in each_office.ask("rejects")] == [row]


def test_a_reload_needs_a_reason(office):
    office.tminus("run", "pay", "--date", DAY, "--reload", expect=2)
    assert "--reason" in office.stderr


def test_a_reload_needs_a_scope(office):
    office.query("CREATE TABLE t (id TEXT)")
    office.define("pay = Job('pay', load(TableWriter('t')))")
    office.deliver(lines(1))
    office.run()
    assert "which rows belong" in office.reload(expect=2)["message"]
    assert office.query("SELECT * FROM t") == [("1",)]


@pytest.mark.parametrize("scope", [[], ["business_date", "memo"]])
def test_a_reload_spares_another_jobs_rows(office, scope):
    office.define(f"""
        def job(name):
            writer = TableWriter(table, columns={{"memo": Const(name)}}, scope={scope})
            return Job(name, load(writer, files=Fetch("bank", "{{date:%Y%m%d}}/" + name + ".csv")))
        pay, other = job("pay"), job("other")
    """)
    office.deliver(lines(1), "pay.csv")
    office.deliver(lines(2), "other.csv")
    office.run()
    office.run(name="other")
    office.deliver(lines(3), "pay.csv")
    result = office.reload(expect=0 if scope else 2)
    assert office.ids() == ([2, 3] if scope else [1, 2])
    assert ("cannot be told from those of other" in result["message"]) != bool(scope)


def test_a_dry_run_lists_every_bad_row_and_creates_nothing(each_office):
    each_office.deliver(HEADER + "1,1,\n2,x,\n3,3,\n1,2,\n1,1,\n")
    result = each_office.run("--dry-run", expect=1)
    assert [row["line"] for row in result["bad_rows"]] == [3, 5]
    assert (counts(result), result["added"]) == ((5, 2, 1, 2), 2)
    assert each_office.query("SELECT * FROM tminus_run") == []
    each_office.query("CREATE TABLE pay (it_was_not_there INTEGER)")


def test_a_dry_reload_says_what_would_change(each_office):
    each_office.deliver(lines(1, 2, 3, 4))
    each_office.run()
    before = [each_office.query(f"SELECT * FROM {table}") for table in TABLES]
    each_office.deliver(lines(1, 5, 6, 7) + "2,20,\n")
    result = each_office.run("--reload", "--dry-run")
    assert (result["added"], result["removed"], result["altered"]) == (3, 2, 1)
    assert [each_office.query(f"SELECT * FROM {table}") for table in TABLES] == before


def test_an_abandoned_date_can_only_be_reloaded(each_office):
    office = each_office
    office.deliver(lines(1, 2) + "3,x,\n")
    office.run(expect=1)
    assert office.ask("abandon")["rows_left"] == 2
    assert "abandoned" in office.run(expect=3)["message"]
    assert (office.ask("abandon", "--remove-rows")["rows_removed"], office.ids()) == (2, [])
    office.deliver(lines(1, 3))
    assert counts(office.reload()) == (2, 2, 0, 0)
    assert office.query("SELECT state FROM tminus_days") == [("COMPLETED",)]
    office.tminus("abandon", "pay", "--date", DAY, expect=3)
