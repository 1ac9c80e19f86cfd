"""Trains a small network, the same way on every run, and prints its losses and a digest of its weights."""

import hashlib
import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
from torch import nn

STEPS = 25


def main() -> None:
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3),
        nn.BatchNorm2d(16),
        nn.GELU(),
        nn.Flatten(),
        nn.Linear(16 * 30 * 30, 128),
        nn.LayerNorm(128),
        nn.Dropout(0.1),
        nn.Linear(128, 10),
    ).cuda()
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(STEPS):
        images = torch.randn(64, 3, 32, 32, device="cuda")
        # The sine of a huge double takes a path with a stack frame, and erfinv is compiled at run time.
        labels = images.double().mul(1e12).sin().mul(0.9).erfinv().flatten(1)[:, :10].argsort(dim=1)[:, 0]
        loss = nn.functional.cross_entropy(model(images), labels)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        print(loss.item().hex())
    weights = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
    print(hashlib.sha256(weights.cpu().numpy().tobytes()).hexdigest())


if __name__ == "__main__":
    main()
