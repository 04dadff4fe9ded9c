"""Points the Mamba family of Hugging Face transformers at our kernels."""

import importlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import compat
from .compat._mamba1 import _selective_scan

Function = Callable[..., Any]


def _unfused(*arguments: Any, **keywords: Any) -> None:
    """Declines the whole layer, which mamba-ssm would take, so that the model calls the scan."""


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
_FAMILIES = {
    **dict.fromkeys(["mamba", "falcon_mamba", "jamba"], _MAMBA),
    "zamba": _ZAMBA,
    **dict.fromkeys(
        ["mamba2", "bamba", "falcon_h1", "granitemoehybrid", "nemotron_h", "zamba2"], _MAMBA2
    ),
}


def _replacement(ours: Function, theirs: Function, devices: tuple[str, ...]) -> Function:
    theirs = getattr(theirs, "unpatched", theirs)
    # Models pass on all their keywords, and transformers gives a kernel those that it names.
    known = tuple(inspect.signature(ours).parameters)

    def call(*arguments: Any, **keywords: Any) -> Any:
        # The first two are the input and its steps, or the state and the input.
        for each in arguments[:2]:
            if each.dtype == torch.float64 or each.device.type not in devices:
                return theirs(*arguments, **keywords)
        return ours(*arguments, **{k: v for k, v in keywords.items() if k in known})

    call.unpatched = theirs  # type: ignore[attr-defined]
    return call


def patch_transformers(*, cpu: bool = False) -> list[str]:
    """Makes every Mamba and Mamba-2 layer of this process use our kernels, now and later.

    Layers in float64 or off the GPU keep transformers' code; with `cpu`, those on the CPU use
    the emulator. Returns the functions that this transformers lacks, as "family.function", and
    warns if that leaves a scan unpatched.
    """
    version = importlib.import_module("transformers").__version__
    devices = ("cuda", "cpu") if cpu else ("cuda",)
    skipped, scans = [], []
    for family, functions in _FAMILIES.items():
        try:
            module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
        except ImportError:
            module = None
        for name, ours in functions.items():
            if theirs := getattr(module, name, None):
                setattr(module, name, _replacement(ours, theirs, devices))
                continue
            skipped.append(f"{family}.{name}")
            if ours is not _unfused:
                scans.append(skipped[-1])
    if len(skipped) == sum(map(len, _FAMILIES.values())):
        raise ImportError(f"transformers {version} has none of the functions that 5.17 has")
    if scans:
        warnings.warn(
            f"transformers {version} lacks {', '.join(scans)}, so those layers keep their own code",
            stacklevel=2,
        )
    return skipped
