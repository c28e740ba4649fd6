"""A Triton kernel for a second, and then another that only a graph launches."""

import time

import torch
import triton
import triton.language as tl

COUNT, BLOCK = 1 << 26, 1024


@triton.jit
def doubled(source, target, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(source + places)
    tl.store(target + places, values * 2)


@triton.jit
def waves(source, target, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(source + places)
    for _ in range(20):
        values = tl.sin(values)
    tl.store(target + places, values)


def for_seconds(seconds, step):
    step()
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        step()
        torch.cuda.synchronize()


x, y = torch.rand(2, COUNT, device="cuda")
for_seconds(1, lambda: doubled[(COUNT // BLOCK,)](x, y, BLOCK))
waves[(1,)](x, y, BLOCK)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    waves[(COUNT // BLOCK,)](x, y, BLOCK)
for_seconds(2, graph.replay)
