#!/usr/bin/env python3
"""A Mamba-2 and a Qwen3-Next in transformers, with their fastest usual kernels and with ours.

It gives the tokens a second of whole models, or with --layer the µs of one mixer.
"""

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

# Qwen3-Next has the mixers of the 80B model, in fewer layers and with dense MLPs.
SIZES: dict[str, dict[str, Any]] = {
    "mamba2": dict(num_hidden_layers=48, num_heads=64, n_groups=1),
    "qwen3_next": dict(num_hidden_layers=20, intermediate_size=4096),
}
TINY: dict[str, dict[str, Any]] = {
    "mamba2": dict(num_heads=2),
    "qwen3_next": dict(intermediate_size=64, linear_num_key_heads=1, linear_num_value_heads=2),
}
# The batch and the length of one call.
WORK = {"prefill": (8, 2048), "decode": (64, 1), "training": (2, 2048)}
LAYER_WORK = {"prefill": (8, 2048), "decode": (64, 1), "training": (8, 2048)}


def build(family: str, layer: bool, tiny: bool) -> Any:
    sizes = dict(SIZES[family], hidden_size=2048, vocab_size=50288, tie_word_embeddings=True)
    sizes |= dict(TINY[family], hidden_size=64) if tiny else {}
    sizes |= dict(num_hidden_layers=4, vocab_size=64) if tiny or layer else {}
    if family == "qwen3_next":
        sizes["mlp_only_layers"] = list(range(sizes["num_hidden_layers"]))
    config = transformers.AutoConfig.for_model(family, **sizes)
    with torch.device("cpu" if tiny else "cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)  # type: ignore[no-untyped-call]


def model_call(model: Any, work: str, b: int, t: int) -> Callable[[], object]:
    tokens = torch.randint(model.config.vocab_size, (b, t), device=model.device)
    if work == "training":
        weights = list(model.parameters())
        return lambda: torch.autograd.grad(
            model(tokens, labels=tokens, use_cache=False).loss, weights
        )
    infer = torch.no_grad()(model)
    if work == "prefill":
        return lambda: infer(tokens, use_cache=True, logits_to_keep=1)
    first = infer(tokens.repeat(1, 16), use_cache=True)
    cache = {name: each for name, each in first.items() if name != "logits"}
    return lambda: infer(tokens, use_cache=True, **cache)


def layer_call(model: Any, work: str, b: int, t: int) -> Callable[[], object]:
    mixer = next(each for each in model.modules() if hasattr(each, "conv1d"))
    hidden = torch.randn(b, t, model.config.hidden_size, device=model.device, dtype=model.dtype)
    if work == "training":
        leaves = [hidden.requires_grad_(), *mixer.parameters()]
        return lambda: torch.autograd.grad(mixer(hidden), leaves, hidden.detach())
    infer, cache = torch.no_grad()(mixer), transformers.DynamicCache(config=model.config)
    if work == "prefill":
        return lambda: infer(hidden, transformers.DynamicCache(config=model.config))
    infer(hidden.repeat(1, 16, 1), cache)
    return lambda: infer(hidden, cache)


def median_seconds(call: Callable[[], object], repeats: int, calls: int) -> float:
    """With several `calls` between waits, the host runs ahead as it does in a whole model."""
    times = []
    for count in [1, *[calls] * repeats]:
        start = time.perf_counter()
        for _ in range(count):
            call()
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / count)
    return statistics.median(times[1:])


def use_peers(family: str, model: Any) -> None:
    """transformers finds their scans and convolutions by itself, but not their fused norms."""
    import_module("causal_conv1d")
    norm = type(next(each for each in model.modules() if hasattr(each, "conv1d")).norm)
    if family == "mamba2":
        fused = import_module("mamba_ssm.ops.triton.ssd_combined").rmsnorm_fn
        norm.forward = lambda self, x, z: fused(
            x, self.weight, None, z, self.variance_epsilon, norm_before_gate=False
        )
    else:
        gated = import_module("fla.modules.norm.fused_norm_gate").rms_norm_gated
        norm.forward = lambda self, x, z: gated(x, z, self.weight, None, eps=self.variance_epsilon)


def measure(model: Any, work: str, layer: bool, tiny: bool) -> str:
    b, t = (LAYER_WORK if layer else WORK)[work]
    b, t = (1, min(t, 8)) if tiny else (b, t)
    call = (layer_call if layer else model_call)(model.train(work == "training"), work, b, t)
    repeats, calls = (1, 1) if tiny else (5, 10) if layer else (15 if t == 1 else 3, 1)
    seconds = median_seconds(call, repeats, calls)
    return f"{work:<9}{b:>3} x {t:<5}{1e6 * seconds if layer else b * t / seconds:>9.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--work", nargs="+", choices=list(WORK), default=list(WORK))
    parser.add_argument("--layer", action="store_true", help="time one mixer with its projections")
    parser.add_argument("--no-peers", action="store_true", help="time only our kernels")
    parser.add_argument("--dry-run", action="store_true", help="run tiny models on the emulator")
    options = parser.parse_args()
    if not options.dry_run and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    where = "The emulator" if options.dry_run else torch.cuda.get_device_name()
    print(f"{where}, {'µs' if options.layer else 'tokens a second'}")
    models = {family: build(family, options.layer, options.dry_run) for family in options.models}
    for name in ["ours"] if options.no_peers else ["peers", "ours"]:
        if name == "ours":
            ssm_kernels.patch_transformers(cpu=options.dry_run)
        for family, model in models.items():
            if name == "peers":
                use_peers(family, model)
            size = "layer" if options.layer else f"{model.num_parameters() / 1e9:.2f}B"
            for work in options.work:
                result = measure(model, work, options.layer, options.dry_run)
                print(f"{name:<6}{family:<11}{size:<6}{result}", flush=True)


if __name__ == "__main__":
    main()
