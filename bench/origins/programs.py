"""The clinic's models, small enough to run side by side: CASE HOW.

steps     takes STEPS steps, each in a marker
profiled  takes them under torch.profiler, and prints each kernel's operator, and a step's FLOPs
turns     takes ten steps, then as many as each line that it reads says, and prints their times
"""

import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.clinic.llama import llama
from bench.clinic.timing import Step
from bench.clinic.training import training

STEPS = 30
TRAINING = ["gpt2", "resnet"]


def mean_square(outputs: torch.Tensor) -> torch.Tensor:
    return outputs.float().pow(2).mean()


def gpt2() -> Step:
    from bench.clinic.gpt2 import gpt2 as model

    return training(*model(2, 256, n_layer=6))


def resnet() -> Step:
    from torchvision.models import resnet50

    model = resnet50().cuda()
    images = torch.randn(8, 3, 224, 224, device="cuda")
    return training(model, lambda: mean_square(model(images)))


def compiled() -> Step:
    model = llama(4, 1024, 16, 2816)
    x = torch.randn(4, 1024, 1024, device="cuda", dtype=torch.bfloat16)
    for block in model:
        block.compile()
    return training(model, lambda: mean_square(model(x)), bf16=False)


def launch_bound() -> Step:
    model = llama(32, 512, 4, 1024)
    x = torch.randn(4, 1, 512, device="cuda", dtype=torch.bfloat16)
    torch.set_grad_enabled(False)
    return lambda: model(x)


def graphed() -> Step:
    decode, graph = launch_bound(), torch.cuda.CUDAGraph()
    decode()
    with torch.cuda.graph(graph):
        decode()
    return lambda: graph.replay()


def generation() -> Step:
    from transformers import MistralConfig, MistralForCausalLM

    config = MistralConfig(num_hidden_layers=4, hidden_size=1024, intermediate_size=2048)
    with torch.device("cuda"):
        model = MistralForCausalLM(config).half().eval()
        prompt = torch.randint(3, config.vocab_size, (1, 16))
    tokens = {"min_new_tokens": 16, "max_new_tokens": 16, "pad_token_id": 0}
    return lambda: model.generate(prompt, attention_mask=torch.ones_like(prompt), **tokens)


def take(step: Step, count: int) -> Iterator[float]:
    for _ in range(count):
        started = time.perf_counter()
        with torch.cuda.nvtx.range("step"):
            step()
            torch.cuda.synchronize()
        yield time.perf_counter() - started


def profile(step: Step) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with torch.profiler.profile() as profiler:
            list(take(step, STEPS))
        profiler.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    operators = {e["args"]["External id"]: e["name"] for e in events if e.get("cat") == "cpu_op"}
    kernels = [event["args"] for event in events if event.get("cat") == "kernel"]
    kernels.sort(key=lambda kernel: kernel["correlation"])
    counter = FlopCounterMode(display=False)
    if sys.argv[1] in TRAINING:
        with counter:
            step()
    names = [operators.get(kernel.get("External id")) for kernel in kernels]
    print(json.dumps({"operators": names, "flops": counter.get_total_flops()}))


def take_turns(step: Step) -> None:
    for count in itertools.chain([10], map(int, sys.stdin)):
        print(*take(step, count), flush=True)
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # the same core as the others


if __name__ == "__main__":
    ways: dict[str, Callable[[Step], object]] = {
        "steps": lambda step: list(take(step, STEPS)),
        "profiled": profile,
        "turns": take_turns,
    }
    torch.manual_seed(0)
    ways[sys.argv[2]](globals()[sys.argv[1]]())
