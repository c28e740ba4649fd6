import re

import pytest
from harness import kerntap, program, rows, run, scalar
from windows import metrics, window

CAPTURE = "kerntap.ktap"


def test_the_gpus_sensors_are_tied_to_the_device_that_ran_the_kernels():
    dispatch = program("examples/dispatch/dispatch-cuda")
    kerntap("record", "--monitor=0.1", "--", dispatch, "--count", 400000, "--items", 1 << 20)
    assert rows(CAPTURE, "select reason from losses where kind = 'metrics'") == []
    ((source, uuid),) = rows(
        CAPTURE,
        """select distinct source, uuid from metrics join devices using (device)
           where device = (select device from kernels limit 1)""",
    )
    fields = "--query-gpu=index,power.limit,clocks.max.sm,memory.total"
    limits = run("nvidia-smi", "-i", uuid, fields, "--format=csv,noheader,nounits").stdout
    index, watts, megahertz, mebibytes = map(float, limits.split(","))
    assert source == f"gpu{index:.0f}"
    peak = {
        name: metric["max"]
        for (file, name), metric in metrics(window(CAPTURE)).items()
        if file == source
    }
    assert 10 < peak["gpu_busy"] <= 100, peak
    assert 10 < peak["gpu_power"] < 1.5 * watts, peak
    assert megahertz / 4 < peak["gpu_clock"] <= megahertz, peak
    assert 50 < peak["gpu_memory_used"] / 2**20 < mebibytes, peak
    assert 5 < peak["gpu_temperature"] < 110, peak
    assert peak["throttle_power"] in (0, 100), peak


@pytest.mark.parametrize("hertz", [1000, 20000])
def test_gpu_metrics_cover_the_run_at_their_rate(hertz):
    dispatch = program("examples/dispatch/dispatch-cuda"), "--count", 50000, "--items", 1 << 22
    said = kerntap("record", f"--gpu-metrics={hertz}", "--", *dispatch).stderr
    print(said)
    ((start, end),) = rows(CAPTURE, "select min(start_ns), max(end_ns) from kernels")
    if lowered := re.findall(r"now takes (\d+) a second", said):
        assert hertz == 20000  # which needs a fast host
        hertz, start = int(lowered[-1]), end - (end - start) // 3
    else:
        assert rows(CAPTURE, "select reason from losses where kind != 'clock_repair'") == []
    ((count, mean),) = rows(
        CAPTURE,
        f"""select count(*), avg(value) from metrics
            where name = 'sm_active' and time_ns between {start} and {end}""",
    )
    assert count == pytest.approx((end - start) * hertz / 1e9, rel=0.05)
    assert mean > 30


def test_gpu_metrics_keep_to_the_periods_that_the_program_chose():
    command = (program("tests/gpu/trace_cases"), "profiler-api")
    kerntap("record", "--start-paused", "--gpu-metrics=20000", "--", *command)
    periods = rows(
        CAPTURE,
        """select end_ns - start_ns, (select count(*) from metrics where name = 'sm_active'
                                      and time_ns between start_ns and end_ns)
           from periods where what = 'sampling' and pid is null""",
    )
    assert len(periods) == 2
    for duration_ns, count in periods:
        assert count == pytest.approx(duration_ns / 50000, abs=2, rel=0.02)
    kept = scalar(CAPTURE, "select count(*) from metrics where name = 'sm_active'")
    assert kept == sum(count for _, count in periods) > 0
