"""Waits, retries, holds, block strategies and their alerts."""

from dataclasses import replace

import pytest

from tests.schedule.night import DONE, FAILS, HANGS, WAITS, at
from tminus.core.status import State
from tminus.errors import NotYet
from tminus.schedule.endings import MOST_CRASHES, Result


def test_late_files_spend_no_retry_and_hold_up_no_later_date(each_night):
    night = each_night
    night.define(poll="6h", give_up="36h", deadline="07:00")
    night.outcomes["pay", "03-01"] = WAITS
    started = night.live("2027-03-04T00:00")
    assert (started.count("pay 03-01"), started.count("pay 03-02")) == (7, 1)
    assert night.states() == ["03-01 FAILED", "03-02 COMPLETED"]
    late, failed = night.alerts()
    assert (late.title, late.created_at) == ("pay 2027-03-01 is late", at("2027-03-02T07:00"))
    assert "no marker yet" in late.details[0]
    assert failed.details == [
        "pay 2027-03-01: gave up waiting: no marker yet. To run it again: tminus run pay --date 2027-03-01"
    ]


def test_completing_by_hand_ends_the_wait_clears_the_alert_and_releases(each_night):
    night = each_night
    night.define(poll="1h", deadline="07:00")
    night.define("report", after="pay")
    night.outcomes[("pay",)] = WAITS
    assert set(night.live("2027-03-02T07:10")) == {"pay 03-01"}
    with pytest.raises(NotYet, match="waits for pay 2027-03-01"):
        night.by_hand("report", "03-01")
    night.by_hand("pay", "03-01")
    assert night.settle() == ["report 03-01"]
    assert night.live("2027-03-02T23:00") == []
    assert night.titles() == ["pay 2027-03-01 is late", "pay 2027-03-01 is complete"]


def test_retries_back_off_keep_their_date_and_alert_once(night):
    night.define(cron="0 23 * * *", retries=3, retry_delay="20m")
    night.outcomes[("pay",)] = FAILS
    assert night.live("2027-03-02T12:00") == ["pay 02-28"] * 4
    assert [f"{row.started_at:%H:%M}" for row in night.started] == ["23:00", "23:20", "00:00", "01:00"]
    assert night.titles() == ["pay 2027-02-28 failed"]


def test_a_wrong_definition_is_not_retried(night):
    night.define(retries=3)
    night.outcomes[("pay",)] = replace(FAILS, is_hopeless=True)
    assert night.live("2027-03-02T12:00") == ["pay 03-01"]


def test_a_run_that_always_crashes_is_given_up(night):
    night.define()
    night.outcomes[("pay",)] = Result(State.INTERRUPTED, "its process died")
    assert len(night.live("2027-03-02T12:00")) == MOST_CRASHES
    assert night.titles() == ["pay 2027-03-01 failed"]


def test_a_deadline_is_missed_by_a_run_that_never_started(night):
    night.define(deadline="07:00")
    night.dispatcher.schedules = {}
    night.live("2027-03-02T23:00")
    [late] = night.alerts()
    assert "it has not started" in late.details[0]


def test_strict_order(each_night):
    night = each_night
    night.define(strict_order=True)
    night.outcomes["pay", "03-01"] = FAILS
    assert night.jump("2027-03-04T03:00") == ["pay 03-01"]
    night.by_hand("pay", "03-01")
    assert night.settle() == ["pay 03-02", "pay 03-03"]


def test_a_dependency_that_never_comes_is_told_once(night):
    night.define("manual", cron=None)
    night.define(after="manual", give_up="1h")
    assert night.live("2027-03-02T08:00") == []
    assert night.titles() == ["pay 2027-03-01 is held"]


def test_three_of_300_accounts_fail_and_are_run_again_alone(night):
    accounts = [f"M{number:03}" for number in range(300)]
    night.define(accounts=accounts)
    night.define("total", after="pay")
    night.define("statement", after="pay", accounts=["M006", "M007"])
    night.outcomes = {("pay", "03-01", account): FAILS for account in ("M007", "M100", "M299")}
    assert night.jump("2027-03-02T02:30") == [f"pay 03-01 {each}" for each in accounts] + [
        "statement 03-01 M006"
    ]
    [alert] = night.alerts()
    assert alert.title == "pay 2027-03-01 failed: 297 of 300 accounts done; not done: M007, M100, M299"
    assert alert.details[1].endswith("tminus run pay --date 2027-03-01 -p account=M100")
    night.by_hand("pay", "03-01", member="account=M007")
    night.by_hand("pay", "03-01", member="account=M100")
    assert (night.settle(), night.titles()) == (["statement 03-01 M007"], [])
    night.by_hand("pay", "03-01", member="account=M299")
    assert (night.settle(), night.titles()) == (["total 03-01"], ["pay 2027-03-01 is complete"])


def test_a_handler_that_fails_each_minute_is_one_trouble(night):
    night.define(every="1m")
    night.outcomes[("pay",)] = FAILS
    night.live("2027-03-01T12:05")
    night.outcomes.clear()
    night.live("2027-03-01T12:10")
    failed, recovered = night.alerts()
    assert failed.details[0].endswith("tminus run pay --at 2027-03-01T12:01:00Z")
    assert (recovered.title, recovered.details[1][:15]) == ("pay works again", "5 earlier fires")


def test_the_limit_on_runs_at_once(each_night):
    each_night.define(accounts=list("abcdef"))
    each_night.outcomes[("pay",)] = HANGS
    assert len(each_night.jump("2027-03-02T02:30")) == 4
    each_night.end(each_night.started[0].id)
    assert each_night.settle() == ["pay 03-01 e"]


@pytest.mark.parametrize(
    ("block", "states"),
    [
        ("serial", ["COMPLETED", "COMPLETED", "COMPLETED", "COMPLETED"]),
        ("discard", ["COMPLETED", "SKIPPED", "COMPLETED", "SKIPPED"]),
        ("cover", ["KILLED", "SKIPPED", "COMPLETED", "COMPLETED"]),
    ],
)
def test_block_strategies_spare_another_date(each_night, block, states):
    night = each_night
    night.define(cron=None, block=block)
    night.outcomes[("pay",)] = HANGS
    first = night.trigger("pay", "02-01")
    assert night.settle() == ["pay 02-01"]
    night.trigger("pay", "02-02")
    assert (night.settle(), night.runs()[0].cut_state) == ([], None)
    night.end(first)
    night.end(night.settle() and night.started[-1].id)
    first = night.trigger("pay", "02-01")
    night.settle()
    for day in ("02-01", "02-02", "02-01"):
        night.trigger("pay", day)
    assert night.settle() == []
    night.outcomes.clear()
    night.end(first, Result(State.INTERRUPTED) if night.runs()[2].cut_state else DONE)
    night.settle()
    assert [row.state for row in night.runs()[2:]] == states


def test_a_dates_fire_is_not_discarded_for_a_run_by_hand(night):
    night.define(block="discard")
    by_hand = night.by_hand("pay", "03-01", HANGS)
    assert night.live("2027-03-03T03:00") == ["pay 03-02"]
    night.end(by_hand, WAITS)
    assert night.settle() == ["pay 03-01"]


def test_rejects_are_told_although_the_run_goes_on_waiting(night):
    night.define()
    night.outcomes[("pay",)] = replace(WAITS, rejects=1)
    night.jump("2027-03-02T02:30")
    assert night.titles() == ["pay 2027-03-01 has rejects"]


def test_one_accounts_success_is_no_recovery_for_another(night):
    night.define(every="1h", accounts=["a", "b"])
    night.outcomes["pay", "02-28", "a"] = FAILS
    night.live("2027-03-01T16:00")
    assert night.titles() == ["pay 2027-03-01T13:00:00Z failed: 1 of 2 accounts done; not done: a"]


def test_a_backfill_that_is_held_is_told_although_it_has_no_deadline(night):
    night.define("manual", cron=None)
    night.define(after="manual", give_up="1h", deadline="07:00", start="2027-02-28")
    night.live("2027-03-01T14:00")
    assert night.titles() == ["pay 2027-02-28 is held"]


def test_a_deadline_that_passes_in_a_pause_is_told_after_it(night):
    night.define(deadline="07:00")
    night.outcomes[("pay",)] = HANGS
    night.jump("2027-03-02T02:30")
    night.pause()
    night.live("2027-03-02T08:00")
    assert night.titles() == []
    night.pause(None)
    night.settle()
    assert night.titles() == ["pay 2027-03-01 is late"]
