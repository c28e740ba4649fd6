"""frameworks.py CASE [own]: a small workload that knows nothing of kerntap.

With `own` it runs under its framework's profiler instead, and prints how often each kernel ran.
"""

import collections
import glob
import json
import sys
import tempfile


def network():
    import torch

    torch.manual_seed(0)
    layers = torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 256)
    return torch, torch.nn.Sequential(*layers).cuda(), torch.ones(64, 256, device="cuda")


def eager():
    torch, model, batch = network()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(10):
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()


def compiled():
    import torch._inductor.config

    # Tuning would launch kernels for a set time, so never the same number twice.
    torch._inductor.config.triton.autotune_pointwise = False
    torch, model, batch = network()
    model(batch)
    model = torch.compile(model)
    with torch.no_grad():
        for _ in range(10):
            model(batch)


def graphs():
    torch, model, batch = network()
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(batch)
        with torch.cuda.graph(graph):
            model(batch)
    for _ in range(10):
        graph.replay()


def loader():
    torch, model, _ = network()
    data = torch.utils.data.TensorDataset(torch.ones(640, 256))
    for (batch,) in torch.utils.data.DataLoader(data, 64, num_workers=2, pin_memory=True):
        model(batch.cuda(non_blocking=True))


def triton_kernel():
    import torch
    import triton

    global tl
    import triton.language as tl

    @triton.jit
    def add_one(values):
        places = values + tl.program_id(0) * 128 + tl.arange(0, 128)
        tl.store(places, tl.load(places) + 1)

    values = torch.zeros(1024, device="cuda")
    for _ in range(10):
        add_one[(8,)](values)


def nccl():
    torch, _, batch = network()
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    for _ in range(10):
        torch.distributed.all_reduce(batch)
    torch.distributed.destroy_process_group()


def jax_function():
    import jax

    step = jax.jit(lambda values: jax.numpy.tanh(values * 2 + 1))
    values = jax.numpy.ones((256, 256))
    for _ in range(10):
        values = step(values).block_until_ready()


def count_with_torch(case, folder):
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        case()
        torch.cuda.synchronize()
    profiler.export_chrome_trace(f"{folder}/trace.json")
    with open(f"{folder}/trace.json") as trace:
        return [e["name"] for e in json.load(trace)["traceEvents"] if e.get("cat") == "kernel"]


def count_with_jax(case, folder):
    import jax

    jax.devices()
    with jax.profiler.trace(folder):
        case()
    (path,) = glob.glob(f"{folder}/**/*.xplane.pb", recursive=True)
    planes = jax.profiler.ProfileData.from_file(path).planes
    lines = [line for plane in planes if "GPU" in plane.name for line in plane.lines]
    events = [event for line in lines if line.name.startswith("Stream") for event in line.events]
    return [event.name for event in events if not event.name.startswith(("Memcpy", "Memset"))]


if __name__ == "__main__":
    case = globals()[sys.argv[1]]
    if sys.argv[2:]:
        with tempfile.TemporaryDirectory() as folder:
            count = count_with_jax if case is jax_function else count_with_torch
            print(json.dumps(collections.Counter(count(case, folder))))
    else:
        case()
