"""Points the Mamba and Gated DeltaNet families of Hugging Face transformers at our kernels."""

import functools
import importlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _mixers, compat
from .compat._mamba1 import _selective_scan

Function = Callable[..., Any]
_MIXER_PARAMETERS = ("hidden_states", "cache", "attention_mask")


def _unfused(*arguments: Any, **keywords: Any) -> None:
    """Declines the whole layer, which mamba-ssm would take, so that the model calls the scan."""


_CONV: dict[str, Function] = {
    "causal_conv1d_fn": compat.causal_conv1d_fn,
    "causal_conv1d_update": compat.causal_conv1d_update,
}
_ZAMBA: dict[str, Function] = {
    # The models take the result in any layout, so they are spared the copy into mamba-ssm's.
    "mamba_selective_scan": _selective_scan,
    "mamba_selective_state_update": compat.selective_state_update,
}
_MAMBA = {**_ZAMBA, "mamba_inner_fn": _unfused}
_MAMBA2: dict[str, Function] = {
    "mamba2_chunk_scan": compat.mamba_chunk_scan_combined,
    "mamba2_selective_state_update": compat.selective_state_update,
    "mamba2_split_conv1d_scan_combined": _unfused,
}
_GATED_DELTA: dict[str, Function] = {
    "torch_chunk_gated_delta_rule": compat.fla.chunk_gated_delta_rule,
    "torch_recurrent_gated_delta_rule": compat.fla.fused_recurrent_gated_delta_rule,
}
_KDA: dict[str, Function] = {
    "chunk_kimi_delta_attention": compat.fla.chunk_kda,
    "recurrent_kimi_delta_attention": compat.fla.fused_recurrent_kda,
}
# The functions that a family's own code calls, and its mixer's class with our version of that.
_FAMILIES: dict[str, tuple[dict[str, Function], dict[str, _mixers.Mixer]]] = {
    "mamba": (_MAMBA, {"MambaMixer": _mixers.mamba1}),
    "falcon_mamba": (_MAMBA, {"FalconMambaMixer": _mixers.mamba1}),
    "jamba": (_MAMBA, {"JambaMambaMixer": _mixers.mamba1}),
    "zamba": (_ZAMBA, {}),
    "mamba2": (_MAMBA2, {"Mamba2Mixer": _mixers.mamba2}),
    "bamba": (_MAMBA2, {"BambaMixer": _mixers.mamba2}),
    "falcon_h1": (_MAMBA2, {"FalconH1Mixer": _mixers.falcon_h1}),
    "granitemoehybrid": (_MAMBA2, {"GraniteMoeHybridMambaLayer": _mixers.mamba2}),
    "nemotron_h": (_MAMBA2, {"NemotronHMamba2Mixer": _mixers.mamba2}),
    "zamba2": (_MAMBA2, {"Zamba2MambaMixer": _mixers.mamba2}),
    "qwen3_next": (_GATED_DELTA, {"Qwen3NextGatedDeltaNet": _mixers.qwen3_next}),
    "qwen3_5": (_GATED_DELTA, {"Qwen3_5GatedDeltaNet": _mixers.qwen3_5}),
    "qwen3_5_moe": (_GATED_DELTA, {"Qwen3_5MoeGatedDeltaNet": _mixers.qwen3_5}),
    "olmo_hybrid": (_GATED_DELTA, {"OlmoHybridGatedDeltaNet": _mixers.olmo_hybrid}),
    "kimi_linear": (_KDA, {"KimiLinearDeltaAttention": _mixers.kimi_linear}),
}


def _is_ours(tensor: Tensor, devices: tuple[str, ...]) -> bool:
    return tensor.dtype != torch.float64 and tensor.device.type in devices


def _replace_function(ours: Function, theirs: Function, devices: tuple[str, ...]) -> Function:
    # Models pass on all their keywords, and transformers gives a kernel those that it names.
    known = tuple(inspect.signature(ours).parameters)

    def call(*arguments: Any, **keywords: Any) -> Any:
        # The first two are the input and its steps, keys or weights, or the input and a state.
        for each in arguments[:2]:
            if not _is_ours(each, devices):
                return theirs(*arguments, **keywords)
        for each in (*arguments[2:], keywords.get("activation")):
            if isinstance(each, str) and each not in _mixers.SILU:
                return theirs(*arguments, **keywords)
        return ours(*arguments, **{k: v for k, v in keywords.items() if k in known})

    return call


def _replace_forward(ours: Function, theirs: Function, devices: tuple[str, ...]) -> Function:
    @functools.wraps(theirs)
    def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        # PyTorch 2.7 traces neither a zip of unlike lengths nor | on dictionaries.
        given = {_MIXER_PARAMETERS[i]: each for i, each in enumerate(arguments)}
        given.update(keywords)
        hidden, mask = given["hidden_states"], given.get("attention_mask")
        cache = given.get("cache", given.get("cache_params"))
        if _is_ours(hidden, devices) and _mixers.can_run(self, hidden, cache):
            return _mixers.forward(ours, self, hidden, cache, mask, keywords)
        return theirs(self, *arguments, **keywords)

    return forward


def _is_mixer(owner: Any) -> bool:
    """Whether its `forward` has the parameters that ours knows."""
    if owner is None:
        return False
    names = [each.removesuffix("_params") for each in inspect.signature(owner.forward).parameters]
    return names == ["self", *_MIXER_PARAMETERS, "kwargs"]


def _patch(
    owner: object, name: str, replace: Function, ours: Function, devices: tuple[str, ...]
) -> bool:
    """Returns whether `owner` has that function."""
    if not (theirs := getattr(owner, name, None)):
        return False
    theirs = getattr(theirs, "unpatched", theirs)
    replacement = replace(ours, theirs, devices)
    replacement.unpatched = theirs
    setattr(owner, name, replacement)
    return True


def patch_transformers(*, cpu: bool = False) -> list[str]:
    """Makes every Mamba, Mamba-2 and Gated DeltaNet layer of this process use our kernels.

    Layers in float64 or off the GPU keep transformers' code; with `cpu`, those on the CPU use
    the emulator. Returns the functions and classes that this transformers lacks, as
    "family.name", and warns if that leaves a scan unpatched.
    """
    version = importlib.import_module("transformers").__version__
    devices = ("cuda", "cpu") if cpu else ("cuda",)
    skipped, scans, found = [], [], False
    for family, (functions, mixers) in _FAMILIES.items():
        try:
            module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
        except ImportError:
            module = None
        is_known = True
        for name, ours in (functions | _CONV).items():
            if _patch(module, name, _replace_function, ours, devices):
                found = True
                continue
            skipped.append(f"{family}.{name}")
            if ours is not _unfused and name not in _CONV:
                scans.append(skipped[-1])
                is_known = False
        # A mixer that calls other functions may well compute something else.
        for name, mixer in mixers.items():
            if is_known and _is_mixer(owner := getattr(module, name, None)):
                _patch(owner, "forward", _replace_forward, mixer, devices)
            else:
                skipped.append(f"{family}.{name}")
    if not found:
        raise ImportError(f"transformers {version} has none of the functions that 5.17 has")
    if scans:
        warnings.warn(
            f"transformers {version} lacks {', '.join(scans)}, so those layers keep their own code",
            stacklevel=2,
        )
    return skipped
