"""Generates two tokens with a model of Mistral-7B's shape, and lets a profiler see a few layers of
the second. It prints how long those took, and the tokens. One kernel is shown earlier, untimed, so
that the profiler has started up."""

import time

import torch
from transformers import AutoModelForCausalLM, MistralConfig

FIRST_LAYER, LAYERS = 8, 5

torch.manual_seed(0)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(MistralConfig(), dtype=torch.float16).eval()
    prompt = torch.randint(3, model.config.vocab_size, (1, 16))
moments: list[float] = []


def generate() -> list[int]:
    settings = {"min_new_tokens": 2, "max_new_tokens": 2, "do_sample": False, "pad_token_id": 0}
    tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings)
    return list(tokens[0, -2:].tolist())


def at_edge(*_: object) -> None:
    torch.cuda.synchronize()
    moments.append(time.perf_counter())
    if len(moments) == 3:
        torch.cuda.profiler.start()
    elif len(moments) == 4:
        torch.cuda.profiler.stop()


generate()
with torch.cuda.profiler.profile():
    torch.ones(1, device="cuda")
    torch.cuda.synchronize()
for layer in (FIRST_LAYER, FIRST_LAYER + LAYERS):
    model.model.layers[layer].register_forward_pre_hook(at_edge)
generated = generate()
print(moments[3] - moments[2], *generated)
