"""How much of a PyTorch program's GPU time gets its origin, how truly, and at what cost."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.support.measure import BUILD, KERNTAP, ROOT, Command, Table, chosen_parts, run
from bench.support.recording import SCRATCH

CAPTURES = Path(os.environ.get("ORIGINS_CAPTURES", SCRATCH.name)).resolve()
EAGER = ["gpt2", "resnet", "launch_bound", "generation"]
JOINED = "kernels left join origins using (pid, dispatch_id)"
STEP_STARTS = "select start_ns from regions where name = 'step' order by 1"
ROUNDS, DOUBLE_ROUNDS, STEPS_A_ROUND, FIRST_STEPS = 3, 15, 20, 10


def program(case: str, how: str) -> Command:
    return (sys.executable, "-m", "bench.origins.programs", case, how)


def recorder(name: str, *options: str) -> Command:
    return (KERNTAP, "record", "-q", "-o", CAPTURES / f"{name}.ktap", *options, "--")


def rows(name: str, sql: str) -> list[list[Any]]:
    found = run((KERNTAP, "query", CAPTURES / f"{name}.ktap", sql, "--format", "json")).stdout
    return [list(row.values()) for row in json.loads(found)]


def add_coverage(table: Table, case: str) -> None:
    """The loss is told by the line that computes it."""
    time = "total(end_ns - start_ns)"
    modelled = "phase is not 'optimizer' and coalesce(code, '') not like '%pow(2).mean()%'"
    ((named, placed, carried),) = rows(
        case,
        f"""select {time} filter (where operator not null and line) / {time},
            {time} filter (where {modelled} and module not null) / {time} filter (where {modelled}),
            1.0 * count(carried) / count(*)
            from {JOINED} where start_ns > ({STEP_STARTS} limit 1 offset 2)""",
    )
    table.add(f"{case}: GPU time with an operator and a line", f"{named:.2%}", "99%", named >= 0.99)
    table.add(f"{case}: with a module", f"{placed:.2%}", "95%", placed >= 0.95)
    table.add(f"{case}: launches whose names were carried", f"{carried:.0%}")
    sizes = [(CAPTURES / f"{name}.ktap").stat().st_size for name in (case, f"{case}-bare")]
    growth = sizes[0] / sizes[1] - 1
    table.add(f"{case}: the capture", f"{sizes[1]:,} bytes {growth:+.1%}", "10%", growth <= 0.1)


def add_agreement(table: Table, case: str, theirs: dict[str, Any]) -> None:
    kernels = f"{JOINED} where start_ns > ({STEP_STARTS} limit 1)"
    ours = [
        name for (name,) in rows(case, f"select operator from {kernels} order by correlation_id")
    ]
    # A kernel that only one of them saw shifts the rest, and so counts against kerntap.
    same = sum(a == b for a, b in zip(ours[::-1], theirs["operators"][::-1], strict=False))
    count = max(len(ours), len(theirs["operators"]))
    what = f"{case}: operators that equal torch.profiler's"
    table.add(what, f"{same:,} of {count:,}", "99.9%", same >= 0.999 * count)
    if theirs["flops"]:
        steps = len(rows(case, STEP_STARTS))
        ((flops,),) = rows(case, f"select total(flops) / {steps} from {kernels}")
        ratio = flops / theirs["flops"]
        table.add(
            f"{case}: FLOPs / FlopCounterMode's", f"{ratio:.4f}", "1%", abs(ratio - 1) <= 0.01
        )


def names(table: Table, cases: list[str]) -> None:
    """A case's runs go side by side, since none of them is timed."""
    with ThreadPoolExecutor(3) as pool:

        def start(command: Command, name: str) -> Any:
            env = {"TORCHINDUCTOR_CACHE_DIR": f"{SCRATCH.name}/{name}"}
            return pool.submit(run, command, env, ROOT)

        runs = {
            case: [
                start((*recorder(name, *options), *program(case, "steps")), name)
                for name, options in ((case, ()), (f"{case}-bare", ("--no-origins",)))
            ]
            + [start(program(case, "profiled"), case) for _ in range(case in EAGER)]
            for case in cases
        }
        for case in cases:
            results = [started.result() for started in runs[case]]
            add_coverage(table, case)
            if case in EAGER:
                add_agreement(table, case, json.loads(results[-1].stdout.splitlines()[-1]))


def take_turns(
    commands: Mapping[str, Command], rounds: int, env: Mapping[str, str]
) -> dict[str, list[float]]:
    """Each one's steps. The processes take turns, so that a drifting machine favours none."""
    processes = {
        name: subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
            env={**os.environ, **env},
        )
        for name, command in commands.items()
    }
    times: dict[str, list[float]] = {name: [] for name in processes}
    for turn in range(1 + rounds):
        for name, process in processes.items():
            assert process.stdin and process.stdout
            if turn:
                print(STEPS_A_ROUND, file=process.stdin, flush=True)
            line = process.stdout.readline()
            times[name] += map(float, line.split()) if turn else []
    for process in processes.values():
        process.communicate()
    return times


def stacks_on_double(table: Table) -> None:
    """Needs no GPU. The double's launches have fewer frames than CUDA's, and no callbacks' cost."""
    double = BUILD / "tests/doubles/cuda/libcuda.so.1"
    env = {
        "KERNTAP_CUPTI": str(double),
        "LD_LIBRARY_PATH": str(double.parent),
        "DOUBLE_CHIP": "GH100",
        "PYTHONPATH": str(ROOT / "tests/agent/origins"),
    }
    model = (ROOT / ".venv/pytorch/bin/python", "-m", "bench.origins.on_double")
    commands = {
        "recorded": (*recorder("double"), *model),
        "stacks": (*recorder("double-stacks", "--launch-stacks"), *model),
    }
    times = take_turns(commands, DOUBLE_ROUNDS, env)
    ((count,),) = rows("double-stacks", "select count(*) from launch_stacks")
    launches = count / (FIRST_STEPS + len(times["stacks"]))
    plain, stacks = (statistics.median(times[name]) * 1e6 / launches for name in commands)
    table.add(
        f"on the double, a launch's CPU time, of {launches:.0f} a step",
        f"{plain:.2f} us recorded; --launch-stacks adds {stacks - plain:.2f}",
    )


def cost(table: Table) -> None:
    recorders = {
        "plain": (),
        "--no-origins": recorder("cost-bare", "--no-origins"),
        "recorded": recorder("cost"),
        "--pytorch": recorder("cost-operators", "--pytorch"),
        "--launch-stacks": recorder("cost-stacks", "--launch-stacks"),
    }
    model = program("launch_bound", "turns")
    times = take_turns({name: (*words, *model) for name, words in recorders.items()}, ROUNDS, {})
    step = {name: statistics.median(seconds) for name, seconds in times.items()}
    for name, seconds in times.items():
        mean = statistics.mean(seconds)
        table.add(f"a step, {name}", f"{step[name] * 1e3:.2f} ms; mean {mean * 1e3:.2f}")
    for name, base, most in (
        ("recorded", "--no-origins", 1.02),
        ("--pytorch", "plain", 1.25),
        ("--launch-stacks", "plain", 1.3),
    ):
        ratio = step[name] / step[base]
        table.add(f"{name} / {base}", f"{ratio:.3f}", f"{most}", ratio <= most)


if __name__ == "__main__":
    parts = chosen_parts(__doc__, [*EAGER, "graphed", "compiled", "cost", "double"])
    figures = Table("Origins")
    names(figures, [part for part in parts if part not in ("cost", "double")])
    if "cost" in parts:
        cost(figures)
    if "double" in parts:
        stacks_on_double(figures)
    sys.exit(figures.finish())
