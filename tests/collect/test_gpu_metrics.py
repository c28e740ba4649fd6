"""--gpu-metrics, on a double of the performance monitors."""

from itertools import pairwise

import pytest
from harness import kerntap, program, rows, scalar

pytestmark = pytest.mark.unsanitized("CUPTI uses RTLD_DEEPBIND, which ASan refuses")

CAPTURE = "kerntap.ktap"
SAMPLES = "from metrics where name = 'sm_active'"


def record(hertz, *command, **variables):
    double = program("tests/doubles/cuda/counting/libcuda.so.1")
    env = {"KERNTAP_CUPTI": str(double), "LD_LIBRARY_PATH": str(double.parent)}
    env |= {"DOUBLE_CHIP": "GH100"} | variables
    return kerntap("record", "-q", f"--gpu-metrics={hertz}", "--", *command, env=env)


@pytest.mark.parametrize("hertz", [1000, 20000])
@pytest.mark.parametrize("overflow", ["0", "4"])
def test_each_sample_is_kept_or_counted(hertz, overflow):
    record(hertz, "sleep", "1", DOUBLE_OVERFLOW=overflow)
    ((kept, distinct, span_ns),) = rows(
        CAPTURE, f"select count(*), count(distinct time_ns), max(time_ns) - min(time_ns) {SAMPLES}"
    )
    lost = scalar(CAPTURE, "select total(count) from losses where reason like 'samples of%'")
    assert kept == distinct
    assert lost > 0 or overflow == "0"
    assert kept + lost >= hertz * 0.99
    assert kept + lost == pytest.approx(span_ns * hertz / 1e9, rel=0.05)
    assert rows(CAPTURE, "select device, backend from devices") == [(0, "cuda")]


def test_a_slow_host_lowers_the_rate_until_it_keeps_up():
    said = record(20000, "sleep", "6", DOUBLE_DECODE_US="130").stderr
    assert "now takes 10000 a second" in said and "now takes 5000 a second" in said
    ((count, span_ns),) = rows(
        CAPTURE, f"select count(*), max(time_ns) - min(time_ns) {SAMPLES} and interval_ns = 200000"
    )
    assert count == pytest.approx(span_ns / 200000, rel=0.1) and count > 1000
    taken = rows(CAPTURE, f"select time_ns, interval_ns {SAMPLES} order by 1")
    missing = sum((b - interval - a) / was for (a, was), (b, interval) in pairwise(taken))
    lost = scalar(CAPTURE, "select total(count) from losses where reason like 'samples of%'")
    assert lost == pytest.approx(missing, rel=0.05)


def test_a_sampled_gpu_has_the_back_end_that_the_program_uses():
    layers = "tests/collect/libwordy_driver.so", "lib/kerntap/libkerntap-agent.so"
    dispatch = program("examples/dispatch/dispatch-opencl"), "--count", 4
    record(1000, *dispatch, OPENCL_LAYERS=":".join(str(program(path)) for path in layers))
    assert rows(CAPTURE, "select device, backend from devices") == [(0, "opencl")]
