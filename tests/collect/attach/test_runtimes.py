"""Attaching to CUDA and ROCm, on their doubles."""

import csv
from pathlib import Path

import pytest
import rocm_double
from attaching import CAPTURE, attach, recording, running, thread_names, until, until_rows
from harness import kerntap, program, rows, scalar

pytestmark = pytest.mark.unsanitized("ASan cannot be loaded into a running process")

CUDA_JOB = "tests/doubles/cuda/cuda-job"
STAYS = "CUPTI cannot be shut down"


def cuda_environment():
    double = program("tests/doubles/cuda/libcuda.so.1")
    return {
        "KERNTAP_CUPTI": str(double),
        "LD_LIBRARY_PATH": str(double.parent),
        "DOUBLE_CHIP": "GH100",
    }


def cuda_job(*words, **variables):
    return running(program(CUDA_JOB), *words, env=cuda_environment() | variables)


def until_it_has_left(pid):
    until(lambda: len(thread_names(pid)) == 1)


def test_cuda_is_recorded_each_time_and_graphs_find_their_launches():
    with cuda_job(DOUBLE_KEEPS_BUFFER="1") as job:  # as CUPTI does while a copy is unfinished
        for _ in range(2):
            with recording(job.pid) as collector:
                until_rows("select 1 from kernels group by graph_id having count(*) > 30")
            assert STAYS not in collector.said
            assert rows(
                CAPTURE, "select distinct d.name from kernels join devices d using (device)"
            ) == [("Double GH100",)]
            launches = rows(
                CAPTURE,
                "select graph_id, count(*) from kernels k join calls c using (correlation_id) "
                "where c.name = 'cuGraphLaunch' group by correlation_id order by c.start_ns",
            )
            assert set(launches[1:-1]) == {(7, 3), (8, 2)}
            assert len(launches) > 10
            assert rows(CAPTURE, "select reason from losses where kind = 'kernels'") == []
        until_it_has_left(job.pid)
    assert Path("finalized").read_text() == "2"


def test_cupti_stays_once_graphs_have_run_in_a_pause():
    """The double aborts if it is finalized then."""
    with cuda_job() as job:
        with recording(job.pid) as collector:
            until_rows("select 1 from kernels where graph_id")
            kerntap("control", CAPTURE, "pause")
            kerntap("control", CAPTURE, "resume")
        until_it_has_left(job.pid)
    assert STAYS in collector.said
    assert Path("finalized").read_text() == "0"


def test_a_cupti_that_another_profiler_left_running_stays():
    with cuda_job(DOUBLE_USED_BEFORE="1", DOUBLE_NO_GRAPHS="1") as job:
        with recording(job.pid) as collector:
            until_rows("select 1 from kernels")
        until_it_has_left(job.pid)
    assert STAYS in collector.said
    assert Path("finalized").read_text() == "0"


def test_a_thread_that_cupti_leaves_behind_is_no_recording():
    with cuda_job(DOUBLE_WORKER="1", DOUBLE_OTHER_FORM="1") as job:  # so CUPTI stays
        for _ in range(2):
            with recording(job.pid):
                until_rows("select 1 from kernels where graph_id")
            until(lambda: len(thread_names(job.pid)) == 2)


def test_a_running_job_is_recorded_in_windows():
    with cuda_job(DOUBLE_STEPS="1") as job:
        for _ in range(2):
            with recording(job.pid, "--continuous"):
                until_rows("select count(*) n from step_times having count(traced) and n > 4")
            traced = scalar(CAPTURE, "select sum(steps) from step_times where traced not null")
            launched = "select count(*) from kernels join calls using (correlation_id)"
            assert 0 < 4 * traced <= scalar(CAPTURE, launched) <= 4 * (traced + 16)
            assert traced < scalar(CAPTURE, "select sum(steps) from step_times")
        until_it_has_left(job.pid)
    assert int(Path("finalized").read_text()) >= 2


def test_cupti_leaves_beside_graphs_however_little_tracing_costs():
    with cuda_job(DOUBLE_STEPS="1") as job:
        with recording(job.pid, "--continuous"):
            until_rows("select count(*) from step_times having count(traced) >= 6")
        until_it_has_left(job.pid)
    assert int(Path("finalized").read_text()) >= 6


def test_cuda_that_starts_later_is_left_when_kerntap_is_killed():
    with cuda_job("later", DOUBLE_NO_GRAPHS="1") as job:
        with recording(job.pid) as collector:
            job.stdin.write(b"\n")
            until_rows("select 1 from kernels")
            collector.kill()
        until_it_has_left(job.pid)
    assert Path("finalized").read_text() == "1"


def test_cuptis_leak_has_a_ceiling():
    with cuda_job(DOUBLE_NO_GRAPHS="1") as job:
        told = [STAYS in attach(job.pid, duration="1ms").stderr for _ in range(105)]
        assert told == [False] * 100 + [True] * 5
        with recording(job.pid):
            until_rows("select 1 from kernels")
        until_it_has_left(job.pid)
    assert Path("finalized").read_text() == "100"


def test_cupti_is_brought_to_a_process_that_finds_none():
    with cuda_job(KERNTAP_CUPTI="/none") as job, recording(job.pid, env=cuda_environment()):
        until_rows("select 1 from devices")
        assert "/memfd:libcupti.so" in Path(f"/proc/{job.pid}/maps").read_text()


def rocm_job(**variables):
    registrar = program("tests/doubles/rocm/attach/librocprofiler-register.so")
    lines = "(echo say ready; sed -u '/^$/Q'; echo say unharmed)"
    feed = f"{lines} | LD_PRELOAD={registrar} $0 /dev/stdin"
    return running("bash", "-c", feed, rocm_double.built("script"), env=variables)


def script_of(job):
    """The process that runs the double's script."""
    tasks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    return next(int(pid) for pid in tasks if thread_names(pid)[0] == "script")


def test_rocm_is_recorded_each_time():
    with rocm_job(ROCP_TOOL_ATTACH="1") as job:
        for lines in (b"load 1 32 axpy\nrun 1\n", b"run 1\nrun 1\n"):
            with recording(script_of(job)):
                job.stdin.write(lines)
                until_rows(
                    f"select 1 from kernels group by name having count(*) = {lines.count(b'run')}"
                )
            found = "select distinct k.name, d.name from kernels k join devices d using (device)"
            assert rows(CAPTURE, found) == [("axpy", "Test GPU")]
            job.stdin.write(b"run 1\nsay between\n")
            assert job.stdout.readline() == b"between\n"


def test_rocm_that_did_not_ask_for_it():
    with rocm_job() as job:
        assert "start it with ROCP_TOOL_ATTACH=1" in attach(script_of(job)).stderr


@pytest.mark.parametrize("children", ["true", "false"])
def test_rocprofv3s_flags(children):
    with running("sh", "-c", '"$@"; true', "-", program(CUDA_JOB), env=cuda_environment()) as job:
        flags = ["--kernel-trace", "-f", "csv", "-d", "out", "-o", "%pid%", "--attach-sync-output"]
        how = ["--attach", job.pid, "--attach-duration-msec", 300, f"--attach-children={children}"]
        kerntap("rocprofv3", *how, *flags)
    traces = list(Path("out").glob("*_kernel_trace.csv"))
    assert len(traces) == (children == "true")
    for trace in traces:
        names = {row["Kernel_Name"] for row in csv.DictReader(trace.read_text().splitlines())}
        assert names == {"concurrent", "node"}


def test_rocprofv3_leaves_on_enter():
    with cuda_job() as job:
        kerntap("rocprofv3", "-p", job.pid, "--kernel-trace", "-d", ".", "-o", "run", input="\n")
    (capture,) = Path().glob("*.ktap")
    assert scalar(capture, "select ending from processes") == "still running"


def test_continuously_and_then_in_full():
    with cuda_job(DOUBLE_OTHER_FORM="1") as job:
        with recording(job.pid, "--continuous"):
            until_rows("select 1 from step_times where traced is null")
            until_rows("select 1 from kernels")
        with recording(job.pid):
            until_rows("select 1 from kernels")
    assert scalar(CAPTURE, "select count(*) from step_times") == 0
    assert rows(CAPTURE, "select * from losses where kind in ('records', 'kernels')") == []
