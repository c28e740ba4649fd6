"""Savings and the critical path come from replaying a step, and leave out kerntap's own cost."""

import csv
import random
import re

import pytest
from harness import kerntap, shared
from made_up import MS, US, Program, findings, idle, summary

STEPS = 20


def stepped(step, steps=STEPS, made=None):
    made = made or Program()
    for number in range(steps):
        start = made.now
        step(made, number)
        made.region("step", start, made.now)
    return made


def recorded():
    """As `record` marks its captures; a made-up one is otherwise taken for an imported trace."""
    return Program().add("meta", name="command", value="made up")


def layers(made, count=10, ns=MS):
    for layer in range(count):
        made.launch(f"layer{layer}", ns, queue=1)


def in_python(made, ns, stack, activity=None, tid=7):
    span = {"start_ns": made.now, "end_ns": made.now + ns, "readings": max(ns // (10 * MS), 1)}
    made.add("python_stacks", pid=7, tid=tid, stack=stack, activity=activity, **span)
    made.host(ns)


def typical_ns(report):
    return report["steps"]["typical"]["duration_ns"]


def launch_bound(made, _, fixed):
    for layer in range(200):
        made.host(0 if fixed else 30 * US)
        made.launch(f"layer{layer}", 15 * US)
    made.sync()


def needless_sync(made, _, fixed):
    for layer in range(50):
        made.host(40 * US)
        made.launch(f"layer{layer}", 60 * US)
        if not fixed or layer == 49:
            made.copy(4, US, "device_to_host")
            made.sync()


def input_pipeline(made, _, fixed):
    made.host(0 if fixed else 30 * MS)
    made.copy(10_000_000, 200 * US)
    layers(made)
    made.sync()


def allocation_in_loop(made, _, fixed):
    layers(made)
    made.sync()
    for name in () if fixed else ("cudaFree", "cudaMalloc"):
        made.call(name, MS)


def no_overlap(made, _, fixed):
    """The fixed one copies the next step's input while this step's kernels run."""
    made.call("cudaMemcpyAsync", made.CALL)
    start = max(made.free + made.BETWEEN, made.now + made.LATENCY)
    made.enqueue("copies", 6 * MS, kind="host_to_device", bytes=1 << 28, pageable=0, queue=2)
    made.free = start if fixed else made.free
    layers(made)


def exposed_communication(made, _, fixed):
    start = made.free
    made.launch("ncclDevKernel_AllReduce", 4 * MS, queue=2)
    made.free = start if fixed else made.free
    layers(made)


def garbage_collection(made, number, fixed):
    if number % 5 == 3 and not fixed:
        in_python(made, 50 * MS, "main (train.py:9)", "garbage_collection")
    layers(made)
    made.sync()


def recompilation(made, number, fixed):
    if number == 0 or (number % 5 == 3 and not fixed):
        in_python(made, 900 * MS, "main (train.py:12);f (torch/_dynamo/x.py:1)", "compiling")
    layers(made)
    made.sync()


@pytest.mark.parametrize(
    "step",
    [
        launch_bound,
        needless_sync,
        input_pipeline,
        allocation_in_loop,
        no_overlap,
        exposed_communication,
        garbage_collection,
        recompilation,
    ],
)
def test_a_saving_comes_true(step):
    before, after = (
        stepped(lambda made, number, fixed=fixed: step(made, number, fixed)).summary()
        for fixed in (False, True)
    )
    assert after["findings"] == []
    finding = before["findings"][0]
    assert finding["kind"] == step.__name__
    gain_ns = (before["program"]["duration_ns"] - after["program"]["duration_ns"]) / STEPS
    assert finding["saving_per_step_ns"] == pytest.approx(gain_ns, rel=0.15)


def test_a_gain_stops_where_the_next_limit_starts():
    """With its copy hidden, the step still takes the host's 13 ms."""

    def step(made, number):
        no_overlap(made, number, fixed=False)
        made.host(13 * MS)

    report = stepped(step).summary()
    assert typical_ns(report) == pytest.approx(16 * MS, rel=0.01)
    assert findings(report)["no_overlap"]["saving_per_step_ns"] == pytest.approx(3 * MS, rel=0.05)


def test_start_up_gets_no_advice():
    made = Program()
    for _ in range(500):
        made.copy(256, 2 * US)
        made.sync()
        made.host(100 * US)
    report = stepped(lambda made, _: (layers(made), made.sync()), made=made).summary()
    assert report["findings"] == []


@pytest.mark.parametrize(("told", "saving_ns"), [(False, 5 * MS), (True, 8 * MS)])
def test_waits_say_which_queues_need_each_other(told, saving_ns):
    """
    The host takes 13 ms to launch 8 ms of work, and then 3 ms on a side queue. Only `waits` shows
    that the second does not need the first.
    """

    def step(made, _):
        for layer in range(100):
            made.host(126 * US)
            made.launch(f"layer{layer}", 80 * US, queue=1)
        made.host(100 * US)
        made.launch("side", 3 * MS, queue=2)
        if told:
            made.add("waits", kind="record", time_ns=made.now, pid=7, device=0, queue=2, event=1)
        made.sync("cudaDeviceSynchronize")

    found = findings(stepped(step).summary())["launch_bound"]
    assert found["saving_per_step_ns"] == pytest.approx(saving_ns, rel=0.05)


def test_a_recorded_wait_holds_though_it_did_not_hold_up():
    def step(made, _):
        for layer in range(100):
            made.host(126 * US)
            made.launch(f"layer{layer}", 80 * US, queue=1)
        for kind, queue in (("record", 1), ("queue_wait", 2)):
            made.host(50 * US)
            made.add("waits", kind=kind, time_ns=made.now, pid=7, device=0, queue=queue, event=1)
        made.launch("side", 3 * MS, queue=2)
        made.sync("cudaDeviceSynchronize")

    found = findings(stepped(step).summary())["launch_bound"]
    assert found["saving_per_step_ns"] == pytest.approx(5 * MS, rel=0.05)


def test_the_loader_is_named_with_the_line_that_called_it():
    stack = (
        "<module> (train.py:40);main (train.py:31);"
        "_BaseDataLoaderIter.__next__ (torch/utils/data/dataloader.py:733);"
        "Photos.__getitem__ (data.py:5);resize (PIL/Image.py:2300)"
    )

    def step(made, _):
        in_python(made, 287 * MS, stack)
        in_python(made, 30 * MS, "main (train.py:35);dump (python3.11/json/__init__.py:179)")
        layers(made)
        made.sync()

    report = stepped(step).summary()
    names = [(work["name"], work["kind"]) for work in report["host_work"]]
    assert names == [
        ("DataLoader.__next__ (train.py:31)", "python"),
        ("dump (train.py:35)", "python"),
    ]
    evidence = findings(report)["input_pipeline"]["evidence"]
    assert "ms a step in DataLoader.__next__ (train.py:31)" in evidence
    assert report["findings"][0]["saving_per_step_ns"] == pytest.approx(287 * MS, rel=0.06)


@pytest.mark.parametrize("kind", ["SingleProcess", "MultiProcessing"])
def test_a_loader_that_has_workers_is_not_told_to_get_some(kind):
    stack = f"main (train.py:31);_{kind}DataLoaderIter._next_data (utils/data/dataloader.py:9)"

    def step(made, number):
        in_python(made, (2 if number else 900) * MS, "main (train.py:30);compile (lib/jit.py:1)")
        in_python(made, 20 * MS, stack)
        layers(made)
        made.sync()

    remedy = findings(stepped(step).summary())["input_pipeline"]["remedy"]
    assert ("workers do not keep up" in remedy) == (kind == "MultiProcessing")
    assert "kept it waiting in DataLoader.__next__" in kerntap("report", "made.ktap").stdout


def test_a_stack_that_was_read_before_a_wait_does_not_name_it():
    """A row lasts until the next reading, so it runs on into whatever comes after it."""

    def step(made, _):
        start = made.now
        layers(made)
        made.sync()
        rows = ((start + 8 * MS, 1, "wait (train.py:9)"), (start + 18 * MS, 3, "load (train.py:5)"))
        for at, readings, stack in rows:
            span = {"start_ns": at, "end_ns": at + readings * 10 * MS, "readings": readings}
            made.add("python_stacks", pid=7, tid=7, stack=stack, **span)
        made.host(30 * MS)

    report = stepped(step).summary()
    named = {work["name"]: work["total_ns"] for work in report["host_work"]}
    assert named == {"load (train.py:5)": idle(report)["host"]}


@pytest.mark.parametrize(
    ("inside", "name"),
    [
        ("Module._call_impl (torch/m.py:9);Linear.forward (torch/l.py:1)", "Linear.forward"),
        ("no_grad.<locals>.decorate (torch/c.py:9);Mixin.generate (lib/g.py:1)", "Mixin.generate"),
        ("Module._wrapped_call_impl (torch/m.py:5)", "train"),
    ],
)
def test_wrappers_do_not_name_host_work(inside, name):
    def step(made, _):
        in_python(made, 30 * MS, f"train (train.py:45);{inside}")
        layers(made)
        made.sync()

    assert [work["name"] for work in stepped(step).summary()["host_work"]] == [
        f"{name} (train.py:45)"
    ]


@pytest.mark.parametrize(("readings", "said"), [(2, None), (10, "500 us")])
def test_a_few_readings_do_not_outweigh_the_wait(readings, said):
    def step(made, number):
        if 0 < number <= readings:
            span = {"start_ns": made.now + 100 * US, "end_ns": made.now + 10_100 * US}
            made.add("python_stacks", pid=7, tid=7, stack="log (a.py:3)", readings=1, **span)
        made.host(MS)
        layers(made)
        made.sync()

    text = kerntap("report", stepped(step).save()).stdout
    assert f"log (a.py:3) {said} a step" in text if said else "a.py" not in text


def test_host_work_between_steps_is_not_the_steps():
    made = Program()
    for number in range(STEPS):
        for name in ("train_step", "eval_step")[: 1 + (number == 9)]:
            start = made.now
            made.host(*((500 * MS, "score") if name == "eval_step" else (2 * MS, "prepare")))
            layers(made)
            made.sync()
            made.region(name, start, made.now)
    text = kerntap("report", made.save()).stdout
    assert "Kept apart: 1 eval_step" in text
    assert "kept it waiting in prepare 1.90 ms a step." in text  # the first precedes all work


@pytest.mark.parametrize("copies", [0, 12])
def test_another_programs_turn_on_the_device_is_no_saving(copies):
    def step(made, _):
        made.free = made.now + 10 * MS
        layers(made)
        made.sync()
        for _ in range(copies):
            made.free = made.now + MS
            made.copy(4, US, "device_to_host")
            made.sync()

    assert stepped(step).summary()["findings"] == []
    assert "another program shares the device" in kerntap("report", "made.ktap").stdout


def test_a_backlog_from_before_the_trace_is_not_on_the_critical_path():
    made = Program()
    made.copy(64, US)
    start = made.now
    made.free = start + 8 * MS
    layers(made)
    made.sync()
    made.region("step", start, made.now)
    parts = made.summary()["critical_path"]["parts_ns"]
    assert parts["kernels"] == pytest.approx(10 * MS, rel=0.01)


def test_without_calls_a_gap_is_not_called_latency():
    made = Program()
    for _ in range(STEPS):
        layers(made)
        made.sync(extra=20 * MS)
    made.rows = [row for row in made.rows if row[0] != "calls"]
    assert "Critical path: gaps 20.0 ms, kernels 10.0 ms" in kerntap("report", made.save()).stdout


def test_a_graphs_slow_launch_is_the_profilers():
    def step(made, _):
        made.call("cudaGraphLaunch", 1500 * US)
        for layer in range(10):
            made.enqueue("kernels", 680 * US, name=f"layer{layer}", graph_id=1)
        made.sync()

    report = stepped(step, made=recorded()).summary()
    assert report["steps"]["untraced_ns"] == pytest.approx(6.85 * MS, rel=0.01)
    assert idle(report)["profiler"] > 0.95 * report["devices"][0]["idle_ns"]
    assert report["findings"] == []
    assert stepped(step).summary()["steps"]["untraced_ns"] is None


@pytest.mark.parametrize("seed", range(6))
def test_the_critical_path_is_as_long_as_the_step(seed):
    def step(made, _):
        chance = random.Random(seed)
        for layer in range(40):
            made.host(chance.choice([0, 10, 30, 900]) * US)
            made.launch(f"layer{layer}", chance.choice([3, 50, 700]) * US, queue=layer % 3)
            if chance.random() < 0.1:
                made.sync()
        made.sync()

    report = stepped(step, made=recorded()).summary()
    path, step_ns = report["critical_path"], report["steps"]["untraced_ns"]
    assert 0.95 * typical_ns(report) < step_ns <= typical_ns(report)
    assert sum(path["parts_ns"].values()) == step_ns
    assert sum(segment["duration_ns"] for segment in path["segments"]) == step_ns
    ends = [segment["place"]["end_ns"] for segment in path["segments"]]
    assert ends[-1] - ends[0] <= typical_ns(report)
    assert all(finding["saving_per_step_ns"] < step_ns for finding in report["findings"])


def test_the_critical_path_leaves_out_what_is_hidden():
    def step(made, _):
        made.host(5 * MS)
        layers(made)
        made.host(8 * MS)
        made.sync()

    path = stepped(step).summary()["critical_path"]
    assert path["parts_ns"]["kernels"] == pytest.approx(10 * MS, rel=0.01)
    assert path["parts_ns"]["host"] == pytest.approx(5 * MS, rel=0.01)
    assert (
        "Critical path: kernels 10.0 ms, host work 5.00 ms" in kerntap("report", "made.ktap").stdout
    )


def test_a_gap_with_many_calls_is_not_host_work():
    made = Program()
    made.launch("first", US)
    made.sync("cudaFree", extra=5 * MS)
    for _ in range(20_000):
        made.call("cudaMalloc", US)
    made.launch("second", US)
    assert idle(made.summary()) == {"allocation": 25 * MS + made.CALL + made.LATENCY}


def test_a_quick_launch_is_no_evidence_of_loading():
    assert "first_launch" not in idle(summary(shared("cases/idle_stream_wait.json")))


@pytest.mark.parametrize("case", ["launch_bound", "needless_sync", "input_pipeline"])
def test_the_clinic(case):
    with shared("clinic/pairs/measured.tsv").open() as table:
        (row,) = (row for row in csv.DictReader(table, delimiter="\t") if row["case"] == case)
    plain_ns, fixed_ns = (float(row[name]) * MS for name in ("plain_ms", "plain_fixed_ms"))
    before, after = (summary(shared(f"clinic/pairs/{case}{twin}.ktap")) for twin in ("", "-fixed"))
    assert 1 / 1.5 < findings(before)[case]["saving_per_step_ns"] / (plain_ns - fixed_ns) < 1.5
    assert case not in findings(after)
    assert before["steps"]["untraced_ns"] == pytest.approx(plain_ns, rel=0.07)
    assert after["steps"]["untraced_ns"] == pytest.approx(fixed_ns, rel=0.07)


def test_the_saving_of_loading_ahead_is_the_sum_of_what_it_names():
    finding = findings(summary(shared("clinic/pairs/input_pipeline.ktap")))["input_pipeline"]
    waiting_ms, copying_ms = map(float, re.findall(r"([\d.]+) ms", finding["evidence"]))
    assert (waiting_ms + copying_ms) * MS == pytest.approx(finding["saving_per_step_ns"], rel=0.005)


def test_streams_that_wait_for_the_wrong_event():
    serial, overlapped = (
        summary(shared(f"clinic/captures/streams-{name}.ktap")) for name in ("serial", "overlapped")
    )
    saving_ns = findings(serial)["no_overlap"]["saving_per_step_ns"]
    assert saving_ns == pytest.approx((5.74 - 3.11) * MS, rel=0.15)
    assert overlapped["findings"] == []
