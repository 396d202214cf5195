"""A short slice of `make chaos`."""

from random import Random

import pytest

from tests.chaos import spread
from tests.chaos.lab import Lab
from tests.chaos.site import Layout
from tests.support.sql import query

SEED = 1


@pytest.mark.parametrize("two_databases", [False, True], ids=["one database", "two databases"])
def test_faults_change_nothing(database_kind, database_server, sshd, two_databases):
    layout = Layout(database_kind, database_kind if two_databases else None, sftp=not two_databases)
    with Lab(SEED, servers={database_kind: database_server, "sshd": sshd}) as lab:
        outcome = lab.run_case(f"{layout}", layout=layout)
    assert not outcome.failure, outcome.failure
    assert outcome.struck


def test_a_position_saved_after_its_commit_is_caught():
    faults = ["kill_before_commit", "kill_after_commit"]
    with Lab(SEED, plant="late_position") as lab:
        undisturbed = lab.run_case(0, faults=[], layout=Layout("sqlite"))
        outcomes = (lab.run_case(number, faults=faults, layout=Layout("sqlite")) for number in range(10))
        # Where the kill falls varies, and after some the planted bug fails the next run instead.
        failures = (outcome.failure or "" for outcome in outcomes)
        failure = next((each for each in failures if "extra, such as" in each), "none was caught")
    assert not undisturbed.failure, "the planted bug must need a fault to show"
    assert "extra, such as" in failure


@pytest.mark.parametrize(
    ("fault", "is_partitioned", "database_kind", "broker"),
    [
        ("message_comes_twice", False, "postgresql", "rabbitmq"),
        ("worker_is_killed", False, "postgresql", "redis"),
        ("worker_freezes_and_wakes", True, "postgresql", "rabbitmq"),
        ("broker_loses_its_queue", True, "postgresql", "redis"),
    ],
    indirect=["broker"],
)
def test_faults_of_workers_change_nothing(nursery, database_url, broker, fault, is_partitioned):
    spread.run_case(nursery, database_url, broker, fault, is_partitioned, Random(SEED))  # it raises Broken
    assert query(database_url, "SELECT state FROM tminus_days") == [("COMPLETED",)]
