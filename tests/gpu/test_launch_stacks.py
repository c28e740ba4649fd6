import sys
from pathlib import Path

from harness import kerntap, program, rows

CAPTURE = "kerntap.ktap"
LAUNCHES = """SELECT stack, count(*) FROM kernels LEFT JOIN launch_stacks
              USING (pid, correlation_id) GROUP BY 1"""
MODEL = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x + 1
def steps(x):
    for _ in range(50):
        model(x)
def replays():
    for _ in range(5):
        graph.replay()
model, x = Model(), torch.ones(256, device="cuda")
steps(x)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = x * 3
replays()
torch.cuda.synchronize()
"""


def test_every_cuda_kernel_has_its_stack():
    command = (program("examples/dispatch/dispatch-cuda"), "--count", 2000, "--threads", 2)
    kerntap("record", "--launch-stacks", "--", *command)
    found = rows(CAPTURE, LAUNCHES)
    assert sum(count for stack, count in found if "dispatch_thread" in (stack or "")) == 2000, found


def test_pytorch_kernels_have_python_and_native_frames():
    Path("model.py").write_text(MODEL)
    screen = kerntap("record", "--launch-stacks", "--", sys.executable, "model.py").stderr
    found = rows(CAPTURE, LAUNCHES)
    assert all(stack for stack, _ in found), found
    forward = [(stack, count) for stack, count in found if "Model.forward (model.py:4)" in stack]
    assert sum(count for _, count in forward) == 50, found
    outer, inner = forward[0][0].split("Model.forward (model.py:4)")
    assert "<module> (model.py:12);steps (model.py:7);" in outer and "at::" in inner, forward
    assert sum(count for stack, count in found if "replays (model.py:10)" in stack) == 5, found
    assert "from Model.forward (model.py:4)" in screen, screen
