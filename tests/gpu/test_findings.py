"""Each finding appears for its faulty example only. Prints the estimated and the measured gain."""

import json

import pytest
from harness import kerntap, program, scalar

DURATION = "gpu__time_duration.sum"
OPTIONS = {
    "launch_bound": [],
    "needless_sync": [],
    "pageable_copies": [],
    "tiny_copies": [],
    "allocation_in_loop": [],
    "low_occupancy": [],
    "small_grid": [],
    "memory_bound": ["--pmc", f"dram__bytes_read.sum,dram__bytes_write.sum,{DURATION}"],
    "lock_contention": ["--locks"],
}


def record(kind, *twin):
    """The savings by finding and the example's time, in milliseconds, and the report."""
    example = program("examples/findings/findings-cuda")
    result = kerntap("record", *OPTIONS[kind], "--", example, kind, *twin)
    report = json.loads(kerntap("report", "--format", "json").stdout)
    took_ms = float(result.stdout.split()[0])
    if kind == "memory_bound":  # the program's own clock includes the cost of counting
        kernels = [(kernel["short_name"], kernel["count"]) for kernel in report["kernels"]]
        assert [count for _, count in kernels] == [10], kernels
        mean_ns = scalar("kerntap.ktap", f"select avg(value) from counters where name='{DURATION}'")
        took_ms = (mean_ns or 0) * 10 / 1e6
    return {f["kind"]: f["saving_ns"] / 1e6 for f in report["findings"]}, took_ms, result.stderr


@pytest.mark.parametrize("kind", OPTIONS)
def test_finding(kind, capsys):
    faulty, faulty_ms, faulty_report = record(kind)
    fixed, fixed_ms, fixed_report = record(kind, "fixed")
    with capsys.disabled():
        print(
            f"\n{kind}: {faulty_ms:.1f} ms, fixed {fixed_ms:.1f} ms;"
            f" estimated gain {faulty.get(kind, float('nan')):.1f} ms,"
            f" measured {faulty_ms - fixed_ms:.1f} ms; found {list(faulty)}, then {list(fixed)}"
        )
    assert kind in faulty, faulty_report
    assert kind not in fixed, fixed_report
    assert 0.5 < faulty[kind] / (faulty_ms - fixed_ms) < 2, faulty_report + fixed_report


def test_diff_tells_a_slower_kernel_from_noise():
    example = program("examples/findings/findings-cuda")
    for name, twin in (("first", ["fixed"]), ("second", ["fixed"]), ("slow", [])):
        kerntap("record", "-q", "-o", name, "--", example, "low_occupancy", *twin)
    same = kerntap("diff", "first", "second", "--fail-over", "10", status=None)
    assert same.returncode == 0, same.stdout + same.stderr
    slower = kerntap("diff", "first", "slow", "--fail-over", "10", "--format", "json", status=3)
    assert "move<uint4>" in json.loads(slower.stdout)["changes"][0]["name"]
