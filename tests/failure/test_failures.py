"""Programs that hang, fault and crash, and those that only seem to."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import rocm_double
from harness import KERNTAP, ROOT, kerntap, program, rows, run, scalar, shared
from made_up import Program, summary
from recording import wait_until

CAPTURE = "kerntap.ktap"
UNFINISHED = "select 1 from pending where kind = 'kernel'"
SOON = ("--hang-after", "0.3")


def failure(capture=CAPTURE):
    return summary(capture)["failure"]


def line_of(text, file="endings.c"):
    lines = (ROOT / "tests/failure" / file).read_text().splitlines()
    return f"{file}:{next(i for i, line in enumerate(lines, 1) if text in line)}"


def endings(how):
    return [program("tests/failure/endings"), how]


def text(capture=CAPTURE):
    return " ".join(kerntap("report", capture).stdout.split())


@contextlib.contextmanager
def steady(*command, env=None):
    """Gives the process once the program has said that its healthy steps are over."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, text=True, start_new_session=True, env={**os.environ, **(env or {})}, **pipes
    ) as process:
        try:
            assert process.stdout.readline() == "steady\n"
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def recording(*command, env=None):
    return steady(KERNTAP, "record", "-q", *SOON, "--", *command, env=env)


def wait_for_frame(frame):
    wait_until(lambda: rows(CAPTURE, f"select 1 from thread_states where stack like '%{frame}%'"))


def kill_program(recorder):
    os.kill(scalar(CAPTURE, "select distinct pid from incidents"), signal.SIGKILL)
    return recorder.communicate(timeout=60)[1]


def test_a_hang_is_told_live_and_outlasts_a_kill_of_everything():
    with recording(*endings("spin")):
        wait_for_frame("release_on_input")
        live = failure()
    assert (live["kind"], live["suspects"]) == ("hang", ["spin"])
    assert live["line"] == line_of("CL_CHECK(clFinish(queue))")
    assert [failure()[key] for key in ("kind", "suspects", "stack")] == [
        "hang",
        ["spin"],
        live["stack"],
    ]


def test_what_never_ended_has_rows_without_an_end():
    with recording(*endings("spin")) as recorder:
        wait_for_frame("release_on_input")
        said = kill_program(recorder)
    assert said.count("spin is unfinished, and it waits in clFinish") == 1
    assert rows(CAPTURE, "select name from kernels where end_ns is null") == [("spin",), ("tick",)]
    assert rows(CAPTURE, "select name from calls where end_ns is null") == [("clFinish",)]
    assert f"spin ({line_of('CL_CHECK(clEnqueueND')}) was still running, with 1 more" in text()
    kerntap("check", CAPTURE)
    kerntap("diff", CAPTURE, CAPTURE)
    kerntap("report", CAPTURE, "--html", "report.html")
    kerntap("import", CAPTURE, "-o", "copy.ktap")
    assert failure("copy.ktap")["suspects"] == ["spin"]


@pytest.mark.parametrize("how", ["spin", "serve"])
def test_a_long_kernel_and_an_idle_server_go_on_unharmed(how):
    with recording(*endings(how)) as recorder:
        wait_for_frame({"spin": "release_on_input", "serve": "serve"}[how])
        recorder.communicate("\n", timeout=60)
    assert recorder.returncode == 0
    assert failure() is None
    assert scalar(CAPTURE, "select count(*) from kernels where end_ns is null") == 0
    assert rows(CAPTURE, "select kind from incidents")[-1] == ("resumed",)


def test_work_that_ends_just_after_it_was_listed_has_one_row():
    """The collector gets the list and the work's end at once, from two threads."""
    with recording(*endings("spin")) as recorder:
        wait_for_frame("release_on_input")
        pid = scalar(CAPTURE, "select pid from incidents")
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.8)  # for the collector to ask again
        recorder.send_signal(signal.SIGSTOP)
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.1)  # for the answer
        recorder.stdin.write("\n")
        recorder.stdin.flush()
        time.sleep(0.1)  # for the end
        recorder.send_signal(signal.SIGCONT)
        assert recorder.wait(timeout=60) == 0
    assert scalar(CAPTURE, "select count(*) from kernels where end_ns is null") == 0


def test_a_long_kernel_that_ends_just_before_a_bad_exit_is_no_hang():
    with recording(*endings("spin-and-fail")) as recorder:
        wait_for_frame("release_on_input")
        recorder.communicate("\n", timeout=60)
    assert recorder.returncode == 1
    assert failure() is None
    assert "finished no work" not in text()


def test_an_idle_server_that_is_killed_is_no_hang():
    with recording(*endings("serve")) as recorder:
        wait_for_frame("serve")
        kill_program(recorder)
    assert failure() is None
    assert f"blocked in epoll_wait, called from serve ({line_of('(epoll_wait(')})" in text()


@pytest.mark.parametrize(
    ("how", "frame", "words"),
    [
        ("event", "wait_for_nobody", "the kernel tick, is waiting to begin"),
        ("deadlock", "lock_both", "is deadlocked in pthread_mutex_lock, called from lock_both"),
    ],
)
def test_a_hang_with_no_kernel_at_fault(how, frame, words):
    with recording(*endings(how)):
        wait_for_frame(frame)
        assert (failure()["kind"], failure()["suspects"]) == ("hang", [])
        assert words in text()


def test_python_threads_that_deadlock():
    Path("locks.py").write_text(
        "import threading, kerntap\n"
        "a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)\n"
        "def other():\n"
        "    b.acquire(); both.wait()\n"
        "    a.acquire()\n"
        "kerntap.mark('start'); a.acquire(); threading.Thread(target=other).start()\n"
        "both.wait(); print('steady', flush=True)\n"
        "b.acquire()\n"
    )
    env = {"PYTHONPATH": str(KERNTAP.parent.parent / "python")}
    with recording(sys.executable, "locks.py", env=env):
        wait_until(lambda: failure())
        assert failure()["line"] == "locks.py:8"
        assert "deadlocked in other (locks.py:5)" in text()


@pytest.mark.parametrize(("how", "kind"), [("event", "hang"), ("serve", None)])
def test_attaching_to_a_process_that_already_waits(how, kind):
    with steady(*endings(how)) as process:
        with subprocess.Popen(
            [KERNTAP, "record", "-q", *SOON, "--pid", str(process.pid)]
            + ([] if kind else ["--duration", "1"])
        ) as recorder:
            if kind:
                wait_until(
                    lambda: Path(CAPTURE).exists() and rows(CAPTURE, "select 1 from pending")
                )
                recorder.send_signal(signal.SIGINT)
        assert process.poll() is None
    found = failure()
    assert (found and found["kind"]) == kind
    assert not kind or found["line"] == line_of("\tclFinish(queue)")


@pytest.mark.parametrize("options", [(), ("--sync-launches",)])
def test_a_kernel_that_crashes_its_cpu_driver(options):
    kerntap("record", *options, "--", *endings("stray"), status=128 + signal.SIGSEGV)
    assert [failure()[key] for key in ("kind", "error", "suspects")] == [
        "fault",
        "SIGSEGV",
        ["stray"],
    ]
    assert scalar(CAPTURE, "select count(*) from kernels where end_ns is null") <= 2 - len(options)


@pytest.mark.parametrize(
    ("how", "number", "line"),
    [("crash", signal.SIGSEGV, "*pointer = 1"), ("abort", signal.SIGABRT, "\tabort()")],
)
def test_a_crashed_thread_has_its_stack(how, number, line):
    kerntap("record", "--", *endings(how), status=128 + number)
    found = failure()
    assert (found["kind"], found["error"], found["line"]) == ("fault", number.name, line_of(line))
    assert (found["tid"] == found["pid"]) == (how == "abort")
    assert found["suspects"] == []


@pytest.mark.parametrize("options", [(), ("-X", "faulthandler")])
def test_python_crashes_at_its_line_and_sees_no_handler(options):
    Path("wild.py").write_text(
        "import ctypes, signal\n"
        "print(signal.getsignal(signal.SIGSEGV), flush=True)\n"
        "ctypes.string_at(8)\n"
    )
    command = [sys.executable, *options, "wild.py"]
    plain = run(*command, status=-signal.SIGSEGV)
    assert kerntap("record", "--", *command, status=128 + signal.SIGSEGV).stdout == plain.stdout
    assert failure()["line"] == "wild.py:3"


def test_an_error_is_recorded_and_a_plain_failure_is_none():
    kerntap("record", "--", *endings("refused"), status=1)
    error = "CL_INVALID_WORK_GROUP_SIZE"
    failed = rows(CAPTURE, "select name, error from calls where error is not null")
    assert failed == [("clEnqueueNDRangeKernel", error)]
    assert (failure()["error"], failure()["suspects"]) == (error, [])
    kerntap("record", "--", *endings("fail"), status=1)
    assert failure() is None


def on_cuda(script, *options):
    double = program("tests/doubles/cuda/libcuda.so.1")
    env = {"KERNTAP_CUPTI": str(double), "LD_LIBRARY_PATH": str(double.parent)}
    env |= {"DOUBLE_CHIP": "GH100", "DOUBLE_NAMES": "1"}
    command = [program("tests/doubles/cuda/cuda-script"), *script.split()]
    return ["record", "-q", *options, "--", *command], env


@pytest.mark.parametrize("variables", [{}, {"DOUBLE_OPAQUE": "1"}, {"DOUBLE_WILD_NAMES": "1"}])
def test_cuda_names_a_kernel_that_cupti_withholds(variables):
    """With those, its record is empty, or its name leads nowhere, until a flush is forced."""
    script = "name a launch-ms 0 name spin launch-ms 600000 name b launch-ms 600000 synchronize 1"
    words, env = on_cuda(script, *SOON)
    env |= variables
    with subprocess.Popen([KERNTAP, *map(str, words)], env=os.environ | env) as recorder:
        wait_until(lambda: Path(CAPTURE).exists() and rows(CAPTURE, UNFINISHED))
        kill_program(recorder)
    assert (failure()["kind"], failure()["suspects"]) == ("hang", ["spin"])
    assert rows(CAPTURE, "select name from kernels where end_ns is null") == [("spin",), ("b",)]
    assert rows(CAPTURE, "select name from calls where end_ns is null") == [
        ("cuStreamSynchronize",)
    ]
    assert scalar(CAPTURE, "select count(distinct dispatch_id) from kernels") == 3


def test_cuda_lists_the_kernels_since_the_last_wait_while_no_flush_returns():
    script = "hold-driver 1 name a launch-ms 0 synchronize 1 name b launch-ms 0"
    words, env = on_cuda(f"{script} name spin launch-ms 600000 synchronize 1", *SOON)
    with subprocess.Popen([KERNTAP, *map(str, words)], env=os.environ | env) as recorder:
        wait_until(lambda: Path(CAPTURE).exists() and rows(CAPTURE, UNFINISHED))
        kill_program(recorder)
    assert failure()["suspects"] == ["b", "spin"]
    assert "would not say which was running" in text()


def test_cuda_names_a_kernel_that_no_call_waits_for():
    """The kernel behind it is in an older buffer, as another thread's may be."""
    script = "name a launch-ms 0 buffer-for 2 name spin launch-ms 600000 name b launch-ms 600000"
    words, env = on_cuda(f"{script} sleep-ms 600000", *SOON)
    with subprocess.Popen([KERNTAP, *map(str, words)], env=os.environ | env) as recorder:
        wait_until(lambda: Path(CAPTURE).exists() and rows(CAPTURE, UNFINISHED))
        kill_program(recorder)
    assert (failure()["kind"], failure()["suspects"]) == ("hang", ["spin"])


@pytest.mark.parametrize(
    ("ms", "options", "variables"), [(1000, SOON, {}), (4500, (), {"DOUBLE_OPAQUE": "1"})]
)
def test_cuda_keeps_the_times_of_a_long_kernel(ms, options, variables):
    words, env = on_cuda(f"launch-ms 0 launch-ms {ms} synchronize 1", *options)
    kerntap(*words, env=env | variables)
    assert rows(CAPTURE, "select end_ns - start_ns from kernels") == [(0,), (ms * 10**6,)]
    assert scalar(CAPTURE, "select count(*) from calls where name = 'cuLaunchKernel'") == 2
    assert failure() is None


def test_cuda_names_the_suspects_of_a_fault_that_ends_in_an_abort():
    script = "name early launch-ms 0 synchronize 1 sleep-ms 200 fault 700 name stray launch-ms 0"
    words, env = on_cuda(f"{script} synchronize 1 abort 1")
    kerntap(*words, env=env | {"DOUBLE_OPAQUE": "1"}, status=128 + signal.SIGABRT)
    assert (failure()["error"], failure()["suspects"]) == ("CUDA_ERROR_ILLEGAL_ADDRESS", ["stray"])


def test_a_program_can_exit_while_no_flush_of_cuda_returns():
    words, env = on_cuda("launch-ms 0 await-held-flush 1 exit 3")
    kerntap(*words, env=env, status=3)
    assert "is missing" in scalar(CAPTURE, "select reason from losses where kind = 'kernels'")


@pytest.mark.parametrize(
    ("options", "suspects"), [((), ["gather", "add"]), (("--sync-launches",), ["add"])]
)
def test_cuda_lists_what_may_have_faulted(options, suspects):
    """The double's fault shows at the first wait after it begins."""
    script = "name early launch-ms 0 synchronize 1 fault 710 name add launch-ms 0"
    words, env = on_cuda(f"{script} name gather launch-ms 0 synchronize 1 exit 1", *options)
    kerntap(*words, env=env, status=1)
    found = failure()
    assert (found["error"], found["suspects"]) == ("CUDA_ERROR_ASSERT", suspects)
    assert "synchronise" not in str(rows(CAPTURE, "select reason from losses"))


def test_a_launch_that_was_waited_for_is_innocent_though_its_times_are_lost():
    script = "name early launch-ms 0 launch-ms 0 fault 710 name add launch-ms 0 exit 1"
    words, env = on_cuda(script, "--sync-launches")
    kerntap(*words, env=env | {"DOUBLE_LAZY": "1"}, status=1)
    assert failure()["suspects"] == ["add"]


@pytest.mark.parametrize(
    ("call", "suspects"), [("cudaLaunchKernel", {"stray"}), ("cuLaunchKernel", {"stray", "early"})]
)
def test_another_threads_launch_was_waited_for_if_the_runtime_made_it(call, suspects):
    made = Program()
    for number, (kernel, tid) in enumerate([("early", 8), ("stray", 7)], 1):
        ids = {"pid": 7, "correlation_id": number}
        made.add("calls", name=call, tid=tid, start_ns=1000 * number, end_ns=1500 * number, **ids)
        made.add("kernels", name=kernel, device=0, queue=7, **ids)
    error = {"error": "CUDA_ERROR_ILLEGAL_ADDRESS", "kernel": "stray"}
    made.add("incidents", kind="fault", start_ns=2900, end_ns=2900, tid=7, **error, **ids)
    assert set(made.summary()["failure"]["suspects"]) == suspects


def test_rocm_has_its_errors_and_its_unfinished_kernels():
    lines = [
        *rocm_double.ONE_GPU,
        "load 2 8 stray",
        "run 1",
        "launch 2",
        "fail 700",
        "allocation 1 1 4096 8",
    ]
    rocm_double.record([*lines, "raise 6"], status=128 + signal.SIGABRT)
    found = failure("run.ktap")
    assert (found["error"], found["suspects"]) == ("hipErrorIllegalAddress", ["stray"])


def test_captures_from_before_errors_and_stalls_were_recorded():
    fault = failure(shared("clinic/captures/assert.ktap"))
    assert fault["kind"] == "fault"
    assert "vectorized_gather_kernel" in fault["suspects"][0]
    # Of 169 without times, those of the last step: the waits before it succeeded.
    assert sum(origin["dispatches"] for origin in fault["origins"]) == 43
    assert "synchronise" not in text(shared("clinic/captures/assert.ktap"))
    hang = shared("clinic/captures/hang.ktap")
    assert (failure(hang)["kind"], failure(hang)["suspects"]) == ("hang", [])
    assert "its last 6.61 s is missing" in text(hang)


def test_the_healthy_clinic_has_no_failure():
    captures = shared("clinic").glob("*/*.ktap")
    healthy = [path for path in captures if path.stem not in ("assert", "hang", "oom")]
    assert len(healthy) > 20
    assert not [path for path in healthy if kerntap("report", path, "--section", "failure").stdout]


@pytest.mark.parametrize(
    "name", ["csv", "rocpd", "parquet", "feather", "rocksdb", "perfetto", "chrome", "otf2"]
)
def test_every_export_takes_rows_without_an_end(name):
    made = Program()
    made.launch("done", 1000)
    made.add(
        "calls",
        name="cudaStreamSynchronize",
        domain="CUDA_RUNTIME_API",
        pid=7,
        tid=7,
        start_ns=made.now,
    )
    made.add("kernels", name="spin", pid=7, device=0, correlation_id=2)
    kerntap("export", made.save(), "--format", name, "-o", "out")
    if name == "chrome":
        events = json.loads(Path("out").read_text())["traceEvents"]
        assert all(0 <= event.get("dur", 0) < 1000 for event in events)
        assert "cudaStreamSynchronize" in {event.get("name") for event in events}


def test_opencl_meets_a_fault_as_a_failed_wait():
    """As NVIDIA's driver does; the kernels of every queue that have no times are listed."""
    made = Program()
    made.launch("done", 1000, queue=1)
    for name, queue in ("first", 1), ("second", 2):
        made.call("clEnqueueNDRangeKernel", 100)
        made.add(
            "kernels", name=name, pid=7, device=0, queue=queue, correlation_id=made.correlation
        )
    wait = {"start_ns": made.now, "end_ns": made.now + 50, "error": "CL_INVALID_COMMAND_QUEUE"}
    made.add("calls", name="clFinish", domain="OPENCL_API", pid=7, tid=7, **wait)
    made.add("processes", pid=7, exit_status=1, ending="exit 1", end_ns=made.now + 99)
    assert made.summary()["failure"]["suspects"] == ["first", "second"]


def test_a_wait_clears_only_the_kernels_of_its_own_stream():
    made = Program()
    for name, queue in ("cleared", 1), ("elsewhere", 2), ("wait", 1), ("later", 1):
        made.call("cudaStreamSynchronize" if name == "wait" else "cudaLaunchKernel", 100)
        place = {"pid": 7, "device": 0, "queue": queue, "correlation_id": made.correlation}
        if name == "wait":
            made.add("waits", kind="queue_sync", time_ns=made.now - 100, end_ns=made.now, **place)
        else:
            made.add("kernels", name=name, **place)
    wait = {"start_ns": made.now, "end_ns": made.now + 50, "error": "cudaErrorIllegalAddress"}
    made.add("calls", name="cudaDeviceSynchronize", pid=7, tid=7, **wait)
    made.add("losses", kind="times", count=3)
    assert made.summary()["failure"]["suspects"] == ["elsewhere", "later"]


@pytest.mark.parametrize(("seconds", "kind"), [(10, None), (100, "hang")])
def test_a_data_loader_is_given_a_minute(seconds, kind):
    made, when = Program(), (1 + seconds) * 10**9
    made.add("incidents", kind="stall", start_ns=10**9, end_ns=when, pid=7)
    stack = "main (train.py:9);_next_data (torch/utils/data/dataloader.py:1);poll"
    made.add("thread_states", time_ns=when, pid=7, tid=7, state="sleeping", stack=stack)
    assert (made.summary()["failure"] or {}).get("kind") == kind


def test_a_hang_between_the_windows_of_a_continuous_recording():
    with steady(
        KERNTAP, "record", "-q", "--continuous", *SOON, "--", *endings("event")
    ) as recorder:
        wait_for_frame("wait_for_nobody")
        kill_program(recorder)
    assert (failure()["kind"], failure()["line"]) == ("hang", line_of("\tclFinish(queue)"))
