"""What the ROCm back end costs, on the test double of rocprofiler-sdk.

The double launches and completes a kernel on one thread, so that thread's time with kerntap, less its
time without, is the back end's whole cost, and some of the double's own for calling it.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from measure import BUILD, Run, Table, interleaved, run

DOUBLE = BUILD / "tests/rocm/new"
KERNTAP = DOUBLE / "bin/kerntap"
PROGRAM = DOUBLE / "bin/dispatch_double"
BURST = 1_000_000
# As in AMD's study of output sizes: 28 counters, 380 values a dispatch, 35.4 million in all.
INSTANCES = {f"C{i}": 14 if i < 16 else 13 for i in range(28)}
DISPATCHES = 93_158
MACHINE = ["gpu gfx942", *(f"counter {name} {name} {count}" for name, count in INSTANCES.items())]
ENV = {"ROCM_PATH": str(DOUBLE), "SDK_MACHINE": ";".join(MACHINE)}


def record(capture: Path, count: int, *flags: str) -> Run:
    return run(
        [KERNTAP, "record", "-q", "-o", capture, *flags, "--", PROGRAM, "--count", count], ENV
    )


def require_rows(capture: Path, table: str, wanted: int) -> None:
    sql = f"select count(*) as n, (select count(*) from losses where kind != 'clock_repair') as lost from {table}"
    (row,) = json.loads(run([KERNTAP, "query", capture, sql, "--format", "json"]).stdout)
    if row != {"n": wanted, "lost": 0}:
        raise RuntimeError(f"{table} should have {wanted} rows and no losses, not {row}")


def launch_ns(result: Run) -> float:
    (us,) = re.findall(r"([\d.]+) us per launch", result.stderr)
    return float(us) * 1000


def tracing(table: Table, capture: Path) -> None:
    ns = interleaved(
        {
            "alone": lambda: launch_ns(run([PROGRAM, "--count", BURST], ENV)),
            "paused": lambda: launch_ns(record(capture, BURST, "--start-paused")),
            "traced": lambda: launch_ns(record(capture, BURST)),
        },
        repeats=7,
    )
    require_rows(capture, "kernels", BURST)
    cost = ns["traced"] - ns["alone"]
    table.add("a dispatch in the double, with no tool", f"{ns['alone']:.0f} ns")
    table.add(
        "added by recording it and its launch call", f"{cost:.0f} ns", "under 200 ns", cost < 200
    )
    table.add("added during a pause", f"{ns['paused'] - ns['alone']:.0f} ns")


def counting(table: Table, capture: Path) -> None:
    peaks = []
    for count in (DISPATCHES // 4, DISPATCHES):
        result = record(capture, count, "--pmc", ",".join(INSTANCES))
        values = count * sum(INSTANCES.values())
        require_rows(capture, "counter_instances", values)
        peaks.append(result.peak_mb)
        size = f"{capture.stat().st_size / 1e6:.1f} MB"
        table.add(
            f"{values / 1e6:.1f} million counter values",
            f"{result.wall_s:.1f} s, peak {result.peak_mb:.0f} MB, capture {size}",
        )
    growth = peaks[1] / peaks[0]
    table.add("peak memory, for four times the values", f"{growth:.2f} times", "flat", growth < 1.1)


def main() -> int:
    table = Table("The ROCm back end, on the SDK's test double")
    with tempfile.TemporaryDirectory() as folder:
        tracing(table, Path(folder, "trace.ktap"))
        counting(table, Path(folder, "counters.ktap"))
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
