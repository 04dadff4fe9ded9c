"""Trains a layer built on gated_rnn.mlir to repeat its input one step later."""

from pathlib import Path
from typing import Any

import torch

import ssm_kernels

gated_rnn = ssm_kernels.load(Path(__file__).with_suffix(".mlir"))


class Layer(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.expand = torch.nn.Linear(1, 3 * width)
        self.merge = torch.nn.Linear(width, 1)

    def forward(self, signal: torch.Tensor) -> Any:
        x, forget, gate = self.expand(signal).chunk(3, dim=-1)
        y = gated_rnn(x=x, forget=forget, gate=gate, h_last=None)["y"]
        return self.merge(y)


if __name__ == "__main__":
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer, signal = Layer(16).to(device), torch.randn(4, 32, 1, device=device)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.05)
    for step in range(61):
        loss = torch.nn.functional.mse_loss(layer(signal)[:, 1:], signal[:, :-1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
