"""Flows, contexts, parameters and listeners, beyond Spring Batch's scenarios."""

import threading
from datetime import date
from decimal import Decimal

import pytest

from tests.support.office import DAY
from tests.support.steps import job_of
from tminus import ChunkStep, Job, Tasklet
from tminus.batch.flows.routes import best_pattern
from tminus.errors import UsageError
from tminus.parameters import RUN_ID, Parameter
from tminus.steps import AGAIN, NEXT, Decider, End, Fail, Flow, JobStep, Listener, Split, Sql
from tminus.testing import run_job


def nothing():
    pass


A, B = Tasklet("a", nothing), Tasklet("b", nothing)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: job_of(A.on({"*": "bb"}), B), "no step 'bb' to go to; did you mean 'b'"),
        (lambda: job_of(A.on({"*": End()}), B), "no route in 'job' leads to the step 'b'"),
        (lambda: job_of(A, Tasklet("a", nothing)), "two steps of the job 'job' are named 'a'"),
        (lambda: job_of(Decider("d", lambda: "X")), "needs routes"),
        (lambda: job_of(nothing), "make a step of it"),
        (lambda: job_of(ChunkStep("c", reader=[1])), "needs a reader and a writer"),
        (lambda: job_of(ChunkStep("c", reader=iter([1]), writer=print)), "only once"),
        (lambda: job_of(Split("s", A, A)), "two branches"),
        (lambda: Listener(after_stp=nothing), "did you mean 'after_step'"),
        (lambda: ChunkStep("c", skip=[ConnectionError]), "cannot skip ConnectionError"),
    ],
)
def test_a_wrong_definition_is_refused_at_once(define, message):
    with pytest.raises(UsageError, match=message):
        define()


@pytest.mark.parametrize(
    ("code", "expected"), [("CAT", "CAT"), ("COT", "C?T"), ("COAT", "C*T"), ("cat", "*"), ("C.T!", "*")]
)
def test_the_most_specific_pattern(code, expected):
    assert best_pattern(["*", "C*T", "C?T", "CAT"], code) == expected


def test_a_failed_step_that_was_routed_onward_runs_again(script):
    script.failing.add("a")
    job = job_of(script.a.on({"FAILED": [script.x, Fail()], "*": NEXT}), script.b)
    assert script.launch(job) == ("ax", "FAILED")
    script.failing.clear()
    assert script.launch(job) == ("ab", "COMPLETED")


def test_a_route_may_lead_back(script):
    again = Decider("again", lambda: "YES" if len(script.ran) < 3 else "NO")
    assert script.launch(job_of(script.a, again.on({"YES": "a", "NO": NEXT}), script.b)) == (
        "aaab",
        "COMPLETED",
    )


def test_flows_and_jobs_are_steps(script):
    script.failing.add("d")
    inner = Job("inner", script.c, script.d, parameters=[Parameter("n", int)])
    job = job_of(Flow("first", script.a, script.b), JobStep("nested", inner, {"n": 7}), script.e)
    assert script.launch(job) == ("abcd", "FAILED")
    script.failing.clear()
    assert script.launch(job) == ("de", "COMPLETED")
    assert [each.parameters for each in script.launcher.instances("inner")] == [{"n": "7"}]


def test_branches_run_side_by_side_and_both_reach_the_context(launcher):
    barrier = threading.Barrier(2, timeout=60)

    def meet(step):
        barrier.wait()
        step.job.context[step.name] = True

    assert launcher.run(job_of(Split("s", Tasklet("a", meet), Tasklet("b", meet)))).context == {
        "a": True,
        "b": True,
    }


def test_a_derived_step_keeps_its_bases_options_and_listeners(launcher):
    calls, written = [], []
    base = ChunkStep(
        "base",
        writer=written.append,
        chunk_size=2,
        listeners=[Listener(before_step=lambda: calls.append("base"))],
    )
    launcher.run(
        job_of(
            base.derive(
                "own", reader=[1, 2, 3], listeners=[Listener(before_step=lambda: calls.append("own"))]
            )
        )
    )
    assert (calls, written) == (["base", "own"], [[1, 2], [3]])


def test_listeners_are_called_in_springs_order(launcher):
    calls = []
    hooks = ("before_job", "before_step", "before_chunk", "on_skip", "after_chunk", "after_step", "after_job")

    def listener(name):
        return Listener(**{hook: lambda hook=hook: calls.append(f"{hook} {name}") for hook in hooks})

    step = ChunkStep("s", reader=["1", "x"], processor=int, writer=len, skip=[ValueError], skip_limit=1)
    launcher.run(job_of(step, listeners=[listener(1), listener(2)]))
    assert calls == [f"{hook} {name}" for hook in hooks for name in ((2, 1) if "after" in hook else (1, 2))]


def test_a_listener_cannot_hide_a_failure(script):
    script.failing.add("a")
    assert script.launch(job_of(script.step("a", listeners=[Listener(after_step=lambda: "COMPLETED")]))) == (
        "a",
        "FAILED",
    )
    assert script.result.exit_code == "FAILED"


def test_contexts_keep_their_types_over_a_crash_and_reach_sql(database_url):
    value = {"sum": Decimal("0.10"), "days": [date(2026, 1, 2)], 3: None}

    def note(step):
        step.job.context |= {"value": value, "name": "'); DROP TABLE t; --"}

    job = Job("j", Tasklet("note", note), Tasklet("insert", Sql("INSERT INTO t VALUES (:date, :name)")))
    setup = ["CREATE TABLE t (day DATE, name VARCHAR(40))"]
    trial = run_job(job, DAY, database_url=database_url, setup=setup, crash_after_chunk=1).restart()
    assert (trial.status, trial.context["value"]) == ("COMPLETED", value)
    assert [(str(day), name) for day, name in trial.query("SELECT * FROM t")] == [
        (DAY, "'); DROP TABLE t; --")
    ]


def test_each_call_of_a_tasklet_commits_with_its_context():
    def add(step):
        step.context["n"] = step.context.get("n", 0) + 1
        step.execute("INSERT INTO t VALUES (:n)")
        return AGAIN if step.context["n"] < 4 else None

    trial = run_job(
        job_of(Tasklet("add", add)), setup=["CREATE TABLE t (n INT)"], crash_after_chunk=2
    ).restart()
    assert trial.query("SELECT n FROM t") == [(1,), (2,), (3,), (4,)]


def test_an_incrementer_keeps_the_parameters_and_resumes_an_unfinished_instance(script):
    job = job_of(script.a, parameters=[RUN_ID, Parameter("bank")])
    script.launch(job, bank="x")
    script.failing.add("a")
    script.launch(job, bank="x")
    script.failing.clear()
    script.launch(job, bank="x")
    assert [each.parameters for each in script.launcher.instances()] == [
        {"bank": "x", "run_id": n} for n in "21"
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"low": "x"}, "must be of type int"),
        ({"low": -1}, "does not allow the value"),
        ({"low": 20}, "low is over high"),
        ({"lwo": 1}, "did you mean 'low'"),
        ({}, "needs the parameter 'low'"),
    ],
)
def test_wrong_parameters_add_no_execution(launcher, given, message):
    def validate(parameters):
        if parameters["low"] > parameters["high"]:
            raise ValueError("low is over high")

    job = job_of(
        A,
        parameters=[Parameter("low", int, check=lambda n: n >= 0), Parameter("high", int, 10)],
        validate=validate,
    )
    with pytest.raises(UsageError, match=message):
        launcher.run(job, given)
    assert launcher.executions() == []
