"""`kerntap window` on a 25-hour DCPerf folder beside pandas, and what `record --monitor` costs."""

import sys
import tempfile
from pathlib import Path

from measure import KERNTAP, SHARED, Command, Table, interleaved, run

# Prints how long reading takes, without starting Python or importing pandas.
PANDAS = """
import pathlib, sys, time, pandas
started = time.perf_counter()
paths = pathlib.Path(sys.argv[1]).glob("*.csv")
tables = [pandas.read_csv(path, index_col=False) for path in paths]
print(time.perf_counter() - started)
"""
MONITOR_SECONDS = 20


def measure_window(table: Table, scratch: Path) -> None:
    run([sys.executable, SHARED / "tools/make_benchmark_metrics.py", scratch, "long25h"])
    folder = scratch / "benchmark_metrics_long25h"
    ours: Command = [KERNTAP, "window", folder]
    theirs: Command = [sys.executable, "-c", PANDAS, folder]
    seconds = interleaved(
        {"kerntap": lambda: run(ours).wall_s, "pandas": lambda: float(run(theirs).stdout)}, 7
    )
    peak_mb, pandas = run(ours).peak_mb, run(theirs)
    table.add(
        "`window` on 25 hours",
        f"{seconds['kerntap']:.3f} s",
        "under 0.5 s",
        seconds["kerntap"] < 0.5,
    )
    table.add("its peak memory", f"{peak_mb:.0f} MB", "under 64 MB", peak_mb < 64)
    table.add(
        "pandas, `read_csv` alone",
        f"{seconds['pandas']:.3f} s",
        "kerntap is no slower",
        seconds["kerntap"] <= seconds["pandas"],
    )
    table.add("pandas, the whole process", f"{pandas.wall_s:.2f} s, {pandas.peak_mb:.0f} MB")


def measure_monitor(table: Table, scratch: Path) -> None:
    def percent(*options: str) -> float:
        record: Command = [KERNTAP, "record", "--quiet", "-o", scratch / "idle.ktap", *options]
        return 100 * run([*record, "--", "sleep", MONITOR_SECONDS]).cpu_s / MONITOR_SECONDS

    plain, monitored = percent(), percent("--monitor")
    added = monitored - plain
    table.add("what `--monitor` adds", f"{added:.3f}% of a core", "under 0.2%", added < 0.2)
    table.add(
        f"all of `record` for {MONITOR_SECONDS} s, start-up included",
        f"{monitored:.3f}% with it, {plain:.3f}% without",
    )


def main() -> int:
    table = Table("Machine metrics")
    with tempfile.TemporaryDirectory() as scratch:
        measure_window(table, Path(scratch))
        measure_monitor(table, Path(scratch))
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
