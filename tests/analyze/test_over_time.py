"""When the step time changed, and what with it, in captures whose answers are known."""

import random

import pytest
from harness import kerntap, shared
from made_up import MS, US, Program, summary


def step(made, attend_ns=400 * US, host_ns=0):
    made.launch("embed", 50 * US)
    for _ in range(4):
        made.launch("attend", attend_ns)
        made.launch("project", 200 * US)
    made.sync()
    made.host(host_ns)


def text_of(capture):
    return " ".join(kerntap("report", capture).stdout.split())


def test_a_slower_kernel_and_its_recovery():
    made, moments = Program(), []
    for attend_us in (400, 600, 400):
        moments.append(made.now)
        for _ in range(40):
            other_rank = {"pid": 8, "device": 1, "start_ns": made.now + 100 * US}
            made.add("kernels", name="attend", end_ns=made.now + 900 * US, **other_rank)
            step(made, attend_us * US)
    up, down = made.summary()["changes"]
    assert [up["time_ns"], down["time_ns"]] == pytest.approx(moments[1:], abs=20 * US)
    assert up["after_ns"] - up["before_ns"] == down["before_ns"] - down["after_ns"] == 800 * US
    part = {"kind": "kernel", "name": "attend", "before_ns": 1600 * US, "after_ns": 2400 * US}
    assert up["parts"] == [part]
    assert not up["gradual"]
    assert "attend from 1.60 ms to 2.40 ms" in text_of("made.ktap")


def test_slower_host_work_names_its_python_line():
    made = Program()
    for number in range(200):
        start = made.now
        step(made, host_ns=(2 if number < 100 else 9) * MS)
        reading = {"pid": 7, "tid": 7, "readings": 1, "own_frame": "load (train.py:9)"}
        made.add("python_stacks", start_ns=made.free, end_ns=made.now, **reading)
        for tid, end in ((7, made.free), (8, made.now)):  # the second thread never does anything
            other = {**reading, "tid": tid, "own_frame": f"wait (train.py:{tid})"}
            made.add("python_stacks", start_ns=start, end_ns=end, **other)
        if number == 100:
            changed = start
    # Long rows of threads that only wait: the program's own from before, and a library's new ones.
    waits = {"pid": 7, "end_ns": made.now, "readings": 1000}
    made.add("python_stacks", tid=9, start_ns=0, own_frame="log (train.py:2)", **waits)
    for tid in (10, 11):
        made.add("python_stacks", tid=tid, start_ns=changed + 20 * MS, function="feed", **waits)
    (change,) = made.summary()["changes"]
    assert [(part["kind"], part["name"]) for part in change["parts"]] == [("idle", "host")]
    assert change["python_frame"] == "load (train.py:9)"


def test_noise_and_outliers_are_no_change():
    made, chance = Program(), random.Random(1)
    for number in range(600):
        step(made, int(chance.uniform(300, 500) * US), 30 * MS * (number % 50 == 7))
    assert made.summary()["changes"] == []


def test_a_drift_is_called_gradual():
    made = Program()
    for number in range(400):
        step(made, 400 * US + number * 400)
    changes = made.summary()["changes"]
    assert changes
    assert all(change["gradual"] for change in changes)


def windowed(slow_windows):
    """100 untraced steps after each window of 4. After ten windows, `attend` is twice as long."""
    made = Program().add("meta", name="continuous", value=1)
    for number in range(20):
        attend_ns = (400 if number < 10 else 800) * US
        step_ns, start = 4 * attend_ns + 870 * US, made.now
        row = {"pid": 7, "median_ns": step_ns, "longest_ns": step_ns}
        if number < 10 or number in slow_windows:
            for _ in range(4):
                step(made, attend_ns)
            span = {"start_ns": start, "end_ns": made.now}
            made.add("periods", what="tracing", **span)
            made.add("step_times", steps=4, launches=36, traced="schedule", **span, **row)
        for _ in range(4):
            span = {"start_ns": made.now, "end_ns": made.now + 25 * step_ns}
            waited = 25 * (step_ns - 100 * US)
            made.add("step_times", steps=25, launches=225, wait_ns=waited, **span, **row)
            made.now = span["end_ns"]
    return made.save()


def test_each_window_stands_for_the_steps_that_follow_it():
    report = summary(windowed({10, 15}))
    windows = report["continuous"]
    assert (windows["steps"], windows["traced_steps"], windows["windows"]) == (2048, 48, 12)
    scaled = {kernel["name"]: kernel["total_ns"] for kernel in windows["scaled"]["kernels"]}
    assert scaled["attend"] == pytest.approx(4 * US * (1040 * 400 + 1008 * 800))
    (change,) = report["changes"]
    assert [part["name"] for part in change["parts"]] == ["attend"]


def test_new_work_with_a_wait_of_its_own_is_named():
    made = Program().add("meta", name="continuous", value=1)
    for number in range(20):
        start = made.now
        for _ in range(4):
            step(made)
            if number >= 18:
                made.launch("statistics", MS)
                made.sync()
        step_ns = (made.now - start) // 4
        row = {"pid": 7, "median_ns": step_ns, "longest_ns": step_ns}
        span = {"start_ns": start, "end_ns": made.now}
        made.add("periods", what="tracing", **span)
        made.add("step_times", steps=4, launches=36, traced="schedule", **span, **row)
        for _ in range(4):
            span = {"start_ns": made.now, "end_ns": made.now + 25 * step_ns}
            made.add("step_times", steps=25, launches=225, wait_ns=0, **span, **row)
            made.now = span["end_ns"]
    (change,) = made.summary()["changes"]
    assert [part["name"] for part in change["parts"]] == ["statistics"]


def test_a_change_with_no_window_after_it_says_only_what_the_host_saw():
    (change,) = summary(windowed(set()))["changes"]
    assert not change["traced"]
    assert [part["kind"] for part in change["parts"]] == ["waiting"]


@pytest.mark.parametrize("name", ["decode", "train-sampled", "graph-sampled", "streams-serial"])
def test_steady_programs_have_no_change(name):
    assert summary(shared(f"clinic/captures/{name}.ktap"))["changes"] == []
