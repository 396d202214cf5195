"""A reload of jobs that do more than load one table."""

import pytest
from sqlalchemy import Column, Date, Integer, MetaData, Table

from tests.support.office import DAY
from tminus import ChunkStep, Job, MultiFileReader, TableWriter, Tasklet
from tminus.readers import ItemReader, QueryReader
from tminus.steps import Counts, Decider
from tminus.testing import run_job
from tminus.writers import FileWriter


def writer(name, **options):
    columns = Column("business_date", Date, primary_key=True), Column("n", Integer, primary_key=True)
    return TableWriter(Table(name, MetaData(), *columns), **options)


def load(name, table=None):
    return ChunkStep(name, reader=MultiFileReader(f"{name}.csv"), writer=writer(table or name))


def numbers(trial, table):
    return [n for (n,) in trial.query(f"SELECT n FROM {table} ORDER BY n")]


def test_later_steps_see_the_new_day(database_url):
    query = QueryReader("SELECT n * 10 AS n FROM a WHERE business_date = :date ORDER BY n")
    job = Job(
        "j",
        load("a"),
        ChunkStep("b", reader=query, writer=writer("b")),
        ChunkStep("c", reader=query, writer=FileWriter("c.txt")),
    )
    trial = run_job(job, DAY, files={"a.csv": "n\n1\n2\n"}, database_url=database_url)
    trial.add_files({"a.csv": "n\n3\n"}).restart(reload=True)
    assert (numbers(trial, "b"), (trial.folder / "c.txt").read_text()) == ([30], "n\n30\n")
    assert trial.counts == Counts(3, 3)


def test_steps_that_follow_each_other_swap_at_once():
    trial = run_job(Job("j", load("a"), load("b", "a")), DAY, files={"a.csv": "n\n1\n", "b.csv": "n\n2\n"})
    assert trial.add_files({"a.csv": "n\n30\n", "b.csv": "n\nx\n"}).restart(reload=True).status == "FAILED"
    assert numbers(trial, "a") == [1, 2]
    assert numbers(trial.add_files({"b.csv": "n\n40\n"}).restart(reload=True), "a") == [30, 40]


def test_a_branch_that_is_no_longer_taken_loses_its_rows():
    choice = ["A"]
    job = Job("j", Decider("which", lambda: choice[0]).on({"A": load("a"), "B": load("b")}))
    trial = run_job(job, DAY, files={"a.csv": "n\n1\n", "b.csv": "n\n2\n"})
    choice[0] = "B"
    trial.restart(reload=True)
    assert (numbers(trial, "a"), numbers(trial, "b"), trial.counts) == ([], [2], Counts(1, 1))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([ChunkStep("s", reader=[1], writer=len)], "cannot be taken back"),
        (
            [ChunkStep("s", reader=ItemReader([{"n": 1}], consumes=True), writer=writer("a"))],
            "cannot give its items again",
        ),
        ([load("a"), Tasklet("between", lambda: None), load("b", "a")], "cannot be swapped at once"),
    ],
)
def test_a_reload_that_would_lose_or_double_rows_is_refused(steps, message):
    trial = run_job(Job("j", *steps), DAY, files={"a.csv": "n\n1\n", "b.csv": "n\n2\n"})
    assert trial.status == "COMPLETED"
    assert message in trial.restart(reload=True).message
