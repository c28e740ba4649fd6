"""What CUPTI's headers describe, and a healthy GPU never shows."""

import platform
import struct
from pathlib import Path

import pytest
from harness import kerntap, program, rows, scalar

CAPTURE = "kerntap.ktap"
UNKNOWN, PAGEABLE, PINNED = range(3)
LOADS_COUNTERS = pytest.mark.unsanitized("CUPTI uses RTLD_DEEPBIND, which ASan refuses")


def record(script, *options, chip="GH100", **variables):
    double = program("tests/doubles/cuda/libcuda.so.1")
    env = {"KERNTAP_CUPTI": str(double), "LD_LIBRARY_PATH": str(double.parent), "DOUBLE_CHIP": chip}
    command = [program("tests/doubles/cuda/cuda-script"), *script.split()]
    return kerntap("record", "-q", *options, "--", *command, env=env | variables)


def losses():
    return rows(CAPTURE, "select kind, count, reason from losses where kind != 'clock_repair'")


def test_correlation_ids_outlast_32_bits():
    record(f"launch-ms 0 skip-calls {2**30} " * 9)
    ids = [id for (id,) in rows(CAPTURE, "select correlation_id from kernels order by start_ns")]
    assert [(id - ids[0]) >> 30 for id in ids] == list(range(9))
    assert scalar(CAPTURE, "select count(*) from kernels join calls using (correlation_id)") == 9
    assert losses() == []


def test_waits_name_their_streams_own_device_and_leave_out_captures():
    record("device 1 wait-across 10 wait-across 100", chip="GH100,GH100")
    assert rows(CAPTURE, "select kind, device, queue, event from waits order by time_ns") == [
        ("record", 1, 10, 4096),
        ("queue_wait", 1, 11, 4096),
        ("queue_sync", 1, 11, None),
    ]


def cubin(registers, stack_bytes):
    """An ELF file with the one kernel that the double launches, which has no registers."""
    names = b"\0.nv.info\0concurrent\0"
    symbols = bytes(24) + struct.pack("<I20x", names.index(b"concurrent"))
    info = struct.pack("<BBH", 3, 0x12, 9)  # of another format, which has nothing after it
    info += struct.pack("<BBHIIBBHII", 4, 0x2F, 8, 1, registers, 4, 0x12, 8, 1, stack_bytes)
    body, headers = b"", bytes(64)
    for name, link, data in (0, 0, names), (0, 1, symbols), (1, 2, info):
        headers += struct.pack("<I20xQQI20x", name, 64 + len(body), len(data), link)
        body += data
    return struct.pack("<5s35xQ12xHH", b"\x7fELF\2", 64 + len(body), 4, 1) + body + headers


def test_local_memory_comes_from_the_cubin_of_the_same_variant():
    whole = cubin(0, 999)
    files = [cubin(0, 272), cubin(64, 8), *(whole[:size] for size in range(0, len(whole), 7))]
    for number, data in enumerate(files):
        Path(f"{number}.cubin").write_bytes(data)
    record("".join(f"load-cubin {number}.cubin " for number in range(len(files))) + "launch-ms 0")
    assert rows(CAPTURE, "select scratch_bytes from kernels") == [(272,)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the driver's entries are x86-64's")
@pytest.mark.parametrize("form", [{}, {"DOUBLE_NO_GRAPHS": "1"}, {"DOUBLE_OTHER_FORM": "1"}])
def test_cupti_leaves_between_windows_where_steps_are_seen_without_it(form):
    finalized = int(record("steps 300 print-finalized 0", "--continuous", **form).stdout)
    assert scalar(CAPTURE, "select sum(steps) from step_times") == 299
    traced = "from step_times where traced not null"
    ((windows, steps),) = rows(CAPTURE, f"select count(*), sum(steps) {traced}")
    assert windows >= 2
    graphs = "DOUBLE_NO_GRAPHS" not in form
    assert finalized == 0 if "DOUBLE_OTHER_FORM" in form else 1 <= finalized <= windows + 1
    launched = "kernels k join calls c using (correlation_id) where k.start_ns >= c.start_ns"
    assert dict(rows(CAPTURE, f"select c.name, count(*) from {launched} group by 1")) == {
        "cuLaunchKernel": steps,
        **({"cuGraphLaunch": 3 * steps} if graphs else {}),
    }
    assert losses() == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the driver's entries are x86-64's")
def test_cupti_stays_beside_graphs_once_a_window_has_ended_with_work_that_goes_on():
    """The double aborts if it is finalized after a graph has run with tracing switched off."""
    script = "steps 300 print-finalized 0"
    assert record(script, "--continuous", DOUBLE_KERNEL_MS="1500").stdout == "0\n"
    assert scalar(CAPTURE, "select count(traced) from step_times") >= 2


def test_memory_of_an_unknown_kind_is_not_called_pinned():
    record(f"copy-from {PAGEABLE} copy-from {PINNED} copy-from {UNKNOWN}")
    assert rows(CAPTURE, "select pageable from copies order by start_ns") == [(1,), (0,), (None,)]


@pytest.mark.parametrize(
    ("script", "kind", "count", "cause"),
    [
        ("incomplete 1", "records", 1, "incomplete"),
        ("launch-ms -1 sleep-ms 500", "times", 1, "memory is full"),
        ("shut-down 1 sleep-ms 200", "kernels", None, "later GPU work is missing: no room"),
    ],
)
def test_a_loss_has_its_true_cause(script, kind, count, cause):
    record(f"launch-ms 0 {script}")
    assert scalar(CAPTURE, "select count(end_ns) from kernels") == 1
    (loss,) = losses()
    assert loss[:2] == (kind, count)
    assert cause in loss[2]


def test_the_end_of_a_recording_waits_for_running_work():
    record("launch-ms 1200 sleep-ms 1600", "--duration", 0.7)
    assert rows(CAPTURE, "select end_ns - start_ns from kernels") == [(1_200_000_000,)]
    assert losses() == []


def test_work_that_outlasts_the_recording_is_noted():
    record("launch-ms 60000 sleep-ms 3500", "--duration", 0.5)
    ((kind, _, reason),) = losses()
    assert kind == "kernels"
    assert "still running" in reason


@LOADS_COUNTERS
def test_kernels_run_side_by_side_once_counting_has_failed():
    result = record("launch-ms 0 launch-ms 0", "--pmc", "sm__warps_launched.sum")
    assert "another profiler holds the GPU's counters" in result.stderr
    assert rows(CAPTURE, "select name from kernels") == [("concurrent",)] * 2


@LOADS_COUNTERS
@pytest.mark.parametrize(
    ("chip", "interval"),
    [("GH100", "1000000 ns"), ("GA100", "1500000 cycles"), ("TU104", "1500000 cycles")],
)
def test_sampling_uses_a_trigger_that_the_chip_has(chip, interval):
    assert f"a sample every {interval}" in record("", "--gpu-metrics", chip=chip).stderr


@LOADS_COUNTERS
def test_each_gpu_gets_the_plan_of_its_own_chip():
    result = record("launch-ms 0 device 1 launch-ms 0", "--pmc", "memory_bytes", chip="GH100,GB202")
    assert [line for line in result.stderr.splitlines() if " counts dram" in line] == [
        "GPU 0 counts dram__bytes_read.sum",
        "GPU 0 counts dram__bytes_write.sum",
        "GPU 1 counts dram__bytes_op_read.sum",
        "GPU 1 counts dram__bytes_op_write.sum",
    ]


@LOADS_COUNTERS
def test_a_gpu_that_lacks_the_counters_is_only_traced():
    script = "launch-ms 0 device 1 launch-ms 0"
    result = record(script, "--pmc", "dram__bytes_op_read", chip="GH100,GB202")
    assert "GPU 1 counts" in result.stderr
    assert "GPU 0 counts" not in result.stderr
    assert scalar(CAPTURE, "select count(*) from kernels") == 2


@LOADS_COUNTERS
@pytest.mark.parametrize("sharing", ["vGPU", "MIG", "MPS"])
def test_a_shared_gpu_is_named_as_the_cause(sharing):
    record("launch-ms 0", "--pmc", "basic", DOUBLE_SHARING=sharing)
    assert any(sharing in reason for _, _, reason in losses())


@LOADS_COUNTERS
def test_collectives_are_counted_only_on_request():
    script = "name ncclDevKernel_AllReduce_Sum_f32_RING_LL launch-ms 0 launch-ms 0"
    assert " counts " not in record(script, "--pmc", "basic").stderr
    assert [count for _, count, reason in losses() if "collectives" in reason] == [2]
    assert " counts " in record(script, "--pmc", "basic", "--kernel-include", "nccl").stderr


def test_any_call_may_run_out_of_memory():
    record("fault 2 synchronize 0")
    refusals = rows(CAPTURE, "select error, bytes from allocation_failures")
    assert refusals == [("CUDA_ERROR_OUT_OF_MEMORY", None)]
