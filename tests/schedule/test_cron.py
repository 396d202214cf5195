import subprocess
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tminus.core.errors import UsageError
from tminus.schedule.cron import Cron
from tminus.schedule.timing import Timing

SECOND = timedelta(seconds=1)
at = datetime.fromisoformat


def fires(expression, after, count, zone="UTC"):
    cron, moment, found = Cron(expression, zone), at(after), []
    while len(found) < count and (moment := cron.next_after(moment)):
        found.append(moment)
    return found


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 0 4 ? * 2", "05-03 05-10"),
        ("0 0 4 ? * sat-mon", "05-01 05-02 05-03 05-08"),
        ("0 0 4 ? * L", "05-01 05-08"),
        ("0 0 4 ? * MONL", "05-31 06-28"),
        ("0 0 4 ? * 1#5", "05-30 08-29"),
        ("0 0 4 L-2 * ?", "05-29 06-28"),
        ("0 0 4 L-30 * ?", "05-01 07-01"),
        ("0 0 4 1W * ?", "05-03 06-01 07-01 08-02"),
        ("0 0 4 31W * ?", "05-31 07-30 08-31 10-29"),
        ("0 0 4 L-1W * ?", "05-31 06-29"),
        ("0 0 4 LW OCT,JUL ?", "07-30 10-29"),
        ("0 0 4 30-2/2 * ?", "05-01 05-30 06-01"),
        ("0 0 4 /20 * ? 2027", "05-01 05-21 06-01"),
        ("0 4 * * 1-5", "05-03 05-04"),
        ("0 4 * * 0", "05-02 05-09"),
        ("0 4 * * 6-7", "05-01 05-02 05-08"),
        ("0 4 * * fri-sun", "05-01 05-02 05-07"),
        ("0 4 * * mon-fri/2", "05-03 05-05 05-07 05-10"),
        ("0 4 4 * mon", "05-03 05-04 05-10"),
        ("0 4 */2 * mon", "05-03 05-17"),
        ("@weekly", "05-02 05-09"),
        ("@monthly", "06-01 07-01"),
    ],
)
def test_the_days_that_fire(expression, days):
    found = fires(expression, "2027-05-01T00:00Z", len(days.split()))
    assert [f"{fire:%Y-%m-%d}" for fire in found] == [f"2027-{day}" for day in days.split()]


@pytest.mark.parametrize(
    ("expression", "times"),
    [
        ("10/25 * * * * ?", "00:00:10 00:00:35 00:01:10"),
        ("0 58-1 23-0 * * ?", "00:01:00 00:58:00 00:59:00 23:00:00"),
        ("*/60 */12 * * *", "12:00:00 00:00:00"),
    ],
)
def test_the_times_that_fire(expression, times):
    found = fires(expression, "2027-05-01T00:00Z", len(times.split()))
    assert [f"{fire:%T}" for fire in found] == times.split()


@pytest.mark.parametrize(
    ("expression", "after", "expected"),
    [
        ("0 30 2 * * ?", "2027-03-27T12:00Z", "28 03:30+0200, 29 02:30+0200"),
        ("0 30 2 * * ?", "2027-03-28T03:10+02:00", "28 03:30+0200, 29 02:30+0200"),
        ("0 30 2 * * ?", "2027-10-30T12:00Z", "31 02:30+0200, 01 02:30+0100"),
        ("0 30 2 * * ?", "2027-10-31T02:10+01:00", "01 02:30+0100, 02 02:30+0100"),
        ("@hourly", "2027-03-28T01:00+01:00", "28 03:00+0200, 28 04:00+0200"),
        ("@hourly", "2027-10-31T01:00+02:00", "31 02:00+0200, 31 03:00+0100"),
    ],
)
def test_daylight_saving(expression, after, expected):
    assert (
        ", ".join(f"{fire:%d %H:%M%z}" for fire in fires(expression, after, 2, "Europe/Berlin")) == expected
    )


@pytest.mark.parametrize(
    ("expression", "moment", "expected"),
    [
        ("* * * * * ?", "2027-05-01T10:00:00.7+08:00", "2027-05-01T10:00:00+08:00"),
        ("0 30 2 * * ?", "2027-05-01T02:30:00+08:00", "2027-05-01T02:30:00+08:00"),
        ("0 30 2 * * ?", "2027-05-01T02:29:59.9+08:00", "2027-04-30T02:30:00+08:00"),
        ("0 0 0 29 2 ?", "2027-05-01T00:00Z", "2024-02-29T00:00:00+08:00"),
        ("* * * * * ? 2020", "2027-05-01T00:00Z", "2020-12-31T23:59:59+08:00"),
    ],
)
def test_latest(expression, moment, expected):
    assert Timing(expression, zone="Asia/Shanghai").latest(at(moment)).isoformat() == expected


def test_a_cron_may_have_no_fire():
    now = at("2027-05-01T00:00Z")
    assert Cron("0 0 0 30 2 ?", "UTC").next_after(now) is None
    assert Timing("0 0 0 30 2 ?", zone="UTC").latest(now) is None
    assert Cron("0 0 0 * * ? 2026", "UTC").next_after(now) is None
    assert Timing("0 0 0 * * ? 2028", zone="UTC").latest(now) is None


CLOCK_CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("America/Havana", "2027-03-14T05:00Z"),  # at midnight
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),  # by half an hour
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
]


@settings(max_examples=200)
@given(
    change=st.sampled_from(CLOCK_CHANGES),
    hours=st.sets(st.sampled_from([23, 0, 1, 2, 3]), min_size=1),
    minutes=st.sets(st.sampled_from([0, 10, 20, 30, 40, 59]), min_size=1),
    offset=st.integers(-12, 12).map(lambda tens: tens * 600) | st.integers(-7200, 7200),
)
def test_fires_are_the_wall_times_with_the_zone_attached(change, hours, minutes, offset):
    zone, moment = ZoneInfo(change[0]), at(change[1]) + offset * SECOND
    cron = Cron(f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *", zone.key)
    days = [(moment + timedelta(days=shift)).replace(second=0, tzinfo=zone) for shift in range(-3, 4)]
    every = {day.replace(hour=h, minute=m).timestamp() for day in days for h in hours for m in minutes}

    local = moment.astimezone(zone)
    assert cron.next_after(local).timestamp() == min(fire for fire in every if fire > moment.timestamp())
    latest = Timing(cron.expression, zone=zone.key).latest(local)
    assert latest.timestamp() == max(fire for fire in every if fire <= moment.timestamp())


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("", "second minute hour"),
        ("@reboot", "@daily"),
        ("0 0 1 * * ? 2027 x", "second minute hour"),
        ("30 2 * * ?", "begins with the second"),
        ("0 30 2 * * *", "either the day or the weekday"),
        ("0 60 2 * * ?", "minute as 0-59, not '60'"),
        ("0 1,,2 2 * * ?", "minute as 0-59"),
        ("0 */0 2 * * ?", "step of the minute as 1-59"),
        ("*/90 * * * *", "step of the minute as 1-60"),
        ("0 0 2 ? * 0", "weekday as 1-7 or SUN-SAT"),
        ("0 0 2 ? * MONDAY", "weekday as 1-7"),
        ("0 0 2 ? * MON-FRI/2", "in numbers"),
        ("0 0 2 ? * 2#1,3#2", "one weekday"),
        ("0 0 2 ? * 2,L", "one weekday"),
        ("0 0 2 1W,15W * ?", "one of L"),
        ("0 0 2 L-31 * ?", "up to 30"),
        ("0 0 2 * * ? 2030-2028", "earlier year"),
    ],
)
def test_a_wrong_expression_says_what_to_write(expression, advice):
    with pytest.raises(UsageError, match=advice):
        Cron(expression, "UTC")


@pytest.mark.parametrize("zone", ["", "Asia", "+08:00", "../zone", "Asia/Shangai"])
def test_a_wrong_zone_says_what_to_write(zone):
    with pytest.raises(UsageError, match="write one like Asia/Shanghai"):
        Cron("@daily", zone)


def test_making_a_cron_does_not_import_apscheduler():
    code = (
        "import sys, tminus.schedule.cron as c; c.Cron('@daily', 'UTC'); print('apscheduler' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
