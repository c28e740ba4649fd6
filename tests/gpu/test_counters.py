import json

import pytest
from harness import kerntap, program, rows, run, scalar

CAPTURE = "kerntap.ktap"
LOST = "select count, reason from losses where kind != 'clock_repair'"
BLOCKS = "sm__ctas_launched.sum"
ITEMS = 1 << 27


def record(*options, case=("known",), **expectations):
    return kerntap(
        "record", *options, "--", program("tests/gpu/counter_cases"), *case, **expectations
    )


def counted():
    report = json.loads(kerntap("report", "--format", "json").stdout)
    return {kernel["label"]: kernel for kernel in report["counters"]}


def values(counter, kernel):
    sql = f"""select value from counters where name = '{counter}' and kernel like '{kernel}%'
              order by dispatch_id"""
    return [value for (value,) in rows(CAPTURE, sql)]


def test_values_follow_from_arithmetic():
    result = record("--pmc", "basic")
    assert result.stdout == "3\n"
    assert rows(CAPTURE, LOST) == []
    assert values("dram__bytes_read.sum", "add") == [pytest.approx(8 * ITEMS, rel=0.02)] * 3
    assert values("dram__bytes_write.sum", "add") == [pytest.approx(4 * ITEMS, rel=0.06)] * 3
    bounds = {label: kernel["bound"] for label, kernel in counted().items()}
    assert bounds == {"add": "memory", "crunch": "compute", "tiny": "size"}, result.stderr
    assert 50 < counted()["add"]["derived"]["occupancy"] <= 100
    assert rows(CAPTURE, "select count(*) from kernels where end_ns > start_ns") == [(9,)]


def test_values_belong_to_their_launches():
    record("--pmc", BLOCKS)
    assert values(BLOCKS, "tiny") == [1, 2, 3]
    joined = f"""select count(*), sum(value = global_x / block_x), sum(counted) from kernels k
                 join counters c using (pid, dispatch_id) where c.name = '{BLOCKS}'"""
    assert rows(CAPTURE, joined) == [(9, 9, 9)]


def test_tracing_adds_no_instructions():
    record("--pmc", "smsp__inst_executed", "--kernel-launches", "2-")
    warps = ITEMS // 4 // 32
    # Every warp runs the same code, to which CUPTI's timing of concurrent kernels would add.
    assert [value % warps for value in values("smsp__inst_executed.sum", "add")] == [0, 0]
    assert rows(CAPTURE, "select count(end_ns), count(counted) from kernels") == [(9, 6)]


def test_counting_without_tracing():
    record("--pmc", BLOCKS, "--no-trace", "--kernel-include", "tiny")
    joined = "select global_x, start_ns, value from kernels join counters using (dispatch_id)"
    assert rows(CAPTURE, joined) == [(32, None, 1), (64, None, 2), (96, None, 3)]
    assert scalar(CAPTURE, "select count(*) from calls") == 0


def test_rotation_fills_a_roofline():
    result = record("--pmc", "roofline", case=("known", 11))
    assert rows(CAPTURE, LOST) == []
    crunch, add = counted()["crunch"]["derived"], counted()["add"]["derived"]
    assert crunch["flops"] == pytest.approx(2 * 4 * 4096 * 4096 * 256, rel=0.01), result.stderr
    assert 0.5 < crunch["flop_rate"] / crunch["peak_flop_rate"] <= 1
    assert add["arithmetic_intensity"] == pytest.approx(1 / 12, rel=0.05)
    assert None in values("dram__bytes_read.sum", "add")


def test_rerun_measures_every_launch():
    result = record("--pmc", BLOCKS, "--pmc", "sm__warps_launched", "--passes", "rerun")
    assert result.stdout == "3\n3\n"
    assert values(BLOCKS, "tiny") == values("sm__warps_launched.sum", "tiny") == [1, 2, 3]
    assert scalar(CAPTURE, "select count(*) from kernels") == 9
    assert rows(CAPTURE, LOST) == []


def test_filters():
    record(
        "--pmc",
        BLOCKS,
        "--kernel-include",
        "tiny|add",
        "--kernel-exclude",
        "^add",
        "--kernel-launches",
        "2-",
    )
    assert rows(CAPTURE, "select short_name(kernel), value from counters") == [
        ("tiny", 2),
        ("tiny", 3),
    ]
    record("--pmc", BLOCKS, "--in-marker", "^arith")
    assert rows(CAPTURE, "select short_name(kernel), value from counters") == [("crunch", 4096)] * 3


def test_many_threads():
    command = (
        program("examples/dispatch/dispatch-cuda"),
        "--count",
        1500,
        "--threads",
        4,
        "--queues",
        3,
    )
    kerntap("record", "--pmc", BLOCKS, "--", *command, "--items", 96)
    assert rows(CAPTURE, "select value, count(*) from counters group by 1") == [(3, 1500)]
    assert rows(CAPTURE, LOST) == []


def test_a_graph_s_nodes_are_counted_like_other_launches():
    assert record("--pmc", BLOCKS, case=("graphs",)).stdout == "9\n"
    assert values(BLOCKS, "tiny") == [1, 7, 7, 7, 2, 7, 7, 7, 2]
    assert rows(CAPTURE, LOST) == []
    assert rows(CAPTURE, "select count(*), count(counted), count(graph_id) from kernels") == [
        (9, 9, 6)
    ]


def test_counting_a_graph_leaves_its_results_alone():
    cases = ("nodes", "updates", "child", "disabled", "allocation", "loop")
    command = (program("tests/gpu/graph_cases"), *cases)
    assert kerntap("record", "--pmc", BLOCKS, "--", *command).stdout == run(*command).stdout
    assert values(BLOCKS, "mix")[-5:] == [11, 12, 13, 21, 22]
    *plain, loop = values(BLOCKS, "whole_graph")
    assert plain == [32, 83, 83]
    assert loop == 4 + 5  # its body, and a block of the driver's for each test of the condition
    assert all("as a whole" in reason for _, reason in rows(CAPTURE, LOST))


def test_a_kill_keeps_earlier_batches():
    record("--pmc", BLOCKS, case=("killed",), status=137)
    kept = scalar(CAPTURE, "select count(value) from counters")
    assert kept >= 1024
    assert kept + scalar(CAPTURE, "select sum(count) from losses where kind = 'counters'") == 1100


def test_an_unknown_counter_is_refused():
    result = record("--pmc", "dram__byte_read.sum", status=2)
    assert result.stdout == "" and "dram__bytes_read.sum" in result.stderr


def test_counters_held_by_another_profiler():
    inner = (program("bin/kerntap"), "record", "-o", "inner.ktap", "--pmc", BLOCKS, "--")
    result = kerntap(
        "record", "--gpu-metrics", "--", *inner, program("tests/gpu/counter_cases"), "known"
    )
    assert result.stdout == "3\n"
    reasons = [reason for _, reason in rows("inner.ktap", LOST)]
    assert any("other profiler" in reason for reason in reasons), result.stderr


@pytest.mark.parametrize(
    "options", [("--pmc", BLOCKS), ("--pmc", BLOCKS, "--passes", "replay"), ("--gpu-metrics",)]
)
def test_no_permission_for_counters(options):
    denying = {"KERNTAP_CUPTI": str(program("tests/gpu/libcupti-without-permission.so"))}
    result = record(*options, env=denying)
    assert result.stdout == "3\n"
    assert "may not read the GPU's counters" in " ".join(result.stderr.split())
    assert "NVreg_RestrictProfilingToAdminUsers=0" in result.stderr
    assert rows(CAPTURE, "select count(end_ns) from kernels") == [(9,)]
    assert scalar(CAPTURE, "select count(*) from counters") == 0


@pytest.mark.parametrize("hertz", [1000, 10000])
def test_samples_give_each_kernel_its_share_of_peak(hertz):
    record(f"--gpu-metrics={hertz}", case=("known", 200))
    assert rows(CAPTURE, LOST) == []
    report = json.loads(kerntap("report", "--format", "json").stdout)
    add, crunch = (
        next(row for row in report["utilisation"] if row["label"] == name)
        for name in ("add", "crunch")
    )
    peak = scalar(CAPTURE, "select max(memory_bytes_per_second) from devices")
    read = 100 * 8 * ITEMS * add["launches"] / (add["total_ns"] / 1e9) / peak
    assert [add["memory_read"], add["memory_write"]] == pytest.approx([read, read / 2], abs=4)
    assert crunch["memory_read"] < 2 and crunch["sm_issue"] > 60


def test_gpu_metrics_line_up_with_the_kernels():
    record("--gpu-metrics=10000", case=("known", 200))
    assert rows(CAPTURE, LOST) == []
    assert scalar(CAPTURE, "select count(counted) from kernels") == 0
    during = """select avg(value) from kernels k join metrics m
                on m.time_ns - m.interval_ns >= k.start_ns and m.time_ns <= k.end_ns
                where k.name like '{}%' and m.name = '{}' and m.device = k.device"""
    assert scalar(CAPTURE, during.format("add", "memory_read")) > 45
    assert scalar(CAPTURE, during.format("crunch", "memory_read")) < 10
    assert scalar(CAPTURE, during.format("crunch", "sm_issue")) > 60
    assert (
        scalar(CAPTURE, "select max(value) from metrics where name like '%power' and unit = 'W'")
        > 20
    )
