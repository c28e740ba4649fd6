"""Runs a graph of 100 kernels for each line of input, and makes no call to CUDA in between."""

import ctypes

import torch

set_ptracer, anyone = 0x59616D61, ctypes.c_ulong(-1)
ctypes.CDLL(None).prctl(set_ptracer, anyone, 0, 0, 0)
total, graph, expected = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph(), 0
with torch.cuda.graph(graph):
    for _ in range(100):
        total.add_(1)

print("ready", flush=True)
while input():
    graph.replay()
    expected += 100
    assert total.item() == expected
    print("done", flush=True)
print("unharmed")
