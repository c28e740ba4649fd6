"""What a recording holds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import KERNTAP, kerntap, program, query, rows, run, scalar
from recording import CAPTURE, cases, kernel_count, live, losses, record, wait_until


def test_counts_are_exact_from_many_threads():
    options = ("--count", 90000, "--threads", 9, "--queues", 3, "--kernels", 6)
    result = kerntap("record", "--", program("examples/dispatch/dispatch-opencl"), *options)
    assert result.stdout == "90000 dispatches ran\n"
    assert "90,000 dispatches" in result.stderr
    by_name = rows(CAPTURE, "select name, count(*) from kernels group by 1")
    assert by_name == [(f"tick_{i}", 15000) for i in range(6)]
    assert rows(
        CAPTURE,
        """select count(distinct dispatch_id), count(distinct k.tid), count(distinct queue),
                  sum(k.tid != c.tid), sum(k.start_ns < c.start_ns), sum(k.end_ns < k.start_ns)
           from kernels k join calls c using (pid, correlation_id)""",
    ) == [(90000, 9, 3, 0, 0, 0)]
    overlaps = """select sum(start_ns < before) from (select start_ns,
                  lag(end_ns) over (partition by queue order by start_ns, end_ns) before
                  from kernels)"""
    assert scalar(CAPTURE, overlaps) == 0
    assert losses() == []


def test_kernels_end_before_the_wait_that_follows():
    record("run 500")
    wait = "select end_ns from calls where name = 'clFinish'"
    assert scalar(CAPTURE, "select max(end_ns) from kernels") <= scalar(CAPTURE, wait)


def test_copies_shapes_and_allocations():
    record("copies")
    assert rows(CAPTURE, "select kind, bytes from copies order by start_ns") == [
        ("host_to_device", 4096),
        ("memset", 2048),
        ("device_to_device", 1024),
        ("device_to_host", 128),
    ]
    shape = "select global_x, global_y, global_z, block_x, block_y, block_z, registers from kernels"
    assert rows(CAPTURE, shape) == [(8, 6, 1, 4, 3, 1, None)]
    assert rows(CAPTURE, "select kind, memory, bytes from allocations order by time_ns") == [
        ("allocate", "device", 4),
        ("allocate", "device", 4096),
        ("allocate", "pinned", 2048),
        ("free", "device", 4096),
    ]
    (device,) = query(CAPTURE, "select * from devices join kernels using (device)")
    assert device["backend"] == "opencl" and device["compute_units"] > 0 and device["uuid"]


def test_a_view_allocates_nothing_and_a_queue_can_free():
    record("views")
    assert rows(CAPTURE, "select kind, memory, bytes from allocations order by time_ns")[1:] == [
        ("allocate", "device", 64),
        ("allocate", "managed", 128),
        ("free", "managed", None),
    ]


def test_a_device_that_is_only_listed_is_not_taken_for_opencls():
    """hwloc lists them in an MPI job, before CUDA would describe the same GPU."""
    script = """import ctypes as c
cl, platform, device = c.CDLL("libOpenCL.so.1"), c.c_void_p(), c.c_void_p()
assert cl.clGetPlatformIDs(1, c.byref(platform), None) == 0
assert cl.clGetDeviceIDs(platform, c.c_uint64(0xFFFFFFFF), 1, c.byref(device), None) == 0"""
    kerntap("record", "--all-calls", "--", sys.executable, "-c", script)
    assert scalar(CAPTURE, "select count(*) from processes") == 1
    assert rows(CAPTURE, "select name from devices") == []


def test_a_long_device_name_is_cut_not_lost():
    layers = "tests/collect/libwordy_driver.so", "lib/kerntap/libkerntap-agent.so"
    record("run 1", env={"OPENCL_LAYERS": ":".join(str(program(path)) for path in layers)})
    assert scalar(CAPTURE, "select name from devices") == "x" * 127


def test_all_calls_and_no_trace():
    names = "select count(*) from calls where name = 'clSetKernelArg'"
    record("run 2")
    assert scalar(CAPTURE, names) == 0
    record("run 2", "--all-calls")
    assert scalar(CAPTURE, names) == 1
    os.remove(CAPTURE)
    assert record("run 2 total", "--no-trace").stdout == "2\n"
    assert kernel_count() == scalar(CAPTURE, "select count(*) from calls") == 0


def test_the_program_sees_no_difference():
    assert record("introspect total").stdout == run(cases(), "introspect", "total").stdout
    assert kernel_count() == 2


def test_it_inherits_no_descriptor_and_no_signal_state():
    script = ("sh", "-c", "ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; cat")
    assert kerntap("record", "--", *script, input="in").stdout == run(*script, input="in").stdout


def test_work_that_is_never_waited_for():
    record("launch 40 sleep 1500 signal 9", status=137)
    assert kernel_count() + sum(count for _, count, _ in losses()) == 40
    assert kernel_count() > 0


def test_fork_and_exec():
    record("push pop fork run 5 wait")
    assert rows(CAPTURE, "select count(*), min(device) from kernels group by pid") == [(5, 0)] * 2
    assert rows(CAPTURE, "select ending, parent_pid is null from processes order by 2") == [
        ("exit 0", 0),
        ("exit 0", 1),
    ]
    record("run 3 exec run 4")
    assert rows(
        CAPTURE,
        """select count(*), count(distinct dispatch_id), count(distinct pid)
           from kernels join calls using (pid, correlation_id)""",
    ) == [(7, 7, 1)]


def test_a_daemon_is_followed():
    record("daemon push pop sleep 3200 run 6")
    assert kernel_count() == 6


def test_a_program_that_closes_every_descriptor():
    assert record("run 3 close run 4 total").stdout == "7\n"
    assert kernel_count() == 7


def test_nvtx():
    kerntap("record", "--", program("tests/collect/nvtx_cases"))
    assert rows(
        CAPTURE, "select name, kind, depth, object, unfinished from regions order by id"
    ) == [
        ("outer", "marker", 0, None, None),
        ("wide é世😀", "marker", 1, None, None),
        ("not UTF-8 \ufffd", "mark", 2, None, None),
        ("registered", "marker", 0, "library", None),  # it outlasts "outer"
        ("across threads", "range", 0, None, None),
        ("left open", "marker", 0, None, 1),
    ]
    assert [(kind, count) for kind, count, _ in losses()] == [("markers", 1)]


def test_more_names_than_a_ring_remembers():
    kerntap("record", "--", program("tests/collect/nvtx_cases"), 30000)
    right = "select count(*), sum(name = 'step ' || (id - 1)) from regions"
    assert rows(CAPTURE, right) == [(30000, 30000)]


def test_control():
    with live("--start-paused") as recording:
        recording.run(1)
        for verb, count in [("resume", 20), ("pause", 300), ("resume", 4000)]:
            kerntap("control", CAPTURE, verb)
            recording.run(count)
        assert "still being recorded" in kerntap("check", CAPTURE).stdout
        assert "another recording" in record("run 1", status=1).stderr
        kerntap("control", CAPTURE, "stop")
        assert "whole" in kerntap("check", CAPTURE).stdout
        recording.run(5)
        assert recording.finish()[0] == "4326\n"
    assert kernel_count() == 4020
    assert (
        "nothing on this machine is recording"
        in kerntap("control", CAPTURE, "pause", status=1).stderr
    )


def test_the_program_steers():
    record("run 1 resume run 20 pause run 300 resume run 4000", "--start-paused")
    assert kernel_count() == 4020


def test_delay_and_duration():
    record("run 5", "--delay", "1h")
    assert kernel_count() == 0
    os.unlink(CAPTURE)
    with live("--delay", "200ms", "--duration", "1s") as recording:
        wait_until(lambda: "whole" in kerntap("check", CAPTURE, status=None).stdout)
        recording.run(5)
        assert recording.finish()[0] == "5\n"
    assert kernel_count() == 0
    times = dict(rows(CAPTURE, "select name, value from meta where name like '%_ns'"))
    assert int(times["end_ns"]) - int(times["start_ns"]) >= 1.2e9
    with live("--delay", "50ms") as recording:
        wait_until(lambda: recording.run(1) or kernel_count())


def test_the_previous_capture_is_kept():
    record("run 1")
    record("run 2")
    assert (kernel_count(), kernel_count(CAPTURE + ".old")) == (2, 1)
    Path("script").write_text("#!/no/such/interpreter\n")
    Path("script").chmod(0o755)
    for command in ("no-such-program", "./script"):
        assert command in kerntap("record", "--", command, status=1).stderr
        assert (kernel_count(), kernel_count(CAPTURE + ".old")) == (2, 1)
        kerntap("record", "-o", "new.ktap", "--", command, status=1)
        assert sorted(os.listdir()) == [CAPTURE, CAPTURE + ".old", "script"]


def test_a_recent_loader_can_start_the_layer():
    loader = """
from ctypes import *
import os
start = CDLL(os.environ["OPENCL_LAYERS"]).clInitLayerWithProperties
driver, count, layer = (c_void_p * 100)(), c_uint(), c_void_p()
for properties in ((c_uint64 * 3)(1, 1, 0), None):
    print(start(100, driver, byref(count), byref(layer), properties), count.value, bool(layer))
"""
    result = kerntap("record", "--", sys.executable, "-c", loader)
    assert result.stdout == "-64 0 False\n0 100 True\n"


def test_a_loader_without_layers_is_replaced():
    Path("lib").mkdir()
    run("cc", "-shared", "-xc", "/dev/null", "-o", "lib/libOpenCL.so.1")
    environment = {"LD_LIBRARY_PATH": str(Path("lib").resolve())}
    record("run 3", env=environment)
    assert kernel_count() == 3

    # That loader also takes drivers from a variable, and the program must not lose them.
    Path("empty").mkdir()
    driver = Path("/etc/OpenCL/vendors/pocl.icd").read_text().strip()
    folders = dict.fromkeys(["OCL_ICD_VENDORS", "TMPDIR"], str(Path("empty").resolve()))
    record("run 4", env={**environment, **folders, "OCL_ICD_FILENAMES": driver})
    assert kernel_count() == 4
    assert os.listdir("empty") == []


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((), 2, "needs -- PROGRAM"),
        (("--nonsense", "true"), 2, "no option --nonsense"),
        (("--delay", "soon", "true"), 2, "--delay takes a time"),
        (("-o", "missing/x.ktap", "true"), 1, "missing/x.ktap: No such file"),
        (("-o", ".", "true"), 1, "Is a directory"),
        (("-o", "/dev/null", "true"), 1, "no regular file"),
        (("./script.py",), 1, "chmod +x"),
        (("script.py",), 1, "write ./script.py"),
        (("--monitor", "5", "--", "true"), 1, "with '='"),
    ],
)
def test_refusals(arguments, status, cause):
    Path("script.py").touch()
    result = kerntap("record", *arguments, status=status)
    assert cause in result.stderr and "try:" in result.stderr
    assert os.listdir() == ["script.py"]


def test_a_program_without_a_gpu():
    result = kerntap("record", "--", "sh", "-c", "echo out; exit 5", status=5)
    assert result.stdout == "out\n"
    assert "exit 5" in result.stderr and "kerntap doctor" in result.stderr


def test_doctor():
    assert "ok      OpenCL" in kerntap("doctor").stdout
    Path("bin").mkdir()
    lonely = shutil.copy(KERNTAP, "bin")
    assert "BROKEN  agent" in run(lonely, "doctor", status=1).stdout
    nothing = kerntap("doctor", env={"OCL_ICD_VENDORS": str(Path("bin").resolve())}).stdout
    assert "no OpenCL platform" in nothing and "pocl-opencl-icd" in nothing


def test_a_closed_standard_error_keeps_the_status():
    with subprocess.Popen(
        [KERNTAP, "record", "--", "sh", "-c", "exit 9"], stderr=subprocess.PIPE
    ) as process:
        process.stderr.close()
        assert process.wait() == 9


def test_a_recording_that_never_began_says_why():
    assert "shorter --delay" in record("run 1", "--delay", "1000").stderr
    assert "control FILE resume" in record("run 1", "--start-paused").stderr
