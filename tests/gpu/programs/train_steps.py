"""Trains a small network for a few steps, and prints its losses and a hash of its weights."""

import hashlib

import torch

torch.manual_seed(0)
torch.autograd.set_multithreading_enabled(False)  # a range belongs to one thread
model = torch.nn.Sequential(
    torch.nn.Linear(256, 512),
    torch.nn.LayerNorm(512),
    torch.nn.GELU(),
    torch.nn.Dropout(0.1),
    torch.nn.Linear(512, 10),
).cuda()
optimiser = torch.optim.Adam(model.parameters())
inputs, labels = torch.randn(64, 256).cuda(), torch.randint(10, (64,)).cuda()

for name in ("warm-up", "warm-up", "step", "step"):  # the first steps allocate
    with torch.cuda.nvtx.range(name):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimiser.step()
    print(loss.item().hex())
weights = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
print(hashlib.sha256(repr(weights.tolist()).encode()).hexdigest())
