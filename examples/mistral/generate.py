"""Generates text with a model of Mistral-7B's shape and random weights (14.5 GB on the GPU).

Each timed generation lies in an NVTX range named "generate". The result is one line of JSON.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, MistralConfig


def timed(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    with torch.cuda.nvtx.range("generate"):
        work()
        torch.cuda.synchronize()
    return time.perf_counter() - started


def under_torch_profiler(work: Callable[[], object]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            seconds = timed(work)
            stopping = time.perf_counter()
        profiler.export_chrome_trace(str(trace))
        write_seconds = time.perf_counter() - stopping
        events = json.loads(trace.read_text())["traceEvents"]
        durations_us = [event["dur"] for event in events if event.get("cat") == "kernel"]
        return {
            "seconds": seconds,
            "write_seconds": write_seconds,
            "bytes": trace.stat().st_size,
            "kernels": len(durations_us),
            "kernel_ns": sum(durations_us) * 1000,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=50)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--warm-up", type=int, default=0, help="untimed generations first")
    parser.add_argument("--repeats", type=int, default=1, help="timed generations")
    parser.add_argument("--torch-profiler", action="store_true", help="then one more under it")
    options = parser.parse_args()

    torch.manual_seed(0)
    with torch.device("cuda"):
        config = MistralConfig(num_hidden_layers=options.layers)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval()
        prompt = torch.randint(3, config.vocab_size, (1, 16))

    def generate() -> object:
        return model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            min_new_tokens=options.tokens,
            max_new_tokens=options.tokens,
            do_sample=False,
            pad_token_id=0,
        )

    for _ in range(options.warm_up):
        generate()
    result: dict[str, object] = {"seconds": [timed(generate) for _ in range(options.repeats)]}
    if options.torch_profiler:
        result["torch_profiler"] = under_torch_profiler(generate)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
