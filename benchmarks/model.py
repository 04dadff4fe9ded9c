#!/usr/bin/env python3
"""Tokens a second of a 1.3B Mamba-2 in transformers, with mamba-ssm's kernels and with ours."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))

import torch
import transformers

import ssm_kernels

SIZES: dict[str, Any] = dict(hidden_size=2048, num_hidden_layers=48, num_heads=64, vocab_size=50288)
TINY: dict[str, Any] = dict(hidden_size=64, num_hidden_layers=1, num_heads=2, vocab_size=64)
# The batch and the length of one call.
WORK = {"prefill": (8, 2048), "decode": (64, 1), "training": (2, 2048)}


def one_call(model: Any, work: str, tokens: torch.Tensor) -> Callable[[], object]:
    model.train(work == "training")
    if work == "training":
        weights = list(model.parameters())
        return lambda: torch.autograd.grad(
            model(tokens, labels=tokens, use_cache=False).loss, weights
        )
    infer = torch.no_grad()(model)
    if work == "prefill":
        return lambda: infer(tokens, use_cache=True, logits_to_keep=1)
    cache = infer(tokens.repeat(1, 16), use_cache=True).cache_params
    return lambda: infer(tokens, use_cache=True, cache_params=cache)


def median_seconds(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call()
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def use_mamba_ssm() -> None:
    """transformers finds its kernels by itself. Its fused layer would need causal-conv1d too."""
    import_module("mamba_ssm.ops.triton.ssd_combined")
    layers: Any = import_module("transformers.models.mamba2.modeling_mamba2")
    layers.mamba2_split_conv1d_scan_combined = lambda *arguments, **keywords: None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=list(WORK), default=list(WORK))
    parser.add_argument("--no-peers", action="store_true", help="time only our kernels")
    parser.add_argument("--dry-run", action="store_true", help="run a tiny model on the emulator")
    options = parser.parse_args()
    if not options.dry_run and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    device = "cpu" if options.dry_run else "cuda"
    sizes = TINY if options.dry_run else SIZES
    config = transformers.Mamba2Config(**sizes, n_groups=1, tie_word_embeddings=True)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)  # type: ignore[no-untyped-call]
    where = "The emulator" if options.dry_run else torch.cuda.get_device_name()
    print(f"{where}, {model.num_parameters() / 1e9:.2f}B parameters, tokens a second")

    peers = {} if options.no_peers else {"mamba-ssm": use_mamba_ssm}
    ours = {"ours": lambda: ssm_kernels.patch_transformers(cpu=options.dry_run)}
    for name, use in (peers | ours).items():
        use()
        for work in options.work:
            b, t = (1, min(WORK[work][1], 8)) if options.dry_run else WORK[work]
            call = one_call(model, work, torch.randint(config.vocab_size, (b, t), device=device))
            rate = b * t / median_seconds(call, 1 if options.dry_run else 15 if t == 1 else 3)
            print(f"{name:<10}{work:<9}{b:>3} x {t:<5}{rate:>9.0f}", flush=True)


if __name__ == "__main__":
    main()
