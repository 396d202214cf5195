"""Business dates, calendars, and what a handler may say."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.schedule.night import at, schedule_of
from tminus import T
from tminus.errors import UsageError
from tminus.schedule.outlook import calendar_troubles
from tminus.scheduling import Calendar


def fires(first, last, **options):
    schedule = schedule_of(**options)
    return {
        f"{fire:%m-%d}": " ".join(f"{day:%m-%d}" for day in schedule.dates_of(fire))
        for fire in schedule.fires(at(f"2026-{first}T00:00"), at(f"2026-{last}T23:00"))
    }


def test_chinas_make_up_saturday_is_a_working_day_but_the_exchange_stays_shut():
    expected = {"02-13": "02-12", "02-14": "02-13", "02-24": "02-14"}
    assert fires("02-13", "02-24", calendar="CN") == expected
    assert fires("02-13", "02-24", calendar="CN", cron="0 30 2 ? * MON-FRI") == expected
    assert fires("02-13", "02-24", calendar="XSHG") == {"02-13": "02-12", "02-24": "02-13"}


def test_a_fire_on_a_holiday_moves_to_the_next_working_day():
    assert fires("09-15", "11-15", calendar="CN", cron="30 2 1 * *") == {"10-08": "09-30", "11-02": "10-30"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"calendar": "US"}, {"03-06": "03-05", "03-09": "03-06 03-07 03-08"}),
        ({"calendar": "US", "business_date": T}, {"03-06": "03-06", "03-09": "03-07 03-08 03-09"}),
        ({"calendar": "US", "business_date": T - 2}, {"03-06": "03-04", "03-09": "03-05"}),
        ({"cron": "30 2 * * 1-5"}, {"03-06": "03-05", "03-09": "03-06 03-07 03-08"}),
    ],
)
def test_covering_the_gap_since_the_last_fire(options, expected):
    assert fires("03-06", "03-09", cover_gaps=True, **options) == expected


@given(
    holidays=st.sets(st.dates(date(2026, 3, 1), date(2026, 3, 31)), max_size=20),
    days_back=st.integers(0, 3),
    cron=st.sampled_from(["30 2 * * *", "0 0 * * 2-6", "59 23 * * 3"]),
)
def test_covered_dates_have_no_gap_and_no_repeat(holidays, days_back, cron):
    options = {"calendar": Calendar(holidays=holidays), "business_date": T - days_back, "cron": cron}
    schedule = schedule_of(cover_gaps=True, zone="America/New_York", **options)
    found = [
        day
        for fire in schedule.fires(at("2026-02-20T00:00"), at("2026-04-20T00:00"))
        for day in schedule.dates_of(fire)
    ]
    assert len(found) > 40
    assert found == [found[0] + timedelta(number) for number in range(len(found))]


def test_the_users_own_dates_come_first():
    calendar = Calendar("DE-BY", holidays=["2026-01-05"], working_days=[date(2026, 1, 3)])
    assert fires("01-03", "01-07", calendar=calendar) == {"01-03": "01-02", "01-07": "01-03"}


def test_several_fires_a_day_are_dropped_on_holidays():
    schedule = schedule_of(cron="0 8,20 * * *", calendar="US")
    assert schedule.next_after(at("2026-03-06T21:00")) == at("2026-03-09T08:00")


def test_a_fixed_rate_is_the_same_for_every_scheduler():
    schedule = schedule_of(every="15m")
    assert schedule.next_after(at("2026-03-06T21:07:01")) == at("2026-03-06T21:15")
    assert schedule.latest(at("2026-03-06T21:15")) == at("2026-03-06T21:15")


@pytest.mark.parametrize("name", ["CN", "XSHG"])
def test_a_year_without_data_is_an_error_that_is_announced(name):
    with pytest.raises(UsageError, match="no data for 2090"):
        Calendar(name).is_working_day(date(2090, 3, 1))
    assert Calendar(name, complete_years=[2090]).is_working_day(date(2090, 3, 1))
    schedules = {"pay": schedule_of(calendar=Calendar(name, complete_years=[2089]))}
    assert not calendar_troubles(schedules, at("2089-11-01T00:00"))
    assert "2090" in next(iter(calendar_troubles(schedules, at("2089-11-20T00:00"))))


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"zone": None}, "needs a zone"),
        ({"cron": "@daily", "every": 5}, "either cron or every"),
        ({"every": 0.5}, "whole number of seconds"),
        ({"timeout": "soon"}, "write timeout as a duration"),
        ({"give_up": "25:00"}, "time of day"),
        ({"catch_up": "never"}, "one of all, latest, skip"),
        ({"accounts": "M001"}, "must be a list"),
        ({"accounts": []}, "must be a list"),
        ({"accounts": ["a", "a"]}, "listed twice"),
        ({"accounts": ["a "]}, "no space around"),
        ({"accounts": ["a"], "shards": 2}, "either accounts or shards"),
        ({"retries": -1}, "whole number"),
        ({"start": "yesterday"}, "as a business date"),
        ({"after": [len]}, "names of handlers"),
        ({"every": "1h", "cover_gaps": True}, "at most once a day"),
    ],
)
def test_a_wrong_option_says_what_to_write(options, advice):
    with pytest.raises(UsageError, match=advice):
        schedule_of(**options)
