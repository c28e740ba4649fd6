"""The ROCm back end's counters and replay, on the test double of rocprofiler-sdk.

Unless told otherwise, the double gives counter number n (from 1) the value n * width + instance.
"""

import csv
import json
import re
import signal
from collections import defaultdict
from pathlib import Path

import pytest
import rocm_double
from harness import rows, run, scalar, shared
from rocm_double import (
    HIDDEN,
    NO_COUNTERS,
    ONE_GPU,
    POP,
    PUSH,
    READS_ZERO,
    command,
    level_file,
    make_machine,
    record,
    script,
)

RUN = "run.ktap"
# A and B cannot be counted together.
COUNTERS = ["set block_limit 1", "counter A SQ 2", "counter B SQ", "counter C TCC 3"]
MACHINE = [*COUNTERS, *ONE_GPU]
both_versions = pytest.mark.parametrize("version", ["new", "old"])


def measured():
    return rows(
        RUN, "select dispatch_id, name, value from counters where value not null order by 1, 2"
    )


def of_width(dispatch, width, names="ABC"):
    values = {"A": 2 * width + 1, "B": 2 * width, "C": 9 * width + 3}
    return [(dispatch, name, values[name]) for name in names]


def runs(*widths):
    return [f"run 1 1 1 0 {width}" for width in widths]


@both_versions
def test_each_instance_is_kept(version):
    record([*MACHINE, *runs(100)], "--pmc", "B,C", version=version)
    assert rows(RUN, "select name, instance, value from counter_instances order by 1, 2") == [
        ("B", None, 200),
        *[("C", i, 300 + i) for i in range(3)],
    ]
    assert rows(RUN, "select kernel, global_size, device from counted") == [
        ("axpy(float*, int)", 100, 1)
    ]
    assert scalar(RUN, "select counted from kernels") == 1
    assert scalar(RUN, "select count(*) from losses") == 0


@both_versions
def test_passes_rotate_or_rerun(version):
    lines = [*MACHINE, *runs(10, 20, 30)]
    record(lines, "--pmc", "A,B,C", version=version)
    assert measured() == of_width(1, 10, "AC") + of_width(2, 20, "B") + of_width(3, 30, "AC")
    record(lines, "--pmc", "A,B,C", "--passes", "rerun", version=version)
    assert measured() == of_width(1, 10) + of_width(2, 20) + of_width(3, 30)
    assert scalar(RUN, "select count(*) from kernels") == 3


def test_filters_and_no_trace():
    lines = [*MACHINE, "load 2 8 other", *runs(10, 20, 30), "run 2", "copy 2 0 1 8"]
    record(
        lines, "--pmc", "B", "--kernel-include", "^axpy", "--kernel-launches", "2-", "--no-trace"
    )
    assert measured() == of_width(2, 20, "B") + of_width(3, 30, "B")
    assert rows(RUN, "select dispatch_id from kernels") == [(2,), (3,)]
    assert scalar(RUN, "select count(*) from copies") == 0


def test_kernels_that_a_filter_leaves_out_are_marked_as_run_alone():
    record(
        [*MACHINE, "load 2 8 other", *runs(10), "run 2"], "--pmc", "B", "--kernel-include", "axpy"
    )
    assert measured() == of_width(1, 10, "B")
    assert rows(RUN, "select counted from kernels") == [(1,), (1,)]


@both_versions
@pytest.mark.unsanitized("ASan's allocator stays locked in a child forked while a thread starts")
def test_forked_children_count_and_exit(version):
    steps = ["start", "fork", "load 1 8 k", *runs(10), "fork-helper", *runs(20)]
    record([*COUNTERS, "gpu gfx942", *steps], "--pmc", "B", version=version)
    assert measured() == of_width(1, 10, "B") + of_width(2, 20, "B")


@pytest.mark.parametrize("switch", ["--delay", "--duration"])
def test_counting_is_switched_only_between_dispatches(switch):
    steps = ["launch 1 1 1 0 10", "sleep 600", "complete 0 5000 1000", "sleep 100"]
    record([*MACHINE, *steps], "--pmc", "B", switch, "300ms")
    assert scalar(RUN, "select count(*) from losses where reason like '%ROCm%'") == 0


def test_amds_opencl_leaves_the_trace_to_the_opencl_back_end():
    run("cc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libamdocl64.so", "-o", "cl.so")
    record([*MACHINE, *runs(10)], "--pmc", "B", env={"LD_PRELOAD": str(Path("cl.so").resolve())})
    assert measured() == of_width(1, 10, "B")
    assert scalar(RUN, "select count(*) from kernels") == 0


def test_basic_says_what_bounds_a_kernel():
    names = ["FETCH_SIZE", "WRITE_SIZE", "VALUBusy", "MfmaUtil"]
    values = "FETCH_SIZE=3000 WRITE_SIZE=1160 VALUBusy=10 MfmaUtil=0"  # KiB, in 1 us
    lines = [
        *(f"counter {n} {n}" for n in names),
        *ONE_GPU,
        f"run 1 1 1 0 64 1 1 64 1 1 0 0 0 {values}",
    ]
    record(lines, "--pmc", "basic")
    assert scalar(RUN, "select memory_bytes_per_second from devices where device = 1") == 5324.8e9
    report = json.loads(command("report", RUN, "--format", "json").stdout)
    assert [kernel["bound"] for kernel in report["counters"]] == ["memory"]


def test_catalog_lists_plans_and_refuses():
    program = script([*COUNTERS, "counter SQ_WAVES SQ", *ONE_GPU, "exit 9"])
    assert re.search(r"SQ_WAVES +rocm +A counter of", command("counters", "^SQ").stdout)
    assert "gfx942: 3 counters in 2 passes" in command("counters", "--pmc", "A,B,C").stdout
    assert "try: SQ_WAVES" in command("record", "--pmc", "SQ_WAVE", "--", *program, status=2).stderr


def test_machine_without_counters_is_refused_with_the_cause():
    result = record([*COUNTERS, f"gpu gfx803 80003 {NO_COUNTERS}", "start"], "--pmc", "A", status=1)
    assert "no visible AMD GPU has counters" in result.stderr


def counted_gpus():
    return [device - 1 for (device,) in rows(RUN, "select distinct device from counted order by 1")]


def test_hidden_and_unsupported_gpus_are_traced_but_not_counted():
    gpus = [f"gpu gfx942 90402 {HIDDEN}", f"gpu gfx803 80003 {NO_COUNTERS}"]
    result = record([*gpus, *MACHINE, *[f"run 1 {n}" for n in (1, 2, 3)] * 2], "--pmc", "B")
    assert counted_gpus() == [2]
    assert result.stderr.count("GPU 0 (gfx942) is traced but not counted: it is not visible") == 1
    assert result.stderr.count("GPU 1 (gfx803) is traced but not counted: rocprofiler-sdk") == 1


@pytest.mark.parametrize(
    ("variables", "visible"),
    [
        ({}, [0, 1, 2]),
        ({"ROCR": "2,0"}, [0, 2]),
        ({"ROCR": "2 0", "HIP": "0"}, [2]),
        ({"ROCR": "GPU-00000000000000a2,2", "CUDA": "0"}, [1]),
        ({"ROCR": "-1,1", "HIP": "1"}, [1]),
        ({"HIP": "1", "CUDA": "2", "ORDINAL": "0"}, [1]),
        ({"CUDA": "2,7", "ORDINAL": "0"}, [2]),
        ({"HIP": "", "ORDINAL": "0"}, [0]),
    ],
)
def test_visible_devices_where_the_sdk_does_not_say(variables, visible):
    make_machine(*[(90402, "auto")] * 3)
    env = {
        "GPU_DEVICE_ORDINAL" if name == "ORDINAL" else f"{name}_VISIBLE_DEVICES": value
        for name, value in variables.items()
    }
    lines = ["gpu gfx942", "gpu gfx942", *MACHINE, "run 1 1", "run 1 2", "run 1 3"]
    record(lines, "--pmc", "B", version="old", env=env)
    assert counted_gpus() == visible


def test_zero_counters_at_the_auto_level():
    """GPU 0 is sound, 1 is gated, 2 is an older chip whose zeros are true, and 3 is hidden."""
    make_machine((110000, "profile_standard"), (120001, "auto"), (90402, "auto"), (110000, "auto"))
    gpus = ["gpu gfx1100 110000", f"gpu gfx1201 120001 {READS_ZERO}"]
    gpus += [f"gpu gfx942 90402 {READS_ZERO}", f"gpu gfx1100 110000 {HIDDEN}"]
    lines = [*COUNTERS, *gpus, *ONE_GPU[1:], "run 1 1", "run 1 2", "run 1 2", "run 1 3"]
    env = {"HIP_VISIBLE_DEVICES": "0,1,2"}
    remedy = f"echo profile_standard | sudo tee {level_file(2).resolve()}"

    result = record(lines, "--pmc", "B", env=env)
    assert re.findall(r"GPU \d \(\w+\) is at", result.stderr) == ["GPU 1 (gfx1201) is at"]
    assert remedy in result.stderr
    assert rows(RUN, "select value from counters") == [(2048,), (None,), (None,), (0,)]
    assert scalar(RUN, "select sum(count) from losses where reason like '%not measured%'") == 2
    assert level_file(2).read_text() == "auto\n"
    assert "performance level" not in record(lines, env=env).stderr

    doctor = command("doctor", env=env, status=1).stdout
    assert re.findall(r"(\w+) +ROCm +GPU (\d)", doctor) == [
        ("ok", "0"),
        ("BROKEN", "1"),
        ("ok", "2"),
        ("absent", "3"),
    ]
    assert remedy in doctor
    assert "has 3 counters for gfx1100, gfx1201, gfx942" in doctor
    assert "has never run on an AMD GPU" in doctor


def test_crash_counts_what_was_not_read():
    lines = [*MACHINE, *runs(10), "launch", "launch", f"raise {signal.SIGSEGV}"]
    record(lines, "--pmc", "B", status=128 + signal.SIGSEGV)
    assert measured() == of_width(1, 10, "B")
    assert scalar(RUN, "select sum(count) from losses where kind = 'counters'") == 2


def test_more_values_than_a_record_holds():
    names = [f"N{i}" for i in range(20)]
    record([*(f"counter {n} {n} 1000" for n in names), *ONE_GPU, "run"], "--pmc", ",".join(names))
    assert scalar(RUN, "select count(*) from counter_instances") == 20000
    assert scalar(RUN, "select count(*) from counters") == 20


def long_table(file):
    """The values of each dispatch, by counter."""
    dispatches = defaultdict(dict)
    for row in csv.DictReader(file):
        dispatches[row["Dispatch_Id"]][row["Counter_Name"]] = [float(row["Counter_Value"])]
    return list(dispatches.values())


def wide_table(file):
    return [
        {"TCC_WRITE": [float(v) for name, v in row.items() if name.startswith("TCC_WRITE[")]}
        for row in csv.DictReader(file)
    ]


@pytest.mark.parametrize(
    ("read", "name", "count", "total"),
    [
        (long_table, "lds_counter_collection.csv", 1338, 129101342766),
        (long_table, "prefill_counter_collection.csv", 540, None),
        (wide_table, "vcopy_wide_pmc_perf.csv", 384, 393216),
    ],
)
def test_real_counters_come_back(read, name, count, total):
    with shared(f"data/rocprofv3/{name}").open() as file:
        dispatches = read(file)
    lines = [f"counter {name} {name} {len(values)}" for name, values in dispatches[0].items()]
    lines += ONE_GPU
    for dispatch in dispatches:
        values = (f"{name}={','.join(map(repr, values))}" for name, values in dispatch.items())
        lines.append(f"run 1 1 1 0 64 1 1 64 1 1 0 0 0 {' '.join(values)}")
    record(lines, "--pmc", ",".join(dispatches[0]))
    ordered = "select value from counter_instances order by dispatch_id, name, instance"
    values = [value for (value,) in rows(RUN, ordered)]
    assert values == [
        v for dispatch in dispatches for key in sorted(dispatch) for v in dispatch[key]
    ]
    assert len(values) == count
    assert total in (None, sum(values))


REPLAYS = "select kind, name, status, passes, dispatches, reason from replays"
GRAPH = "run 1 1 1 0 30 1 1 1 1 1 0 0 1"


def test_kernel_replay():
    lines = [*MACHINE, *runs(10), "decline 1", *runs(20), GRAPH, *runs(40)]
    record(lines, "--pmc", "A,C", "--pmc", "B,C", "--passes", "replay")
    declined = of_width(2, 20, "AC") + of_width(3, 30, "BC")
    assert measured() == of_width(1, 10) + declined + of_width(4, 40)
    replays = rows(RUN, REPLAYS)
    assert [row[2:4] for row in replays] == [
        ("replayed", 2),
        *[("declined", 1)] * 2,
        ("replayed", 2),
    ]
    assert ("could not save" in replays[1][5], "graphs" in replays[2][5]) == (True, True)
    # The program sees each kernel once, and a later pass would have taken longer.
    assert rows(RUN, "select end_ns - start_ns from kernels") == [(1000,)] * 4
    assert rows(RUN, "select kind, count from losses") == [("counters", 2)]
    assert "lack some or all counters" in scalar(RUN, "select reason from losses")


@pytest.mark.parametrize("flags", ["--passes replay --no-trace", "--range-replay"])
@pytest.mark.parametrize("call", ["hipMallocManaged", "hipMallocAsync"])
def test_replay_is_declined_once_there_is_memory_that_is_not_restored(flags, call):
    step = ["range-begin step", *runs(10), "range-end"]
    lines = [*MACHINE, *step, "control 0", f"call HIP_RUNTIME_API {call}", "control 1", *step]
    record(lines, "--pmc", "A,B", *flags.split())
    first, second = rows(RUN, REPLAYS)
    assert (first[2:4], second[2:4]) == (("replayed", 2), ("declined", 1))
    assert call in second[5]
    assert measured() == of_width(1, 10, "AB") + of_width(2, 10, "A")


@pytest.mark.parametrize(("version", "machine"), [("old", []), ("new", ["set no_replay"])])
def test_without_the_replay_service_passes_take_turns(version, machine):
    lines = [*machine, *MACHINE, *runs(10, 20)]
    result = record(lines, "--pmc", "A,B", "--passes", "replay", version=version)
    assert "has no kernel replay" in result.stderr
    assert measured() == of_width(1, 10, "A") + of_width(2, 20, "B")
    assert [row[2] for row in rows(RUN, REPLAYS)] == ["declined"] * 2


@pytest.mark.parametrize(
    ("flags", "begin", "end"),
    [
        (["--range-replay"], "range-begin step", "range-end"),
        (["--replay-marker", "^st"], f"roctx {PUSH} 0 step", f"roctx {POP}"),
    ],
)
def test_range_replay(flags, begin, end):
    record([*MACHINE, *runs(10), begin, *runs(20, 30), end, *runs(40)], "--pmc", "A,B,C", *flags)
    assert measured() == of_width(2, 20) + of_width(3, 30)
    assert rows(RUN, REPLAYS) == [("range", "step", "replayed", 2, 2, None)]
    assert rows(RUN, "select counted from kernels") == [(1,)] * 4


@pytest.mark.parametrize(
    ("inside", "status", "reason"),
    [
        ([], "declined", "no dispatch"),
        (["run", "run 1 1 2"], "declined", "second queue"),
        ([GRAPH], "declined", "graph"),
        (["run", "decline 12"], "declined", "allocated or freed"),
        (["run", "decline 99"], "declined", "newer than"),
        (["run", "decline 0 3"], "diverged", "differs"),
        (["run", "exit 0"], "declined", "exited"),
    ],
)
def test_range_outcomes(inside, status, reason):
    record([*MACHINE, "range-begin step", *inside, "range-end"], "--pmc", "A,B", "--range-replay")
    (row,) = rows(RUN, REPLAYS)
    assert (row[1], row[2]) == ("step", status)
    assert reason in row[5]


def test_range_without_the_service_is_counted_in_turns():
    lines = [*MACHINE, *runs(10), "range-begin step", *runs(20, 30), "range-end"]
    record(lines, "--pmc", "A,B", "--range-replay", version="old")
    assert measured() == of_width(2, 20, "A") + of_width(3, 30, "B")
    assert "has no range replay" in rows(RUN, REPLAYS)[0][5]


def written(folder):
    with Path(f"{folder}/run_counter_collection.csv").open() as file:
        table = list(csv.DictReader(file))
    return sorted(
        (int(r["Dispatch_Id"]), r["Counter_Name"], float(r["Counter_Value"])) for r in table
    )


@pytest.mark.parametrize("how", [[], ["--replay-mode", "kernel", "--kernel-replay-beta-enabled"]])
def test_rocprofv3_plans_a_set_that_needs_two_passes(how):
    flags = ["--pmc", "A", "B,C", "-o", "run", "-f", "csv", "json", "rocpd", *how]
    rocm_double.rocprofv3([*MACHINE, *runs(10, 20)], *flags)
    assert written(".") == of_width(1, 10) + of_width(2, 20)
    for name in ["run_results.json", "run_results.db"]:
        command("import", name, "-o", RUN)
        assert measured() == written(".")


def test_rocprofv3_gpu_line():
    Path("in.txt").write_text("pmc: B\ngpu: 1\n")
    lines = ["gpu gfx942", *MACHINE, "run 1 1", "run 1 2 1 0 10"]
    rocm_double.rocprofv3(lines, "-i", "in.txt", "-o", "run", "-f", "csv")
    assert written("pmc_1") == of_width(2, 10, "B")


def test_rocprofv3_takes_amds_own_input_files():
    legacy = shared("data/rocprofv3/input_legacy.txt")
    names = legacy.read_text().splitlines()[0].split()[1:]
    machine = [f"counter {name} {name.split('_')[0]}" for name in names]
    kernels = ["load 2 8 divide_kernel", "load 3 8 multiply_kernel"]
    lines = [*machine, *ONE_GPU, *kernels, *["run 1", "run 2", "run 3"] * 7]
    for path in [legacy, shared("data/rocprofv3/input_jobs.yml")]:
        rocm_double.rocprofv3(lines, "-i", path, "-o", "run", "-f", "csv")
    assert len(written("pmc_1")) == 21 * len(names)
    assert [[row[0] for row in written(f"pass_{n}")] for n in (1, 2, 4)] == [
        [2, 5, 8, 11, 14, 17],
        [5, 6, 8, 9],
        [2, 5, 8, 11, 14, 17, 20],
    ]


def test_rocprofv3_device_qualifier():
    lines = ["gpu gfx942", *MACHINE, "run 1 1 1 0 10", "run 1 2 1 0 20"]
    names = ["A:device=1", "C:device=0", "C:device=1"]
    rocm_double.rocprofv3(lines, "--pmc", *names, "-o", "run", "-f", "csv")
    assert written(".") == of_width(1, 10, "C") + of_width(2, 20, "AC")


def test_rocprofv3_extra_counters():
    Path("more.yaml").write_text("rocprofiler-sdk:\n  counters:\n    - name: MINE\n")
    flags = ["-E", "more.yaml", "--pmc", "MINE", "-o", "run", "-f", "csv"]
    rocm_double.rocprofv3([*MACHINE, *runs(10)], *flags)
    assert written(".") == [(1, "MINE", 40)]


@pytest.mark.parametrize(("flag", "kept"), [([], [1]), (["--selected-regions-ref-count"], [1, 2])])
def test_rocprofv3_counts_resumes(flag, kept):
    steps = ["control 0", "control 1", "control 1", "run", "control 0", "run", "control 0", "run"]
    flags = ["--selected-regions", *flag, "--pmc", "B", "-o", "run", "-f", "csv"]
    rocm_double.rocprofv3([*MACHINE, *steps], *flags)
    assert [row[0] for row in written(".")] == kept


@pytest.mark.parametrize(
    ("variable", "flags"),
    [("OMPI_COMM_WORLD_RANK", []), ("MINE", ["--mpi-world-rank-variable", "MINE"])],
)
def test_rocprofv3_records_the_chosen_ranks_and_runs_all_alike(variable, flags):
    line = " ".join(map(str, script([*MACHINE, *runs(10)])))
    flags = [
        *flags,
        "--profile-mpi-ranks",
        "0,2-3",
        "--pmc",
        "A",
        "B",
        "-d",
        "r%rank%",
        "-o",
        "run",
    ]
    for rank in range(3):
        program = ["sh", "-c", f"echo ${{KERNTAP_SOCKET:+recorded}}; {line}"]
        said = command("rocprofv3", *flags, "-f", "csv", "--", *program, env={variable: str(rank)})
        assert said.stdout == ("\n" if rank == 1 else "recorded\n") * 2
    assert not Path("r1").exists()
    assert written("r0") == written("r2") == of_width(1, 10, "AB")
