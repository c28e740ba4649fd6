"""Traces two graphs with CUPTI and stops, as a profiler would. One then rests until input ends."""

import ctypes
import select

import torch

DRIVER_CALLS, CONCURRENT_KERNELS = 4, 10

set_ptracer, anyone = 0x59616D61, ctypes.c_ulong(-1)
ctypes.CDLL(None).prctl(set_ptracer, anyone, 0, 0, 0)
sums = torch.zeros(2, device="cuda")
graphs = [torch.cuda.CUDAGraph() for _ in sums]
for graph, total in zip(graphs, sums, strict=True):
    with torch.cuda.graph(graph):
        for _ in range(100):
            total.add_(1)

cupti = ctypes.CDLL(f"libcupti.so.{torch.version.cuda.split('.')[0]}")
room = ctypes.create_string_buffer(1 << 24)


@ctypes.CFUNCTYPE(None, *[ctypes.POINTER(ctypes.c_size_t)] * 3)
def lend(data, size, most_records):
    data[0], size[0], most_records[0] = ctypes.addressof(room), len(room), 0


take_back = ctypes.CFUNCTYPE(None)(lambda: None)
assert cupti.cuptiActivityRegisterCallbacks(lend, take_back) == 0
for switch in (cupti.cuptiActivityEnable, cupti.cuptiActivityDisable):
    assert switch(DRIVER_CALLS) == switch(CONCURRENT_KERNELS) == 0
    for graph in graphs * 20:
        graph.replay()
    torch.cuda.synchronize()
cupti.cuptiActivityFlushAll(1)

print("ready", flush=True)
while not select.select([0], [], [], 0.001)[0]:
    graphs[0].replay()
graphs[1].replay()
assert sums[1].item() == 4100
print("unharmed")
