import csv
import io
import json
import os
import sys
from pathlib import Path

import pytest
from harness import KERNTAP, ROOT, kerntap, program, rows, run, scalar
from jobs import COST, EXTRA, SYSTEM_PYTHON, WORK, mpirun, rank_program, save_job
from made_up import MS, Program, findings, summary


def column(report, name):
    return [row[name] for row in report["ranks"]]


def straggler(report):
    return [(row["rank"], row["activity"]) for row in report["ranks"] if row["straggling"]]


def lost(report):
    return "\n".join(loss["reason"] for loss in report["losses"] if loss["kind"] == "ranks")


@pytest.mark.parametrize("inside", [True, False])
def test_open_mpi(inside):
    job, record = [program("tests/analyze/mpi_job"), 2, -1], [KERNTAP, "record", "--"]
    result = run(*([*mpirun(4), *record] if inside else [*record, *mpirun(4)]), *job)
    assert result.stdout == "sum 6, passed 3\n"
    names = [f"kerntap.rank{rank}.ktap" for rank in range(4)] if inside else ["kerntap.ktap"]
    assert sorted(os.listdir()) == names
    assert result.stderr.count("next: kerntap view") == 1
    report = summary()
    assert column(report, "rank") == [0, 1, 2, 3]
    assert set(column(report, "state")) == {"ok"}
    assert column(report, "collectives") == [11] * 4  # the odd ranks' own barrier is not among them
    assert straggler(report) == [(2, "load")]
    assert report["ranks"][2]["delay_ns"] > 250 * MS
    calls = {call["name"]: call["count"] for call in report["calls"]}
    once = dict.fromkeys(["MPI_Init", "MPI_Sendrecv", "MPI_Finalize"], 4)
    assert calls == {"MPI_Allreduce": 40, "MPI_Barrier": 2, **once}


def test_mpi_loaded_privately_as_python_does():
    library = program("tests/analyze/libmpi_job_module.so")
    script = f"import ctypes; ctypes.CDLL({str(library)!r}).run_job(-1, -1)"
    kerntap("record", "--", *mpirun(2), sys.executable, "-c", script)
    assert scalar("kerntap.ktap", "select count(*) from calls where name = 'MPI_Allreduce'") == 20


def test_a_stragglers_line_of_python():
    Path("job.py").write_text(f"""import ctypes, time
mpi = ctypes.CDLL({str(program("tests/analyze/libmpi_job_module.so"))!r})
rank = mpi.begin_job()
for _ in range(8):
    time.sleep(0.2 * rank)
    mpi.meet()
mpi.end_job()
""")
    screen = kerntap("record", "--", *mpirun(2), sys.executable, "job.py").stderr
    assert straggler(summary()) == [(1, "<module> (job.py:5)")], screen


@pytest.mark.parametrize("version", [3, 4])
def test_calls_with_large_counts(version):
    """mpi4py uses these wherever it finds them. Debian's Open MPI has none, so MPI is made up."""
    source = "int PMPI_Init(void) { return 0; }"
    source += "int PMPI_Send(void *data, int count) { return 100 + count; }"
    source += "int PMPI_Send_c(void *data, long count) { return 200 + (count >> 32); }" * (
        version > 3
    )
    Path("mpi.c").write_text(source)
    run("cc", "-shared", "-fPIC", "-o", "mpi.so", "mpi.c")
    script = """import ctypes
mpi, send = ctypes.CDLL("./mpi.so"), ctypes.CDLL(None).MPI_Send_c
print([send(None, ctypes.c_long(count), 0, 0, 0, 0) for count in (5, 1 << 32)])"""
    result = kerntap("record", "--collectives", "--", sys.executable, "-c", script)
    assert json.loads(result.stdout) == {3: [105, 2], 4: [200, 201]}[version]
    assert rows("kerntap.ktap", "select name from calls") == [("MPI_Send",)] * {3: 1, 4: 2}[version]


def test_a_rank_that_dies_under_mpirun():
    run(*mpirun(3), KERNTAP, "record", "--", program("tests/analyze/mpi_job"), 0, 1, status=None)
    report = summary()
    assert column(report, "rank") == [0, 1, 2]
    assert (report["ranks"][1]["state"], report["ranks"][1]["collectives"]) == ("crashed", 6)
    assert "crashed: killed by SIGKILL" in lost(report)


@pytest.mark.parametrize("inside", [True, False])
def test_torchrun_with_gloo(inside):
    torchrun = [SYSTEM_PYTHON, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    torchrun += ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "--rdzv_id=gloo"]
    # PyTorch 1.13 cannot parse its own defaults for these two under Python 3.11.
    torchrun += ["--redirects=1", "--tee=1", "--monitor_interval=0.2"]
    record, script = [KERNTAP, "record", "--"], ROOT / "tests/analyze/gloo_job.py"
    command = [*torchrun, "--no_python", *record, SYSTEM_PYTHON] if inside else record + torchrun
    run(*command, script, env={"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}, timeout=300)
    assert len(list(Path().glob("*.ktap"))) == (2 if inside else 1)
    report = summary()
    assert column(report, "state") == ["ok", "ok"]
    assert straggler(report) == [(1, "load")]
    regions = {region["name"]: region["count"] for region in report["regions"]}
    assert (regions["gloo:all_reduce"], regions["load"]) == (16, 16)
    assert not any(name.startswith("aten::") for name in regions)


@pytest.mark.parametrize(
    ("variables", "output", "name", "rank"),
    [
        ("SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=8", "a.b.ktap", "a.b.rank3.ktap", 3),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", "batch.ktap", "batch.ktap", 0),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=9 WORLD_SIZE=16", "x", "x.rank9", 9),
        ("PMI_RANK=2 PMI_SIZE=4", "%r-of-4.ktap", "2-of-4.ktap", 2),
        ("PMIX_RANK=5", "./x", "x.rank5", 5),
        ("RANK=0 WORLD_SIZE=1", "100%.ktap", "100%.ktap", 0),
        ("RANK=captain WORLD_SIZE=2", "%h.ktap", f"{os.uname().nodename}.ktap", None),
    ],
)
def test_each_rank_gets_its_own_file(variables, output, name, rank):
    env = dict(pair.split("=") for pair in variables.split())
    kerntap("record", "-o", output, "--", "true", env=env)
    assert os.listdir() == [name]
    assert scalar(name, "select rank from processes") == rank


def test_mpis_hooks_are_not_preloaded_unless_it_is_a_job():
    show = ("--", "sh", "-c", "echo ${LD_PRELOAD#*libkerntap-process.so}")
    clean, job = {"LD_PRELOAD": ""}, {"PMI_RANK": "0"}
    assert kerntap("record", *show, env=clean).stdout == "\n"
    assert "mpi" in kerntap("record", *show, env=clean | job).stdout
    for word, launches in (("/bin/srun", True), ("mpiexec.hydra", True), ("srunner", False)):
        assert ("mpi" in kerntap("record", *show, word, env=clean).stdout) == launches
    assert kerntap("record", "--no-collectives", *show, env=clean | job).stdout == "\n"


@pytest.mark.parametrize("steps", [20, 1500])
def test_figures_are_exact(steps):
    report = summary(*save_job(3, steps=steps))
    waited = (steps - 1) * EXTRA
    assert column(report, "waiting_ns") == [waited, 0, waited]
    assert column(report, "delay_ns") == [-waited // 2, waited, -waited // 2]
    assert column(report, "busy_ns") == [steps * WORK, steps * (WORK + EXTRA), steps * WORK]
    assert report["ranks"][1]["communication_ns"] == steps * COST
    assert straggler(report) == [(1, "gemm")]
    assert findings(report)["straggler"]["saving_ns"] == waited
    assert report["capture"]["dispatches"] == 6 * steps


def test_an_even_job_has_no_straggler():
    report = summary(*save_job(3, slow=None))
    assert (straggler(report), lost(report)) == ([], "")


def test_collectives_align_the_hosts_clocks():
    skews = [0, 0, 86_400_000 * MS + 17, 86_400_000 * MS + 17, -900 * MS]
    paths = [
        rank_program(rank, 5, skew=skew, host=f"host{skew}").save(f"{rank}.ktap")
        for rank, skew in enumerate(skews)
    ]
    report = summary(*paths)
    assert column(report, "clock_offset_ns") == [-skew for skew in skews]
    assert column(report, "clock") == ["shared"] * 2 + ["collectives"] * 3
    assert straggler(report) == [(1, "gemm")]
    kerntap("export", *paths, "--sql-columns", "-o", "kernels.csv")
    merged = csv.DictReader(io.StringIO(Path("kernels.csv").read_text()))
    assert len({row["end_ns"] for row in merged if row["name"].startswith("nccl")}) == 20
    assert len({(device["start_ns"], device["end_ns"]) for device in report["devices"]}) == 1


def test_query_and_diff_take_a_folder_as_a_job():
    for folder, skew in ("even", 0), ("skewed", 5000 * MS):
        Path(folder).mkdir()
        Path(folder, "slurm-7.out").write_text("done\n")
        rank_program(0, 2).save(f"{folder}/0.ktap")
        rank_program(1, 2, host="b", skew=skew).save(f"{folder}/1.ktap")
    assert rows("skewed", "select rank from ranks where straggling is not null") == [(1,)]
    span = "select max(end_ns) - min(start_ns) from kernels"
    assert scalar("skewed", span) == 20 * (WORK + EXTRA + COST)
    same = kerntap("diff", "even", "even").stdout
    assert (
        kerntap("diff", "even", "skewed").stdout.replace("skewed", "even").split() == same.split()
    )


def test_bad_ranks_are_named_and_the_rest_reported():
    paths = save_job(9)
    os.remove(paths[2])
    rank_program(3, 9, steps=4, exit_status=None, signal=11, ending="killed by SIGSEGV").save(
        paths[3]
    )
    rank_program(4, 9, job="8").save(paths[4])
    rank_program(5, 9, job=None, when=-3_600_000 * MS).save(paths[5])
    Path(paths[6]).write_text("not a capture")
    Path(paths[7]).write_bytes(Path(paths[7]).read_bytes()[:-9])
    report = summary(".")
    states = ["ok", "ok", "missing", "crashed", "missing", "missing", "missing", "cut", "ok"]
    assert column(report, "state") == [*states, "other_run", "other_run", "unreadable"]
    assert straggler(report) == [(1, "gemm")]
    for words in (
        "ranks 2, 4-6 are missing",
        "rank 3 crashed: killed by SIGSEGV",
        "job.rank4.ktap is from another run: its launcher gave another job id",
        "job.rank5.ktap is from another run: it ran at another time",
        "job.rank6.ktap is not a kerntap capture",
        "rank 7: its capture was cut short",
    ):
        assert words in lost(report)
    assert "something is missing" in kerntap("report", ".").stdout


def test_a_small_job_after_a_large_one_is_the_one_reported():
    save_job(6, name="kerntap", job="old", when=-3_600_000 * MS)
    save_job(2, name="kerntap", job="new")
    assert column(summary(), "state") == ["ok"] * 2 + ["other_run"] * 4


def test_a_job_ends_as_its_failed_rank_did():
    paths = save_job(3)
    rank_program(2, 3, exit_status=3, ending="exit 3").save(paths[2])
    assert summary(*paths)["program"]["ending"] == "exit 3"


def test_devices_keep_their_ranks_and_shared_pids_need_no_warning():
    paths = save_job(4)
    result = kerntap("report", paths[1], paths[3], "--format=json")
    assert [device["rank"] for device in json.loads(result.stdout)["devices"]] == [1, 3]
    assert result.stderr == "kerntap: warning: 2 of the job's ranks are missing\n"


@pytest.mark.parametrize("line", ["report --html", "report . --html", "export . --format=csv -o"])
def test_no_output_replaces_a_ranks_capture(line):
    victim = Path(save_job(2, name="kerntap")[1])
    before = victim.read_bytes()
    assert "is an input" in kerntap(*line.split(), victim, status=2).stderr
    assert victim.read_bytes() == before


def test_a_large_job_totals_every_rank():
    paths = save_job(20, steps=5, slow=19)
    report = summary(*paths)
    assert column(report, "merged") == [1] * 20
    assert [kernel["count"] for kernel in report["kernels"]] == [100, 100]
    text = kerntap("report", *paths).stdout
    assert text.split("host\n")[1].splitlines()[0].split()[::9] == ["19", "a"]
    table = kerntap("report", *paths, "--format", "csv").stdout
    waiting = [row for row in csv.DictReader(io.StringIO(table)) if row["detail"] == "waiting"]
    assert [int(row["total_ns"]) for row in waiting] == [4 * EXTRA] * 19 + [0]


def test_a_job_too_large_to_merge_still_totals_every_rank():
    paths = save_job(140, steps=5, slow=138)
    last = rank_program(139, 140, steps=5, slow=138)
    last.add("kernels", name="head", start_ns=MS, end_ns=999_001 * MS, pid=7, device=0, queue=9)
    last.add("losses", kind="calls", count=3, reason="the ring was full", pid=7).save(paths[139])
    report = summary(*paths)
    assert column(report, "merged") == [1] * 127 + [0] * 11 + [1, 0]
    totals = (
        "select name, count(*), sum(end_ns - start_ns) n from kernels group by 1 order by n desc"
    )
    assert [(k["name"], k["count"], k["total_ns"]) for k in report["kernels"]] == rows(".", totals)
    per_step = {kernel["name"]: kernel["per_step_count"] for kernel in report["kernels"]}
    assert per_step == {"head": 0, "gemm": 1, "ncclKernel_AllReduce": 1}
    text = " ".join(kerntap("report", Path.cwd()).stdout.split())
    assert text.startswith("job.rank0.ktap, job.rank1.ktap")
    assert "covers 128 of the 140," in text
    assert "calls (3 in process 1390000007): the ring was full" in text


def test_a_page_of_a_job_too_large_to_merge_says_what_it_lacks():
    said = kerntap("report", *save_job(130, steps=2), "--html", "job.html", "--format", "json")
    assert "128 of its 130 files" in said.stderr
    report = json.loads(said.stdout)
    assert [kernel["count"] for kernel in report["kernels"]] == [256, 256]
    assert [(loss["kind"], loss["count"]) for loss in report["losses"]] == [("ranks", 2)]


def test_large_jobs_are_compared_by_as_many_ranks_of_each():
    for name, slow in ("old", None), ("new", 129):
        Path(name).mkdir()
        save_job(130, name=f"{name}/job", steps=5, slow=slow)
    said = kerntap("diff", "old", "new", "--format", "json")
    assert said.stderr.count("128 of its 130 files") == said.stderr.count("warning") == 2
    (gemm,) = (row for row in json.loads(said.stdout)["changes"] if row["name"] == "gemm")
    assert gemm["old_count"] == gemm["new_count"] == 128 * 5


def test_the_rank_that_holds_up_a_large_job_is_named():
    for rank in range(140):
        made = rank_program(rank, 140, steps=2, slow=None, exit_status=None, signal=9)
        at = {"pid": 7, "time_ns": 9000 * MS}
        stall = {"start_ns": 1011 * MS, "end_ns": at["time_ns"], "rank": rank, "world_size": 140}
        made.add("incidents", kind="stall", pid=7, **stall)
        for name in ["gemm"] * (rank == 135) + ["ncclDevKernel_AllReduce"]:
            made.add("pending", kind="kernel", name=name, device=0, queue=7, **at)
        made.save(f"{rank}.ktap")
    text = " ".join(kerntap("report", ".").stdout.split())
    assert "Rank 135 was behind its unfinished kernel gemm" in text


def test_of_a_large_jobs_failed_ranks_the_first_to_end_is_merged():
    killed = {"exit_status": None, "signal": 15, "ending": "killed by SIGTERM"}
    for rank in range(140):
        rank_program(rank, 140, steps=2 + (rank != 135), slow=None, **killed).save(f"{rank}.ktap")
    assert column(summary("."), "merged") == [1] * 127 + [0] * 8 + [1] + [0] * 4


def test_a_launcher_with_slurms_rank_is_no_rank():
    made = rank_program(8, 16)
    made.rows = [
        (table, cells | {"parent_pid": 1} if table == "processes" else cells)
        for table, cells in made.rows
    ]
    made.add("processes", pid=1, rank=1, world_size=2).add("processes", pid=8, parent_pid=1, rank=9)
    assert [row["rank"] for row in made.summary()["ranks"] if row["state"] == "ok"] == [8, 9]


@pytest.mark.parametrize("shell", ["", "SLURM_STEP_NUM_TASKS=1 SLURM_STEP_ID=0"])
def test_a_batch_script_is_not_its_jobs_rank_0(shell):
    step = "env SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=$rank"
    script = f"for rank in 0 1; do {step} {program('examples/minimal/minimal-markers')}; done"
    env = dict(pair.split("=") for pair in f"SLURM_JOB_ID=6 SLURM_PROCID=0 {shell}".split())
    kerntap("record", "--", "sh", "-c", f"sh -c '{script}'; exit 3", env=env, status=3)
    assert column(summary(), "state") == ["ok", "ok"]


@pytest.mark.parametrize(
    ("variables", "job"),
    [
        ("", "6.1"),
        ("PMIX_NAMESPACE=pmix.6.1", "pmix.6.1"),
        ("TORCHELASTIC_RUN_ID=none GROUP_WORLD_SIZE=2", "6.1"),
        ("TORCHELASTIC_RUN_ID=none GROUP_WORLD_SIZE=4 PMIX_NAMESPACE=pmix.6.1", "6"),
        ("TORCHELASTIC_RUN_ID=mine GROUP_WORLD_SIZE=4", "mine"),
    ],
)
def test_a_jobs_id_is_common_to_all_its_ranks(variables, job):
    slurm = "SLURM_JOB_ID=6 SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1"
    env = dict(pair.split("=") for pair in f"{slurm} {variables}".split())
    kerntap("record", "--", "true", env=env)
    assert scalar("kerntap.rank1.ktap", "select job from processes") == job


def test_a_markers_share_is_of_every_ranks_time():
    for rank in range(3):
        made = rank_program(rank, 3, steps=10, slow=None)
        half = {"start_ns": 1000 * MS, "end_ns": 1000 * MS + 5 * (WORK + COST)}
        made.add("regions", name="load", kind="marker", pid=7, tid=7, depth=0, **half)
        made.save(f"{rank}.ktap")
    (line,) = [line for line in kerntap("report", ".").stdout.splitlines() if line[-5:] == " load"]
    assert line.split()[2] == "50%"


@pytest.mark.parametrize("name", ["nccl:all_reduce", "ncclAllReduce", "gloo:all_reduce"])
def test_a_collective_is_not_taken_for_the_step(name):
    made = Program()
    for _ in range(10):
        made.launch("forward", MS)
        for _bucket in range(3):
            start = made.now
            made.host(MS)
            made.launch("backward", MS)
            made.add(
                "regions", name=name, kind="range", start_ns=start, end_ns=made.now, pid=7, tid=7
            )
    steps = made.summary()["steps"]
    assert (steps["source"], steps["count"]) == ("kernels", 10)


def test_partitions_read_as_they_are():
    import duckdb
    import pyarrow.dataset

    kerntap("export", *save_job(2), "--format", "parquet", "--partition", "-o", "lake")
    whole = rank_program(0, 2, steps=3, job=None)
    whole.add("processes", pid=8, rank=1).add("kernels", name="k", pid=8).add("kernels", name="k")
    for _ in range(2):  # a second export of a run replaces its first
        kerntap(
            "export", whole.save("my run.ktap"), "--format=parquet", "--partition", "-o", "lake"
        )
    kerntap("export", "job.rank1.ktap", "--format=parquet", "--partition=a/b", "-o", "lake")
    expected = [("a/b", 1, 40), ("job-7", 0, 40), ("job-7", 1, 40)]
    expected += [("my run", 0, 6), ("my run", 1, 1), ("my run", None, 1)]
    sql = "select run, rank, count(*) from 'lake/kernels/*/*/*.parquet' group by all order by all"
    assert duckdb.sql(sql).fetchall() == expected
    table = pyarrow.dataset.dataset("lake/kernels", partitioning="hive").to_table()
    counts = table.group_by(["run", "rank"]).aggregate([([], "count_all")]).to_pylist()
    assert {tuple(row.values()) for row in counts} == set(expected)
    assert duckdb.sql("select count(*) from 'lake/devices/*/*/*.parquet'").fetchall() == [(4,)]

    kerntap(
        "export",
        "job.rank0.ktap",
        "no.ktap",
        "--format=parquet",
        "--partition",
        "-o",
        "x",
        status=1,
    )
    assert not Path("x").exists()
    kerntap("export", "job.rank0.ktap", "--format=csv", "--partition", "-o", "x", status=2)


def test_partitions_name_an_unreadable_rank_and_keep_the_rest():
    paths, options = save_job(3), ("--format=parquet", "--partition", "-o")
    Path(paths[0]).write_text("")
    Path(paths[2]).write_text("not a capture")
    told = kerntap("export", ".", *options, "lake").stderr
    assert all(f"left out ./{paths[rank]}: " in told for rank in (0, 2))
    assert os.listdir("lake/kernels/run=job-7") == ["rank=1"]
    kerntap("export", paths[0], paths[2], *options, "none", status=1)
    assert not Path("none").exists()


def test_the_page_shows_every_rank():
    kerntap("report", *save_job(3), "--html", "job.html")
    page = Path("job.html").read_text()
    data = json.JSONDecoder().raw_decode(page[page.index('"ranks":') + len('"ranks":') :])[0]
    assert [row["rank"] for row in data if row["straggling"]] == [1]
    assert rows("job.rank0.ktap", "select * from ranks") == []
