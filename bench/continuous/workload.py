"""Steps of a model, for as long as each line of the input asks: `SECONDS`, or `SECONDS slow`.

It leaves the GPU alone until a first, empty line. It answers each with a line of JSON. A slow step
ends with a kernel that spins for a fifth of the step before.
"""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from bench.clinic.llama import llama
from bench.clinic.training import training

Step = Callable[[Callable[[], object]], int]  # it calls its argument in each step, and counts them
SMALL = "small" in sys.argv  # under 2 GB of GPU memory
TOKENS = 32


def plain(work: Callable[[], object]) -> Step:
    def step(extra: Callable[[], object]) -> int:
        work()
        extra()
        torch.cuda.synchronize()
        return 1

    return step


def mistral() -> Step:
    from transformers import AutoModelForCausalLM, MistralConfig

    small = {"hidden_size": 1024, "intermediate_size": 3584} if SMALL else {}
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(MistralConfig(**small), dtype=torch.float16).eval()
        prompt = torch.randint(3, 1000, (1, 16))
    lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}

    def step(extra: Callable[[], object]) -> int:
        with model.register_forward_hook(lambda *_: extra() or None):
            mask = torch.ones_like(prompt)
            model.generate(prompt, attention_mask=mask, do_sample=False, pad_token_id=0, **lengths)
        return TOKENS

    return step


def decoder() -> Callable[[], object]:
    width = 1024 if SMALL else 4096
    model = llama(32, width, 32, width * 7 // 2).requires_grad_(False)
    x = torch.randn(4, 1, width, device="cuda", dtype=torch.bfloat16)
    return lambda: model(x)


def eager() -> Step:
    return plain(decoder())


def graph() -> Step:
    decode, captured = decoder(), torch.cuda.CUDAGraph()
    decode()
    with torch.cuda.graph(captured):
        decode()
    captured.keeps_weights_alive = decode
    return plain(captured.replay)


def train() -> Step:
    model = llama(1 if SMALL else 8, 2048, 16, 5632)
    x = torch.randn(2 if SMALL else 4, 2048, 2048, device="cuda", dtype=torch.bfloat16)
    return plain(training(model, lambda: model(x).float().pow(2).mean(), bf16=False))


def spin_cycles_per_second() -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(1)
    start.record()
    torch.cuda._sleep(10**7)
    end.record()
    end.synchronize()
    return 10**7 / float(start.elapsed_time(end) / 1e3)


def take_turn(step: Step, seconds: float, cycles: int) -> dict[str, float]:
    times, count, started = [], 0, time.monotonic()
    while (before := time.monotonic()) < started + seconds:
        steps = step(lambda: cycles and torch.cuda._sleep(cycles))
        times.append((time.monotonic() - before) / steps)
        count += steps
    free, total = torch.cuda.mem_get_info()
    return {
        "start_s": started,
        "seconds": before - started,
        "steps": count,
        "median_s": statistics.median(times),
        "gpu_mb": (total - free) / 1e6,
        "host_mb": int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6,
    }


def main() -> None:
    if sys.argv[1] == "mistral":
        importlib.import_module("transformers.models.mistral.modeling_mistral")  # 10 s
    sys.stdin.readline()
    step = {case.__name__: case for case in (mistral, eager, graph, train)}[sys.argv[1]]()
    rate = spin_cycles_per_second()
    step(lambda: None)
    turn = take_turn(step, 0.01, 0)
    print(json.dumps(turn), flush=True)
    cycles = 0
    for line in sys.stdin:
        seconds, *slow = line.split()
        cycles = (cycles or int(turn["median_s"] / 5 * rate)) if slow else 0
        turn = take_turn(step, float(seconds), cycles)
        print(json.dumps(turn), flush=True)


if __name__ == "__main__":
    main()
