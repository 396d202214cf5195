"""A restart goes on in the round, and at the step, where the flow was left."""

import pytest

from tests.support.steps import job_of
from tminus import ChunkStep, Tasklet
from tminus.steps import NEXT, Decider, End, Fail, Flow, Split, StopAndRestart
from tminus.testing import run_job


def counting(name):
    def count(step):
        step.execute("INSERT INTO turns VALUES (:name)", name=name)
        step.job.context[name] = step.job.context.get(name, 0) + 1

    return Tasklet(name, count)


A, B, C = map(counting, "abc")


def until(name, rounds, routes):
    return Decider(f"more-{name}", lambda job: str(job.context.get(name, 0) % rounds > 0)).on(routes)


WHILE = Decider("more", lambda job: str(job.context.get("a", 0) < 3))
SHAPES = {
    "plain": ([A, B, until("a", 3, {"True": "a", "*": NEXT}), C], "abababc"),
    "decider first": ([WHILE.on({"True": [A, B, "more"], "*": NEXT}), C], "abababc"),
    "flow": ([Flow("f", A, B), until("a", 3, {"True": "f", "*": NEXT}), C], "abababc"),
    "split": ([Split("s", [A, B]), until("a", 3, {"True": "s", "*": NEXT}), C], "abababc"),
    "nested": (
        [
            Flow("f", A, B, until("a", 2, {"True": "a", "*": NEXT})),
            C,
            until("c", 2, {"True": "f", "*": NEXT}),
        ],
        "ababcababc",
    ),
}


@pytest.mark.parametrize("crash", range(1, 8))
@pytest.mark.parametrize("shape", SHAPES)
def test_no_round_is_lost_or_doubled(shape, crash):
    steps, expected = SHAPES[shape]
    trial = run_job(job_of(*steps), setup=["CREATE TABLE turns (name TEXT)"], crash_after_chunk=crash)
    assert trial.status == "FAILED"
    assert trial.restart().status == "COMPLETED"
    assert "".join(name for (name,) in trial.query("SELECT name FROM turns")) == expected


def test_a_loop_may_stop_in_each_round(script):
    job = job_of(script.a.on({"*": StopAndRestart([script.b, "a"])}))
    assert [script.launch(job) for _ in range(3)] == [("a", "STOPPED"), ("ba", "STOPPED"), ("ba", "STOPPED")]


def test_a_decider_cannot_leave_a_step_half_written():
    answers = ["LOAD", "SKIP", "LOAD"]
    load = ChunkStep("load", reader=[1, 2], writer=len, chunk_size=1)
    job = job_of(Decider("d", lambda: answers.pop(0)).on({"LOAD": load, "*": End()}))
    trial = run_job(job, crash_after_chunk=1)
    assert "'load' is unfinished, with 1 rows written" in trial.restart().message
    assert (trial.restart().status, trial.counts.written) == ("COMPLETED", 2)


def test_a_route_that_fails_the_job_names_the_first_cause(script):
    script.failing = {"a"}
    assert script.launch(job_of(script.a.on({"FAILED": [script.b, Fail()], "*": NEXT}))) == ("ab", "FAILED")
    assert "a broke" in str(script.result.error)
