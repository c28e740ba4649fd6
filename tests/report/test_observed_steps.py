"""Observing origins slows some launches, and the report does not blame the program for that."""

import pytest
from made_up import MS, US, Program, idle

LAUNCHES, HOST_NS, OBSERVING_NS = 100, 20 * US, 7 * US
STEP_NS = LAUNCHES * (HOST_NS + Program.CALL)


def launch_bound(count, observed, host_ns=lambda step: HOST_NS, stalls=(), meta="command"):
    made = Program().add("meta", name=meta, value="train")
    for step in range(count):
        start, is_observed = made.now, step in observed
        made.host(20 * MS * (step in stalls))
        for launch in range(LAUNCHES):
            made.host(host_ns(step) + OBSERVING_NS * is_observed)
            number = step * LAUNCHES + launch
            made.launch(f"kernel{launch % 7}", US, dispatch_id=number, queue=1)
            carried = None if is_observed else 1
            made.add("origins", pid=7, dispatch_id=number, operator="aten::add", carried=carried)
        made.region("step", start, made.now)
    return made.summary()


def test_a_turn_of_observing_is_no_change_and_makes_no_step_slow():
    report = launch_bound(60, range(20, 32))
    steps = report["steps"]
    assert (report["changes"], steps["slow_count"]) == ([], 0)
    assert steps["typical"]["duration_ns"] == STEP_NS
    added = idle(report)["profiler"] - idle(launch_bound(60, ()))["profiler"]
    assert added == 12 * LAUNCHES * 5 * US


def test_the_programs_own_change_and_stall_show_through():
    report = launch_bound(60, range(30, 34), lambda step: HOST_NS * (1 + (step >= 30)))
    assert [(c["before_ns"], c["after_ns"]) for c in report["changes"]] == [
        (STEP_NS, STEP_NS + LAUNCHES * HOST_NS)
    ]
    for observed in (range(20, 32), range(60)):
        steps = launch_bound(60, observed, stalls=[25])["steps"]
        assert [step["number"] for step in steps["slowest"]] == [26]


def test_a_short_run_that_was_observed_throughout_has_that_cost_taken_out():
    observed, carried = (launch_bound(5, steps)["steps"] for steps in (range(5), ()))
    assert observed["typical"]["duration_ns"] == STEP_NS + LAUNCHES * OBSERVING_NS
    assert observed["untraced_ns"] == pytest.approx(carried["untraced_ns"], rel=0.1)


@pytest.mark.parametrize("observed", [range(24), range(23)])
def test_stalls_do_not_become_the_typical_step(observed):
    steps = launch_bound(24, observed, stalls=(4, 10, 16, 22))["steps"]
    assert steps["typical"]["duration_ns"] < 2 * STEP_NS
    assert sorted(step["number"] for step in steps["slowest"]) == [5, 11, 17, 23]


def test_steps_that_are_faster_for_lack_of_observing_are_not_slow():
    assert launch_bound(18, range(16))["steps"]["slow_count"] == 0


def test_a_level_that_was_observed_throughout_is_still_a_level():
    report = launch_bound(60, range(30), lambda step: HOST_NS * (1 + 2 * (step >= 30)))
    assert len(report["changes"]) == 1


def test_another_profilers_origins_were_not_observed():
    report = launch_bound(60, range(20, 32), meta="source")
    assert len(report["changes"]) == 2
