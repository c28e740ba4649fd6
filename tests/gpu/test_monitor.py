from harness import kerntap, program, rows, run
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
