"""What the report says of memory, from captures whose right answers are known."""

import json
from pathlib import Path

import pytest
from harness import kerntap, shared
from made_up import H100, MS, US, Program, findings, summary

MB, GB = 10**6, 10**9


class Job(Program):
    """Steps of three kernels on a device of 10 GB, which the host may run ahead of."""

    def __init__(self):
        super().__init__()
        self.rows = [("devices", H100 | {"memory_bytes": 10 * GB})]

    def level(self, used, reserved=9 * GB, source="pytorch", pid=7, **cells):
        self.host(1 * US)
        amounts = {"used_bytes": used, "reserved_bytes": reserved}
        self.add(
            "memory_levels", time_ns=self.now, pid=pid, device=0, source=source, **amounts, **cells
        )

    def runtime(self, kind, address, size=None, pid=7):
        self.host(1 * US)
        where = {"address": address, "bytes": size, "memory": "device", "device": 0}
        self.add("allocations", kind=kind, time_ns=self.now, pid=pid, **where)

    def steps(self, count, allocate):
        for step in range(1, count + 1):
            allocate(step)
            for name in ("first", "second", "third"):
                self.launch(name, 1 * MS, queue=1)
        return self

    def end(self, status, pid=7):
        self.add("processes", pid=pid, end_ns=self.now, exit_status=status, ending=f"exit {status}")
        return self


def pool_job(floor, count=40):
    job = Job()

    def allocate(step):
        job.level(
            floor(step) + (2 if step == 17 else 1) * GB, phase="backward", own_frame="f (a.py:3)"
        )
        job.level(floor(step))

    return job.steps(count, allocate)


def test_the_peak_is_in_the_hosts_step_though_the_device_lags():
    job = pool_job(lambda step: GB)
    (memory,) = job.summary()["memory"]
    assert (memory["peak_bytes"], memory["peak_reserved_bytes"]) == (3 * GB, 9 * GB)
    assert (memory["peak_step"], memory["peak_phase"], memory["peak_line"]) == (
        17,
        "backward",
        "a.py:3",
    )
    assert memory["growth_per_step_bytes"] == 0
    screen = kerntap("report", "made.ktap").stdout
    assert "peak 3.00 GB of 10.0 GB, in step 17 (backward) at a.py:3; PyTorch reserved" in screen


def test_growth_comes_first_with_the_time_left():
    report = pool_job(lambda step: step * 100 * MB).summary()
    (memory,) = report["memory"]
    assert memory["growth_per_step_bytes"] == pytest.approx(100 * MB, rel=0.04)
    assert memory["steps_left"] == pytest.approx(50, abs=2)
    assert memory["time_left_ns"] == pytest.approx(150 * MS, rel=0.05)
    assert report["findings"][0]["kind"] == "memory_growth"
    assert report["failure"] is None


@pytest.mark.parametrize(
    "floor",
    [
        pytest.param(lambda step: min(step, 20) * 100 * MB, id="a cache that fills"),
        pytest.param(lambda step: step % 10 * 100 * MB, id="requests"),
        pytest.param(lambda step: (step > 30) * 3 * GB, id="one jump"),
        pytest.param(lambda step: GB + step * 512, id="a list of scalars"),
    ],
)
def test_healthy_patterns_are_no_growth(floor):
    assert "memory_growth" not in findings(pool_job(floor).summary())


def test_a_rise_that_too_few_readings_show_is_not_judged():
    job = pool_job(lambda step: (1 + step // 15) * GB)
    assert job.summary()["memory"][0]["growth_per_step_bytes"] is None


def test_steps_go_on_between_the_windows_of_a_recording():
    job, start = Job(), Job().now
    for _ in range(10):
        began = job.now
        for _ in range(4):
            job.level(GB + (job.now - start) // 3)  # 1 MB in each step's 3 ms
            job.steps(1, lambda step: None).sync()
        for pid in (None, 7):
            job.add("periods", pid=pid, start_ns=began, end_ns=job.now, what="tracing")
        job.host(300 * MS)
    (memory,) = job.summary()["memory"]
    assert memory["growth_per_step_bytes"] == pytest.approx(MB, rel=0.1)
    assert memory["peak_step"] is None


def test_what_lies_outside_the_pool():
    job = Job()
    job.runtime("allocate", 1, 2 * GB)
    job.level(GB, 2 * GB)
    job.runtime("allocate", 2, 300 * MB)
    job.level(2 * GB, 2 * GB)
    job.level(2800 * MB, None, "process")
    job.level(6800 * MB, None, "device", pid=None)
    (memory,) = job.summary()["memory"]
    parts = [memory[f"{part}_bytes"] for part in ("peak", "outside", "context", "others")]
    assert parts == [2 * GB, 300 * MB, 500 * MB, 4 * GB]


def test_a_leak_beside_the_pool():
    job = Job()
    job.runtime("allocate", 0, GB)
    job.level(GB, GB)
    report = job.steps(20, lambda step: job.runtime("allocate", step, 50 * MB)).summary()
    assert (
        "outside the pool grows by 50.0 MB a step" in findings(report)["memory_growth"]["evidence"]
    )


def test_a_process_takes_its_memory_with_it():
    job = Job()
    job.runtime("allocate", 1, 3 * GB, pid=5)
    job.runtime("allocate", 1, 2 * GB, pid=6)
    job.end(0, pid=5)
    job.runtime("free", 1, pid=6)
    job.runtime("allocate", 1, 4 * GB)
    assert job.summary()["memory"][0]["peak_bytes"] == 5 * GB


@pytest.mark.parametrize(
    ("asked", "used", "reserved", "free", "said"),
    [
        (1000, 6000, 9400, 100, "Fragmentation was the cause: 3.40 GB lay unused"),
        (1000, 9300, 9400, 100, "Fragmentation was not the cause."),
        (1000, 1400, 1500, 8000, "set_per_process_memory_fraction"),
        (1000, 1400, 1500, 100, "Other processes and the driver held 8.40 GB"),
        (20000, 1400, 1500, 8000, "The request alone is more than the device has"),
    ],
)
def test_the_cause_of_running_out(asked, used, reserved, free, said):
    job = Job()
    job.level(used * MB, reserved * MB)
    amounts = {"bytes": asked, "used_bytes": used, "reserved_bytes": reserved, "free_bytes": free}
    where = {"time_ns": job.now, "pid": 7, "device": 0, "own_frame": "f (a.py:9)"}
    job.add(
        "allocation_failures", source="pytorch", **where, **{k: v * MB for k, v in amounts.items()}
    )
    failure = job.end(1).summary()["failure"]
    assert (failure["kind"], failure["line"]) == ("out_of_memory", "a.py:9")
    screen = " ".join(kerntap("report", "made.ktap").stdout.split())
    assert said in screen
    assert ("Fragmentation was the cause" in screen) == said.startswith("Fragmentation was the")


@pytest.mark.parametrize(
    ("ending", "after_ms", "in_python_ms", "fatal"),
    [
        ({"signal": 2}, 6000, None, False),
        ({"signal": 9}, 6000, None, False),
        ({"exit_status": 1}, 6000, None, False),
        ({"exit_status": 1}, 1000, None, True),
        ({"exit_status": 1}, 4000, 3000, False),
        ({"exit_status": 1}, 20_000, 10, True),
    ],
)
def test_a_refusal_is_fatal_only_if_the_end_follows_it(ending, after_ms, in_python_ms, fatal):
    job = pool_job(lambda step: GB)
    job.sync()
    where = {"time_ns": job.now, "pid": 7, "device": 0, "module": "0"}
    job.add("allocation_failures", source="pytorch", bytes=20 * GB, used_bytes=GB, **where)
    job.add("processes", pid=7, end_ns=job.now + after_ms * MS, **ending)
    if in_python_ms:
        span = {"start_ns": job.now, "end_ns": job.now + in_python_ms * MS, "readings": 100}
        job.add("python_stacks", pid=7, tid=7, own_frame="main (a.py:3)", **span)
    assert bool(job.summary()["failure"]) == fatal
    screen = " ".join(kerntap("report", "made.ktap").stdout.split())
    assert ("in the module (model).0" if fatal else "refused without ending the program") in screen


def test_torch_profilers_allocator_events():
    def event(time, name, size, used):
        totals = {"Total Allocated": used, "Total Reserved": 8 * GB, "Device Type": 1}
        arguments = {"Addr": 4096, "Bytes": size, "Device Id": 0, **totals}
        return {"ph": "i", "name": name, "pid": 7, "tid": 7, "ts": time, "args": arguments}

    events = [event(1, "[memory]", GB, 5 * GB), event(2, "[memory]", -GB, 4 * GB)]
    events.append(event(3, "[OutOfMemory]", 2 * GB, 4 * GB))
    Path("trace.json").write_text(json.dumps({"traceEvents": events}))
    report = summary("trace.json")
    assert [(m["peak_bytes"], m["peak_reserved_bytes"]) for m in report["memory"]] == [
        (5 * GB, 8 * GB)
    ]
    assert report["failure"]["kind"] == "out_of_memory"


@pytest.mark.parametrize("marked", [False, True])
def test_a_trace_of_one_forward_pass_is_no_growth(marked):
    events = []
    for number in range(1, 73):
        name, time = ("norm", "attention", "mlp")[(number - 1) % 3], 100 * number
        host = {"pid": 7, "tid": 7, "ts": time}
        totals = {"Total Allocated": number * 20 * MB, "Total Reserved": 8 * GB, "Device Type": 1}
        block = {"Addr": 4096 * number, "Bytes": 20 * MB, "Device Id": 0, **totals}
        span = {"ph": "X", "dur": 5, "args": {"correlation": number, "device": 0, "stream": 7}}
        events += [
            {"ph": "i", "name": "[memory]", "args": block} | host,
            {"cat": "cuda_runtime", "name": "cudaLaunchKernel"} | span | host,
            {"cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": time + 10} | span,
        ]
        if marked and name == "norm":
            step = {"cat": "user_annotation", "name": f"ProfilerStep#{number // 3}", "dur": 290}
            events.append({"ph": "X"} | step | host | {"ts": time - 1})
    Path("trace.json").write_text(json.dumps({"traceEvents": events}))
    growth = summary("trace.json")["memory"][0]["growth_per_step_bytes"]
    assert growth == (60 * MB if marked else None)


def test_of_the_clinics_programs_only_the_one_that_leaks_grows():
    captures = sorted(shared("clinic").glob("*/*.ktap"))
    reports = {path.stem: summary(path) for path in captures}
    assert [name for name in reports if "memory_growth" in findings(reports[name])] == ["oom"]
    kinds = {name: (report["failure"] or {}).get("kind") for name, report in reports.items()}
    assert [name for name in kinds if kinds[name] == "out_of_memory"] == ["oom"]
    kept = 4 * 8192 * 4096 * 4  # four activations of each step
    assert reports["oom"]["memory"][0]["growth_per_step_bytes"] == pytest.approx(kept, rel=0.01)


def test_growth_does_not_advise_the_option_that_was_given():
    job = pool_job(lambda step: GB + step * 100 * MB)
    assert "--memory" in findings(job.summary())["memory_growth"]["remedy"]
    job.add("tensors", time_ns=job.now, pid=7, device=0, bytes=MB, id=1)
    assert "--memory" not in findings(job.summary())["memory_growth"]["remedy"]


def test_a_failures_stack_leaves_out_the_wrappers_of_modules():
    job = pool_job(lambda step: GB)
    job.sync()
    layer = "Module._call_impl (torch/nn/modules/module.py:9);forward (torch/nn/x.py:1)"
    stack = ";".join(["main (train.py:3)", *[layer] * 8])
    job.add("allocation_failures", source="pytorch", time_ns=job.now, pid=7, stack=stack)
    screen = kerntap("report", job.end(1).save()).stdout
    assert "from main (train.py:3)" in screen and "_call_impl" not in screen


def test_growth_after_attaching_is_told_without_its_unknown_base():
    job = Job().add("meta", name="attached_pid", value="7")
    job.steps(40, lambda step: job.runtime("allocate", step << 32, 100 * MB))
    evidence = findings(job.summary())["memory_growth"]["evidence"]
    assert "100 MB a step; at that rate the device is full in at most" in evidence
