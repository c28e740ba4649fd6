"""A program that has CUDA 12 from pip, on a machine whose toolkit is another.

pip install --target $KERNTAP_CUDA12 nvidia-cuda-{runtime,cupti}-cu12==12.8.90
"""

import os
import sys
from pathlib import Path

import pytest
from harness import kerntap, rows

CAPTURE = "kerntap.ktap"
FOLDER = os.environ.get("KERNTAP_CUDA12")
PROGRAM = Path(__file__).parent / "programs/cuda12.py"

pytestmark = pytest.mark.skipif(not FOLDER, reason="KERNTAP_CUDA12 is not set")


def record(*options):
    command = sys.executable, PROGRAM, FOLDER
    result = kerntap("record", *options, "--", *command, env={"PYTHONPATH": FOLDER})
    assert rows(CAPTURE, "select reason from losses where kind != 'clock_repair'") == []
    assert {Path(path).parent for path in result.stdout.split()} == {
        Path(FOLDER).resolve() / "nvidia/cuda_cupti/lib"
    }


def test_tracing():
    record()
    assert rows(
        CAPTURE,
        """select k.name, global_x, c.name from kernels k join calls c using (pid, correlation_id)
           where k.end_ns > k.start_ns order by k.start_ns""",
    ) == [("nothing", threads, "cudaLaunchKernel") for threads in (32, 64, 96)]


@pytest.mark.parametrize("passes", ["rotate", "replay"])
def test_counting(passes):
    record("--pmc", "sm__ctas_launched.sum", "--passes", passes)
    assert (
        rows(CAPTURE, "select name, end_ns - start_ns < 5000 from kernels") == [("nothing", 1)] * 3
    )
    blocks = "select value from counters where name = 'sm__ctas_launched.sum' order by dispatch_id"
    assert rows(CAPTURE, blocks) == [(1,), (2,), (3,)]


def test_counting_a_set():
    record("--pmc", "basic")
    executed = (
        "select value from counters where name = 'smsp__inst_executed.sum' order by dispatch_id"
    )
    one, two, three = (value for (value,) in rows(CAPTURE, executed))
    assert 0 < one < two < three
