"""What `record --continuous` costs, and what it still finds.

`mistral`, `graph` and `train` need an NVIDIA GPU, and take 7 minutes each. `size` takes an hour on
OpenCL. CONTINUOUS_SECONDS sets another length, CONTINUOUS_SMALL=1 smaller models, and
CONTINUOUS_CAPTURES a folder in which to keep the captures.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from bench.support.measure import BUILD, KERNTAP, ROOT, Command, Table, run, run_parts
from bench.support.recording import CAPTURE, RECORD, first_row

CONTINUOUS: Command = (*RECORD[:2], "-q", "--continuous", *RECORD[2:])
SECONDS = float(os.environ.get("CONTINUOUS_SECONDS", "0"))
KEPT = os.environ.get("CONTINUOUS_CAPTURES", "")
FULL_CAPTURE = CAPTURE.with_name("full.ktap")
PLANTED = "spin_kernel"
TURN_S, PLAIN_TURN_S, WEEK_S = 5, 1, 7 * 86400
MOST_ADDED_MB = 64

Turn = dict[str, float]


class Taker(Protocol):
    def __call__(self, line: str) -> Turn: ...


@contextmanager
def workload(recorder: Command, case: str) -> Iterator[Taker]:
    small = ["small"] * ("CONTINUOUS_SMALL" in os.environ)
    words = (*recorder, sys.executable, "-m", "bench.continuous.workload", case, *small)
    with subprocess.Popen(
        list(map(str, words)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": "0"},  # which makes processes more alike in speed
    ) as program:
        assert program.stdout

        def take(line: str) -> Turn:
            assert program.stdout
            print(line, file=program.stdin, flush=True)
            return dict(json.loads(program.stdout.readline()))

        yield take
    if program.returncode:
        raise RuntimeError(f"{words} exited with {program.returncode}")


def report(capture: Path) -> dict[str, Any]:
    return dict(json.loads(run((KERNTAP, "report", capture, "--format", "json")).stdout))


def mean_step_s(turns: list[Turn]) -> float:
    return sum(turn["seconds"] for turn in turns) / sum(turn["steps"] for turn in turns)


def shares(kernels: list[dict[str, Any]]) -> dict[str, float]:
    times = {k["name"]: k["total_ns"] or 0 for k in kernels if PLANTED not in k["name"]}
    return {name: 100 * ns / sum(times.values()) for name, ns in times.items()}


def cost(table: Table, case: str, plain: Taker, recorded: Taker) -> None:
    """The two take turns on the GPU. The driver counts its memory for all processes together."""
    plain("")
    alone = plain("1")
    recorded("")
    count = max(round((SECONDS or 300) / TURN_S), 1)
    turns = [(plain(f"{PLAIN_TURN_S}"), recorded(f"{TURN_S}")) for _ in range(count)]
    theirs, ours = ([pair[side] for pair in turns] for side in (0, 1))
    ratio = mean_step_s(ours) / mean_step_s(theirs)
    each = ", ".join(f"{mean_step_s([b]) / mean_step_s([a]):.3f}" for a, b in turns[:8])
    measured = f"{ratio:.3f} times {mean_step_s(theirs) * 1e3:.2f} ms over {count * TURN_S} s"
    table.add(f"{case}: the step", measured, "at most 1.01", ratio <= 1.01)
    table.add(f"{case}: its first turns", each)
    typical = [b["median_s"] / a["median_s"] for a, b in turns]
    spread = f"from {min(typical):.3f} to {max(typical):.3f}"
    table.add(f"{case}: a turn's median step", f"{statistics.median(typical):.3f} times, {spread}")
    added = {
        "GPU": [turn["gpu_mb"] - 2 * alone["gpu_mb"] for turn in ours],
        "host": [turn["host_mb"] - theirs[-1]["host_mb"] for turn in ours],
    }
    for where, mb in added.items():
        table.add(
            f"{case}: added {where} memory",
            f"{max(mb[: count // 4 + 1]):.0f} MB in the first quarter, {max(mb):.0f} MB to the end",
            f"at most {MOST_ADDED_MB} MB",
            max(mb) <= MOST_ADDED_MB,
        )


def accuracy(table: Table, case: str) -> None:
    scaled = shares(report(CAPTURE)["continuous"]["scaled"]["kernels"])
    full = shares(report(FULL_CAPTURE)["kernels"])
    top = sorted(full, key=lambda name: -full[name])[:10]
    worst = max(abs(full[name] - scaled.get(name, 0)) for name in top)
    table.add(f"{case}: the top shares", f"{worst:.2f} points off at most", "within 2", worst <= 2)


def slowdown(table: Table, case: str, planted_ns: int) -> None:
    (found_ns,) = first_row(
        f"SELECT min(end_ns) FROM step_times WHERE traced = 'slowdown' AND end_ns > {planted_ns}"
    )
    named = any(
        abs(change["time_ns"] - planted_ns) < 1e9 and PLANTED in (part["name"] or "")
        for change in report(CAPTURE)["changes"]
        for part in change["parts"]
    )
    when = f"traced after {(found_ns - planted_ns) / 1e9:.1f} s" if found_ns else "not found"
    measured = f"{when}, {'with' if named else 'without'} its kernel"
    table.add(f"{case}: a 20% slowdown", measured, "in 10 s, named", bool(found_ns) and named)


def on_gpu(case: str, table: Table, _repeats: int) -> None:
    """The three programs start side by side, and then have the GPU in turn."""
    with (
        workload((), case) as plain,
        workload((KERNTAP, "record", "-q", "-o", FULL_CAPTURE, "--"), case) as traced,
        workload(CONTINUOUS, case) as recorded,
    ):
        cost(table, case, plain, recorded)
        recorded(f"{random.uniform(0, TURN_S)}")
        planted_ns = round(recorded("10 slow")["start_s"] * 1e9)
        traced("")
        traced(f"{TURN_S}")
    accuracy(table, case)
    slowdown(table, case, planted_ns)
    for capture in (CAPTURE, FULL_CAPTURE) if KEPT else ():
        shutil.copy(capture, Path(KEPT, f"{case}-{capture.name}"))


def size(table: Table, _repeats: int) -> None:
    """Windows are closest at the start of a run, so a shorter one overstates the week."""
    seconds = SECONDS or 3600
    steps = BUILD / "tests/collect/steady_steps", seconds, "layers=500", "work=10000"
    count = int(run((*CONTINUOUS, *steps)).stdout)
    size_mb = CAPTURE.stat().st_size / 1e6
    week_mb = size_mb * WEEK_S / seconds
    measured = f"{week_mb:.0f} MB, from {size_mb:.2f} MB for {count:,} steps in {seconds:.0f} s"
    table.add("a week of steps of 1,002 kernels", measured, "under 1 GB", week_mb < 1000)


if __name__ == "__main__":
    parts = {case: partial(on_gpu, case) for case in ("mistral", "graph", "train")}
    sys.exit(run_parts("Continuous recording", __doc__, {**parts, "size": size}, ["size"]))
