"""No business date missed or doubled: downtime, edits, pauses."""

import random
from datetime import date, timedelta
from itertools import pairwise

import holidays
import pytest

from tests.schedule.night import at
from tminus import T
from tminus.scheduling import Calendar

DAY = timedelta(1)


@pytest.mark.parametrize(
    "zone", ["Asia/Shanghai", "America/New_York", "America/Havana", "Australia/Lord_Howe"]
)
def test_a_year_of_nights_with_random_downtime(night, zone):
    chance, end = random.Random(zone), at("2027-01-10T00:00")
    night.now = at("2026-01-01T00:00")
    clocks = ["30 2", "0 0", "30 1", "59 23"]  # daylight saving skips or repeats each, in some zone

    def define():
        night.define("daily", cron=f"{chance.choice(clocks)} * * *", zone=zone, start="2026-01-01")

    define()
    if has_calendars := zone in ("Asia/Shanghai", "America/Havana"):
        night.define("working", zone=zone, calendar="CN", start="2026-01-01")
        night.define("covering", zone=zone, calendar="XSHG", cover_gaps=True, start="2026-01-01")
    while night.now < end:
        night.live(night.now + DAY * chance.expovariate(0.2))
        night.now += DAY * chance.choice([0.001, 0.3, 1, 9]) * chance.random()
        if chance.random() < 0.3:
            define()
    year = [date(2026, 1, 1) + DAY * number for number in range(365)]
    working = list(filter(holidays.country_holidays("CN", years=2026).is_working_day, year))
    for name, expected in [("daily", year), *[("working", working), ("covering", year)] * has_calendars]:
        ran = [row.business_date for row in night.started if row.name == name]
        assert [day for day in ran if day.year == 2026] == expected
        assert all(first < second for first, second in pairwise(ran))


@pytest.mark.parametrize(
    ("policy", "states"),
    [
        ("all", ["COMPLETED", "COMPLETED", "COMPLETED"]),
        ("latest", ["SKIPPED", "SKIPPED", "COMPLETED"]),
        ("skip", ["SKIPPED", "SKIPPED", "SKIPPED"]),
    ],
)
def test_catching_up(night, policy, states):
    night.define(catch_up=policy)
    night.jump("2027-03-04T09:00")
    assert night.states() == [f"03-0{day} {state}" for day, state in enumerate(states, 1)]
    assert night.jump("2027-03-05T02:30:40") == ["pay 03-04"]  # as after a takeover


def test_a_new_handler_backfills_only_from_a_start_date(each_night):
    each_night.define("new")
    each_night.define("later", start="2027-03-03")
    each_night.define("old", start="2027-02-27", catch_up="skip", deadline="07:00")
    assert each_night.settle() == ["old 02-27", "old 02-28"]
    assert [run for run in each_night.live("2027-03-04T03:00") if "later" in run] == ["later 03-03"]
    assert each_night.titles() == []


@pytest.mark.parametrize(
    ("edit", "at_once", "next_day"),
    [
        ({"cron": "0 13 * * *"}, [], ["pay 03-02"]),
        ({"cron": "0 1 * * *"}, [], ["pay 03-02"]),
        ({"business_date": T}, ["pay 03-02"], ["pay 03-03"]),
        ({"business_date": T - 2}, [], []),
    ],
)
def test_an_edit_neither_doubles_nor_loses_a_date(night, edit, at_once, next_day):
    night.define()
    assert night.live("2027-03-02T12:00") == ["pay 03-01"]
    night.define(**edit)
    assert night.live("2027-03-02T23:00") == at_once
    assert night.live("2027-03-03T23:00") == next_day


def test_moving_the_fire_into_the_past_runs_it_at_once(night):
    night.define(cron="0 13 * * *")
    night.define(cron="0 11 * * *")
    assert night.settle() == ["pay 02-28"]


def test_several_fires_a_day_go_by_planned_time(each_night):
    each_night.define(cron="0 */6 * * *")
    assert each_night.jump("2027-03-02T06:00") == ["pay 02-28", "pay 03-01", "pay 03-01"]
    assert [row.planned_at.hour for row in each_night.started] == [18, 0, 6]


def test_a_flood_of_missed_fires_is_one_record(night):
    night.define(every=1)
    assert night.jump("2027-03-09T00:00") == ["pay 03-08"]
    assert night.states() == ["02-28 SKIPPED", "03-08 COMPLETED"]


@pytest.mark.parametrize("service", ["live", "down"])
def test_a_pause_is_not_downtime(night, service):
    night.define(deadline="07:00")
    night.now = at("2027-03-02T05:00")
    night.pause()
    if service == "live":
        assert night.live("2027-03-04T12:00") == []
    night.now = at("2027-03-04T12:00")
    night.pause(None)
    night.live("2027-03-05T12:00")
    assert night.states() == ["03-01 COMPLETED", "03-02 SKIPPED", "03-03 SKIPPED", "03-04 COMPLETED"]


def test_a_date_that_was_done_by_hand_does_not_run_again(each_night):
    each_night.define()
    each_night.by_hand("pay", "03-01")
    assert each_night.live("2027-03-03T03:00") == ["pay 03-02"]


def test_a_handler_in_a_broken_file_goes_on_firing(night):
    night.define()
    kept, night.schedules = night.schedules, {}
    night.publish(is_all=False)
    assert night.live("2027-03-03T03:00") == []
    night.schedules = kept
    night.publish()
    assert night.settle() == ["pay 03-01", "pay 03-02"]


@pytest.mark.parametrize(("back", "runs"), [("03-03", ["pay 03-01", "pay 03-02"]), ("04-01", [])])
def test_a_handler_that_was_gone(night, back, runs):
    night.define()
    night.schedules = {}
    night.publish()
    assert night.titles() == ["pay will not fire again"]
    assert night.live(f"2027-{back}T03:00") == []
    night.define()
    assert night.settle() == runs


def test_a_calendar_that_runs_out_loses_no_date(night):
    night.now = at("2089-12-29T12:00")
    night.define(calendar=Calendar("CN", complete_years=[2089]))
    assert night.live("2090-01-04T12:00") == ["pay 12-29"]
    assert set(night.titles()) == {"pay cannot fire"}
    night.define(calendar=Calendar("CN", complete_years=[2089, 2090], holidays=["2090-01-02"]))
    assert night.settle() == ["pay 12-30", "pay 01-03"]


def test_a_date_keeps_its_shards_and_gains_new_accounts(night):
    night.define("split", shards=2)
    night.define("each", accounts=["a"])
    night.by_hand("split", "03-01", member="shard_index=0 shard_total=2")
    night.by_hand("each", "03-01", member="account=a")
    night.define("split", shards=3)
    night.define("each", accounts=["a", "b"])
    assert night.live("2027-03-02T03:00") == ["each 03-01 b", "split 03-01 shard_index=1 shard_total=2"]


@pytest.mark.parametrize(("old", "new"), [("0 14 * * *", "0 6,8 * * *"), ("0 14,20 * * *", "30 2 * * *")])
def test_an_edit_between_one_fire_a_day_and_several_keeps_todays_date(night, old, new):
    night.define(cron=old)
    night.live("2027-03-02T12:00")
    night.define(cron=new)
    assert night.live("2027-03-02T23:00") == ["pay 03-01"]


def test_a_cron_that_never_fires_is_told_and_costs_no_date(night):
    night.define()
    night.define(cron="0 30 2 * * ? 2026")
    assert (night.live("2027-03-03T12:00"), night.titles()) == ([], ["pay cannot fire"])
    night.define()
    assert night.settle() == ["pay 03-01", "pay 03-02"]


def test_triggering_a_date_that_is_owed_runs_it_once(night):
    night.define()
    night.now = at("2027-03-02T09:00")
    night.trigger("pay", "03-01")
    assert night.settle() == ["pay 03-01"]
