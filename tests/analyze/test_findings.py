"""Each finding appears for a faulty program and not for its fixed twin."""

import pytest
from harness import kerntap, program
from made_up import MS, US, Program, findings, summary


def launch_bound(made, fixed):
    for _ in range(10 if fixed else 1000):
        made.launch("tiny", 200 * US if fixed else 2 * US)
        made.host(30 * US)


def needless_sync(made, fixed):
    for _ in range(200):
        made.launch("work", 50 * US)
        if not fixed:
            made.sync()


def pageable_copies(made, fixed):
    for _ in range(20):
        made.copy(50_000_000, MS if fixed else 5 * MS, pageable=int(not fixed))
        made.launch("work", MS)


def tiny_copies(made, fixed):
    for _ in range(10):
        for _ in range(1 if fixed else 200):
            made.copy(51200 if fixed else 256, 2 * US)
        made.launch("work", 100 * US)
        made.sync()


def allocation_in_loop(made, fixed):
    for _ in range(50):
        if not fixed:
            made.call("cudaMalloc", 300 * US)
        made.launch("work", MS)
        if not fixed:
            made.sync("cudaFree", extra=200 * US)


def low_occupancy(made, fixed):
    for _ in range(10):
        shared_bytes = 0 if fixed else 100_000
        made.launch("work", MS if fixed else 4 * MS, block=128, shared_bytes=shared_bytes)


def small_grid(made, fixed):
    for _ in range(10):
        made.launch("work", MS if fixed else 11 * MS, blocks=132 if fixed else 12)


def memory_bound(made, fixed):
    for number in range(10):
        ns = 200 * US if fixed else 800 * US
        made.launch("work", ns, dispatch_id=number)
        values = {"dram__bytes_read.sum": 284.75e6, "dram__bytes_write.sum": 284.75e6}
        values["gpu__time_duration.sum"] = ns
        made.add("counted", pid=7, dispatch_id=number, kernel="work", device=0, **values)


def throttling(made, fixed):
    for second in range(10):
        held = second >= 5 and not fixed
        made.launch("work", 1000 * MS * (2 if held else 1))
        readings = {"gpu_clock": 990 if held else 1980, "throttle_power": 0}
        for ago in range(2 if held else 1, 0, -1):
            for name, value in {**readings, "throttle_thermal": 100 * held}.items():
                time_ns = made.free - ago * 1000 * MS + MS
                made.add("metrics", time_ns=time_ns, name=name, value=value, device=0)


def lock_contention(made, fixed):
    for _ in range(50):
        for tid in () if fixed else (8, 9):
            made.region("queue_lock", made.now, made.now + MS, "lock", tid)
        made.host(MS if fixed else 2 * MS, "work")


FAULTS = [
    launch_bound,
    needless_sync,
    pageable_copies,
    tiny_copies,
    allocation_in_loop,
    low_occupancy,
    small_grid,
    memory_bound,
    throttling,
    lock_contention,
]


@pytest.mark.parametrize("build", FAULTS)
def test_made_up_twins(build):
    faulty, fixed = Program(), Program()
    build(faulty, fixed=False)
    build(fixed, fixed=True)
    before, after = faulty.summary(), fixed.summary()
    assert after["findings"] == []
    (finding,) = before["findings"]
    assert finding["kind"] == build.__name__
    gain_ns = before["program"]["duration_ns"] - after["program"]["duration_ns"]
    assert finding["saving_ns"] == pytest.approx(gain_ns, rel=0.15)
    place, whole = finding["place"], before["program"]
    assert whole["start_ns"] <= place["start_ns"] < place["end_ns"] <= whole["end_ns"]


@pytest.mark.parametrize("usual_ns", [5 * US, 22 * US])
def test_a_brief_kernel_that_was_held_up_has_no_small_grid(usual_ns):
    made = Program()
    for number in range(300):
        made.launch("tick", 8 * MS if number % 20 == 10 else usual_ns, blocks=1)
    assert "small_grid" not in findings(made.summary())


@pytest.mark.parametrize(("after_ns", "found"), [(0, True), (30_000 * MS, False)])
def test_compiling_in_a_set_up_that_repeats_is_no_recompilation(after_ns, found):
    made = Program()
    made.add("meta", name="start_ns", value=made.now)
    for _ in range(12):
        span = {"start_ns": made.now, "end_ns": made.now + 70 * MS}
        made.add("python_stacks", pid=7, tid=7, readings=9, activity="compiling", **span)
        made.host(70 * MS)
        for name in ("random", "scale", "store"):
            made.launch(name, MS)
        made.sync()
    made.add("meta", name="end_ns", value=made.now + after_ns)
    assert ("recompilation" in findings(made.summary())) == found


@pytest.mark.parametrize(("busy_percent", "found"), [(10, ["memory_bound"]), (90, [])])
def test_memory_bound_from_amds_counters(busy_percent, found):
    made = Program()
    values = {"FETCH_SIZE": 250_000, "WRITE_SIZE": 250_000, "VALUBusy": busy_percent}
    for number in range(10):
        made.launch("work", MS, dispatch_id=number, counted=1)
        made.add("counted", pid=7, dispatch_id=number, kernel="work", device=0, **values)
    assert list(findings(made.summary())) == found


def test_counted_dispatches_without_times_weigh_as_much():
    made = Program()
    memory_bound(made, fixed=False)
    whole = findings(made.summary())["memory_bound"]["saving_ns"]
    for cells in [cells for table, cells in made.rows if table == "kernels"][::2]:
        cells.update(start_ns=None, end_ns=None)
    assert findings(made.summary())["memory_bound"]["saving_ns"] == whole


def test_findings_are_ranked_by_saving():
    made = Program()
    for build in (launch_bound, small_grid, pageable_copies):
        build(made, fixed=False)
    assert list(findings(made.summary())) == ["small_grid", "pageable_copies", "launch_bound"]
    assert "1. work runs as 12 blocks" in kerntap("report", "made.ktap").stdout


@pytest.mark.parametrize(
    "healthy",
    [
        lambda p: p.launch("cutlass_gemm", MS, block=128, shared_bytes=200_000),
        lambda p: p.launch("stencil", MS, block=128, registers=255),
        lambda p: p.launch("ncclDevKernel_AllReduce", MS, blocks=4),
        lambda p: (p.launch("step", 10 * MS), p.copy(4, US, "device_to_host"), p.sync()),
        lambda p: (p.call("cudaMalloc", MS), p.launch("warming_up", 100 * US)),
        lambda p: (p.launch("counted", 2 * US, counted=1), p.sync(extra=MS)),
    ],
)
def test_deliberate_choices_get_no_advice(healthy):
    made = Program()
    for _ in range(200):
        healthy(made)
    assert made.summary()["findings"] == []


@pytest.mark.parametrize(
    "kind", ["launch_bound", "needless_sync", "tiny_copies", "allocation_in_loop", "small_grid"]
)
def test_opencl_twins(kind):
    example = program("examples/findings/findings-opencl")
    two_units = {"POCL_MAX_PTHREAD_COUNT": "2"}
    screen = kerntap("record", "--", example, kind, env=two_units).stderr
    assert kind in findings(summary()), screen
    screen = kerntap("record", "--", example, kind, "fixed", env=two_units).stderr
    assert findings(summary()) == {}, screen


def test_recorded_lock_contention():
    command = ("record", "--locks", "--", program("examples/findings/findings-opencl"))
    # The twin goes first: it fills PoCL's cache, so that compiling does not dwarf the waits.
    screen = kerntap(*command, "lock_contention", "fixed").stderr
    assert "input_lock" not in str(summary()["findings"]), screen
    screen = kerntap(*command, "lock_contention").stderr
    assert "input_lock" in findings(summary())["lock_contention"]["subject"], screen
