"""Spring Batch's scenarios for identity, restart and flows. docs/spring-batch.md lists where we differ."""

import threading

import pytest

from tests.support.steps import job_of
from tminus import Tasklet
from tminus.errors import AlreadyComplete, Refused
from tminus.parameters import Parameter
from tminus.steps import AGAIN, Decider, End, Fail, Listener, PartitionedStep, Split, StopAndRestart

C, F, S = "COMPLETED", "FAILED", "STOPPED"


def test_01_reordered_and_non_identifying_parameters_give_one_instance(script):
    job = job_of(
        script.a, parameters=[Parameter("x"), Parameter("y", int), Parameter("note", str, None, False)]
    )
    script.failing.add("a")
    script.launch(job, x="1", y=2)
    script.launch(job, y="2", x="1")
    script.launch(job, x="1", y=2, note="again")
    [instance] = script.launcher.instances()
    assert len(script.launcher.executions(instance)) == 3


def test_02_three_distinct_refusals(launcher, script):
    release = threading.Event()
    job = job_of(Tasklet("wait", lambda: release.wait(60)))
    started = launcher.start(job)
    try:
        with pytest.raises(Refused, match="already running"):
            launcher.run(job)
    finally:
        release.set()
    started.result()
    with pytest.raises(AlreadyComplete):
        launcher.run(job)
    script.failing.add("a")
    once = job_of(script.a, restartable=False, parameters=[Parameter("n", int, 1)])
    assert script.launch(once) == ("a", F)
    with pytest.raises(Refused, match="not restartable"):
        launcher.run(once)
    assert len(launcher.executions()) == 2


def test_03_a_restart_passes_over_completed_steps(script):
    script.failing.add("b")
    job = job_of(script.a, script.b, script.c)
    assert [script.launch(job), script.launch(job)] == [("ab", F), ("b", F)]


def test_04_a_step_that_runs_again_has_an_empty_context(script):
    seen = []

    def note(step):
        seen.append((step.name, dict(step.context)))
        if step.context.get("mark") and step.name == "b":
            raise RuntimeError
        step.context["mark"] = 1
        return AGAIN if step.name == "b" else None

    job = job_of(Tasklet("a", note, rerun_on_restart=True), Tasklet("b", note))
    script.launch(job)
    seen.clear()
    script.launch(job)
    assert seen == [("a", {}), ("b", {"mark": 1})]


def test_05_start_limit(script):
    script.failing.add("a")
    job = job_of(script.step("a", start_limit=1))
    assert [script.launch(job), script.launch(job)] == [("a", F), ("", F)]
    assert "start limit of 1" in str(script.result.error)


def test_06_end_completes_the_job_after_a_failure(script):
    script.failing.add("b")
    job = job_of(script.a, script.b.on({"*": End("X")}))
    assert script.launch(job) == ("ab", C)
    assert (script.result.exit_code, script.statuses()["b"]) == ("X", F)
    script.launch(job)
    assert isinstance(script.result.error, AlreadyComplete)


def test_07_fail_fails_the_job_after_a_success(script):
    assert script.launch(job_of(script.a.on({"*": Fail()}))) == ("a", F)
    assert script.statuses() == {"a": C}


def test_08_the_most_specific_route_wins(script):
    script.failing.add("b")
    job = job_of(script.a, script.b.on({"*": script.c, "FAILED": Fail("X")}))
    assert (script.launch(job), script.result.exit_code) == (("ab", F), "X")
    assert script.launch(job) == ("b", F)


def test_09_stop_and_restart(script):
    job = job_of(script.a.on({"*": StopAndRestart("b")}), script.b)
    assert [script.launch(job), script.launch(job)] == [("a", S), ("b", C)]


def test_10_stop_and_restart_past_a_failure_which_stays_failed(script):
    script.failing.add("a")
    job = job_of(script.a.on({"FAILED": StopAndRestart(script.b)}))
    assert (script.launch(job), script.statuses()) == (("a", S), {"a": F})
    assert script.launch(job) == ("b", C)


def test_11_a_routed_failure_stays_failed_and_the_job_completes(script):
    script.failing.add("a")
    assert script.launch(job_of(script.a.on({"FAILED": script.b}))) == ("ab", C)
    assert script.statuses() == {"a": F, "b": C}


def test_12_no_route_matches(script):
    assert script.launch(job_of(script.a.on({"FOO": script.b}))) == ("a", F)
    assert "a ended as COMPLETED, but has routes only for FOO" in str(script.result.error)


def test_13_a_decider_may_come_first(script):
    decider = Decider("which", lambda job, last: "FOO" if last is None else "BAR")
    assert script.launch(job_of(decider.on({"FOO": script.a, "*": script.b}))) == ("a", C)


def test_14_a_split_waits_for_all_and_takes_the_worst(script):
    script.failing.add("a")
    ran, status = script.launch(job_of(Split("both", script.a, script.b)))
    assert (sorted(ran), status) == (["a", "b"], F)


def test_15_a_split_routes_by_its_worst(script):
    script.failing.add("b")
    ran, status = script.launch(job_of(Split("both", script.a, script.b).on({"FAILED": script.c})))
    assert (sorted(ran), status, script.result.exit_code) == (["a", "b", "c"], C, F)


@pytest.mark.parametrize(("hook", "ran"), [("before_step", ""), ("after_step", "a")])
def test_16_an_error_in_either_listener_fails_the_step(script, hook, ran):
    step = script.step("a", listeners=[Listener(**{hook: lambda: 1 / 0})])
    assert (script.launch(job_of(step)), script.statuses()) == ((ran, F), {"a": F})


def test_17_failed_partitions_get_their_contexts_back(script):
    seen = []

    def work(step):
        if "mark" in step.context:
            seen.append(step.context["mark"])
            raise RuntimeError("broke")
        step.context["mark"] = step.partition["n"]
        return AGAIN

    job = job_of(PartitionedStep("p", Tasklet("work", work), by=lambda: [{"n": 1}, {"n": 2}]))
    script.launch(job)
    assert script.statuses() == {"p": F, "p:partition0": F, "p:partition1": F}
    assert "2 of 2 partitions failed" in str(script.result.error)
    script.launch(job)
    assert sorted(seen) == [1, 1, 2, 2]
