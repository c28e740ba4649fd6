"""A rocprofv3 command line on a CUDA program gives rocprofv3's files."""

import csv
import sqlite3

from harness import kerntap, program


def table(name):
    with open(f"out/run_{name}.csv", newline="") as file:
        return list(csv.DictReader(file))


def profile(*flags):
    dispatch = [program("examples/dispatch/dispatch-cuda"), "--count", 200, "--items", 320]
    return kerntap("rocprofv3", *flags, "-d", "out", "-o", "run", "--", *dispatch)


def test_traces_and_statistics():
    result = profile("--runtime-trace", "--stats", "-T", "-S", "-f", "csv", "rocpd", "json")
    kernels = table("kernel_trace")
    assert [(row["Kernel_Name"], row["Grid_Size_X"]) for row in kernels] == [("tick", "320")] * 200
    total_ns = sum(int(row["End_Timestamp"]) - int(row["Start_Timestamp"]) for row in kernels)
    (stats,) = table("kernel_stats")
    assert (stats["Calls"], int(stats["TotalDurationNs"])) == ("200", total_ns)
    launches = {
        row["Correlation_Id"] for row in table("hip_api_trace") if "Launch" in row["Function"]
    }
    assert launches >= {row["Correlation_Id"] for row in kernels}
    assert "MEMORY_COPY_DEVICE_TO_HOST" in [row["Direction"] for row in table("memory_copy_trace")]
    database = sqlite3.connect("out/run_results.db")
    assert database.execute("select sum(duration) from kernels").fetchone() == (total_ns,)
    assert "ROCPROFV3 SUMMARY" in result.stderr


def test_counters():
    result = profile("--pmc", "sm__warps_launched.sum", "-f", "csv")
    values = [float(row["Counter_Value"]) for row in table("counter_collection")]
    assert values == [10] * 200, result.stderr
