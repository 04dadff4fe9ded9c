#!/usr/bin/env python3
"""The µs for which an eager call of each drop-in keeps the host busy, at small sizes."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))

import torch

import timing
from ssm_kernels import compat


def list_calls(device: str) -> dict[str, tuple[Callable[[], object], float | None]]:
    """Each call with its target, on arguments laid out as models give them."""
    b, t, h, p, n = 1, 64, 4, 64, 128
    c = h * p

    def narrow(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device, dtype=torch.bfloat16)

    def wide(*shape: int) -> torch.Tensor:
        return torch.rand(shape, device=device)

    tied = (-wide(h, 1, 1)).expand(h, p, n), narrow(b, 1, n), narrow(b, 1, n)
    step = wide(b, h, p, n), narrow(b, h, p), narrow(b, h, 1).expand(b, h, p), *tied
    skip, bias = wide(h, 1).expand(h, p), wide(h, 1).expand(h, p)
    scan = narrow(b, c, t), narrow(b, c, t), -wide(c, 16), narrow(b, 16, t), narrow(b, 16, t)
    extras = wide(c), narrow(b, c, t), wide(c)
    ssd = narrow(b, t, h, p), narrow(b, t, h), -wide(h), narrow(b, t, 1, n), narrow(b, t, 1, n)
    leaves, seed = [each.requires_grad_() for each in (*ssd, wide(h), wide(h))], narrow(b, t, h, p)
    conv = narrow(b, c), narrow(b, c, 4), narrow(c, 4), narrow(c)

    def train() -> object:
        y = compat.mamba_chunk_scan_combined(
            *ssd, 256, D=leaves[5], dt_bias=leaves[6], dt_softplus=True
        )
        return torch.autograd.grad(y, leaves, seed)

    return {
        "selective_state_update": (
            lambda: compat.selective_state_update(*step, skip, dt_bias=bias, dt_softplus=True),
            20,
        ),
        "selective_scan_fn": (lambda: compat.selective_scan_fn(*scan, *extras, True), 30),
        "mamba_chunk_scan_combined, f+b": (train, 300),
        # What PyTorch's autograd engine and its thread take by themselves.
        "2 * x, f+b": (lambda: torch.autograd.grad(2 * leaves[0], leaves[0], seed), None),
        "causal_conv1d_update": (lambda: compat.causal_conv1d_update(*conv, "silu"), None),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="call each once, on the emulator")
    options = parser.parse_args()
    if not options.dry_run and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    for name, (call, target) in list_calls("cpu" if options.dry_run else "cuda").items():
        call()
        time = "" if options.dry_run else f"{timing.host_us(call):.1f}"
        print(f"{name:<32}{time:>7}{f'  target {target}' if target else ''}", flush=True)


if __name__ == "__main__":
    main()
