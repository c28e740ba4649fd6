"""Kernels' origins on a GPU. bench/origins compares them with PyTorch's own profiler."""

import sys
from collections import Counter
from pathlib import Path

from harness import ROOT, kerntap, program, rows

CAPTURE = "kerntap.ktap"
JOINED = "kernels left join origins using (pid, dispatch_id)"
PRODUCT = "wide = self.up(x)"
GATE = "return torch.nn.functional.silu(wide[:, :256]) * wide[:, 256:]"


def record(case, *command):
    env = {
        "TORCHINDUCTOR_CACHE_DIR": str(Path("cache").resolve()),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    command = command or [sys.executable, ROOT / "tests/gpu/programs/origin_frameworks.py", case]
    kerntap("record", "-q", "--", *command, env=env)
    assert rows(CAPTURE, "select * from losses where kind != 'clock_repair'") == []


def origins(columns, where="1"):
    return rows(CAPTURE, f"select {columns} from {JOINED} where {where} order by start_ns")


def test_plain_cuda_has_its_lines_through_copies_and_updates_of_graphs():
    record(None, program("tests/gpu/origin_cases"))
    launches = [("main", "direct<<<1, 1>>>(sum);"), ("main", "generic<<<1, 1>>>(sum);")]
    found = origins("function, code", "graph_id is null")
    assert [Counter(found[first::2]) for first in (0, 1)] == [{each: 20000} for each in launches]
    graphed = [code and code.split()[-1] for (code,) in origins("code", "graph_id")]
    assert graphed == ["first", "second", "first", "first", "second"]


def test_captured_forward_and_backward_passes():
    record("graphs")
    found = origins("phase, operator, module, code", "graph_id")
    assert all(operator and code for _, operator, _, code in found)
    for phase in "forward", "backward":
        assert (phase, "aten::mm", "1.up", PRODUCT) in found
        assert (phase, "aten::mul", "0", GATE) in found


def test_compiled_kernels_in_graphs():
    for phases in ["forward", "backward"], ["forward"]:  # the second time, from the cache
        record("compiled")
        found = origins("phase, operator, module, code, fused", "graph_id")
        for phase in phases:
            assert (phase, "aten::mm", "1.up", PRODUCT, None) in found
        fused = [row[-1] for row in found if row[:4] == ("forward", "torch.compile", "0", GATE)]
        assert fused
        assert all({"aten::silu", "aten::mul"} <= set(names.split(",")) for names in fused)


def test_cupy():
    record("cupy_array")
    assert origins("code", "name like 'cupy_multiply%'") == [("doubled = cupy.ones(8) * 2",)]


def test_jax():
    record("jax_function")
    found = origins("module, phase, operator")[-6:]
    assert all(module.startswith("jit_loss") and operator for module, _, operator in found)
    assert {("jit_loss.layer", phase) for phase in ("forward", "backward")} <= {
        row[:2] for row in found
    }
