"""Attaching to jobs that use a GPU, twice each."""

import sys

import pytest
from attaching import CAPTURE, attach, recording, running, thread_names, until
from harness import BUILD, ROOT, kerntap, rows, scalar

JOB = [sys.executable, "-m", "bench.attach.job"]
ENVIRONMENT = {"PYTHONPATH": str(ROOT), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
LAUNCHED = "select count(*) from kernels where correlation_id in (select correlation_id from calls)"
STAYS = "CUPTI cannot be shut down"


@pytest.mark.parametrize("case", ["training", "eager", "graph", "jax"])
def test_a_framework(case):
    with running(*JOB, case, env=ENVIRONMENT) as job:
        for _ in range(2):
            said = attach(job.pid, duration="1s").stderr
            print(said, kerntap("report", CAPTURE).stdout)
            assert STAYS not in said
            kernels = scalar(CAPTURE, "select count(*) from kernels where end_ns > start_ns")
            assert kernels > 20
            # The launch of the first step may have been under way.
            assert scalar(CAPTURE, LAUNCHED) > 0.9 * kernels
            assert scalar(CAPTURE, "select count(*) from kernels where device is null") == 0
            assert scalar(
                CAPTURE, "select count(*) from python_stacks where own_frame like '%job.py%'"
            )
            assert not rows(CAPTURE, "select * from losses where kind in ('kernels', 'processes')")
            if case in ("training", "eager"):
                assert scalar(CAPTURE, "select count(line) from origins") > kernels / 4
            if case == "training":
                backward = "select count(*) from origins where phase = 'backward'"
                assert scalar(CAPTURE, backward) > kernels / 4
                assert scalar(CAPTURE, "select count(*) from regions where name = 'step'") > 2
            if case == "graph":
                sizes = rows(
                    CAPTURE,
                    "select count(*) from kernels k join calls c using (correlation_id) "
                    "where c.name like '%GraphLaunch' and k.start_ns > c.start_ns "
                    "group by c.start_ns order by c.start_ns",
                )
                assert len(sizes) > 4
                assert len(set(sizes[1:-1])) == 1


@pytest.mark.parametrize("cupti", ["", "/none/so/kerntap/sends/its/own"])
def test_a_program_without_cupti_that_captures_graphs(cupti):
    with running(BUILD / "tests/gpu/attach_cases", env={"KERNTAP_CUPTI": cupti}) as job:
        for _ in range(4):
            print(attach(job.pid, duration="300ms").stderr)
            assert scalar(CAPTURE, "select count(*) from kernels where graph_id is not null")
            assert scalar(CAPTURE, "select count(*) from kernels where graph_id is null")
            assert scalar(CAPTURE, "select count(*) from regions where name = 'round'")


def test_a_graph_that_another_profiler_has_traced_is_unharmed():
    with running(sys.executable, ROOT / "tests/gpu/programs/traced_before.py") as job:
        assert STAYS in attach(job.pid, duration="300ms").stderr
        assert scalar(CAPTURE, "select count(*) from kernels where graph_id is not null")
        until(lambda: "kerntap-attach" not in thread_names(job.pid))


def test_a_server_with_a_graph_is_left_while_it_is_idle():
    with running(sys.executable, ROOT / "tests/gpu/programs/idle_server.py") as job:

        def request():
            job.stdin.write(b"go\n")
            assert job.stdout.readline() == b"done\n"

        for requests in (2, 0, 1):
            with recording(job.pid) as collector:
                for _ in range(requests):
                    request()
            assert STAYS not in collector.said
            in_graphs = "select count(*) from kernels where graph_id is not null"
            assert scalar(CAPTURE, in_graphs) == 100 * requests
            until(lambda: "kerntap-attach" not in thread_names(job.pid))
            request()


def test_continuously_after_a_full_trace():
    with running(*JOB, "graph", env=ENVIRONMENT) as job:
        attach(job.pid)
        print(
            attach(job.pid, "--continuous", duration="6s").stderr, kerntap("report", CAPTURE).stdout
        )
        steps, traced = rows(
            CAPTURE, "select sum(steps), sum(steps * (traced is not null)) from step_times"
        )[0]
        assert 0 < traced < steps / 2
        assert scalar(CAPTURE, LAUNCHED)
