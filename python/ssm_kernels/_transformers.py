"""Points the Mamba family of Hugging Face transformers at our kernels."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

from . import compat


def _unfused(*arguments: Any, **keywords: Any) -> None:
    """Declines the whole layer, which mamba-ssm would take, so that the model calls the scan."""


_ZAMBA = {
    "mamba_selective_scan": compat.selective_scan_fn,
    "mamba_selective_state_update": compat.selective_state_update,
}
_MAMBA = {**_ZAMBA, "mamba_inner_fn": _unfused}
_MAMBA2 = {
    "mamba2_chunk_scan": compat.mamba_chunk_scan_combined,
    "mamba2_selective_state_update": compat.selective_state_update,
    "mamba2_split_conv1d_scan_combined": _unfused,
}
_FAMILIES: dict[str, Any] = {
    **dict.fromkeys(["mamba", "falcon_mamba", "jamba"], _MAMBA),
    "zamba": _ZAMBA,
    **dict.fromkeys(
        ["mamba2", "bamba", "falcon_h1", "granitemoehybrid", "nemotron_h", "zamba2"], _MAMBA2
    ),
}


def _taking_known_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """Models pass on all their keywords, and transformers gives a kernel those that it names."""
    known = tuple(inspect.signature(function).parameters)

    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{k: v for k, v in keywords.items() if k in known})

    return call


def patch_transformers() -> None:
    """Makes every Mamba and Mamba-2 layer of this process use our kernels, now and later."""
    replacements = []
    for family, functions in _FAMILIES.items():
        module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
        for name, function in functions.items():
            if not hasattr(module, name):
                raise ImportError(f"{module.__name__} has no {name}; transformers 5.17 has")
            replacements.append((module, name, _taking_known_keywords(function)))
    for replacement in replacements:
        setattr(*replacement)
