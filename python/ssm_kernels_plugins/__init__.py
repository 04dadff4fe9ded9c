"""The entry points that serving engines call as they start.

They are outside ssm_kernels, so that an engine loads none of it until a plug-in is switched on.
"""

import os


def _is_on(variable: str) -> bool:
    value = os.environ.get(variable, "")
    if value not in ("", "0", "1"):
        raise ValueError(f"${variable} is '{value}'; expected 0 or 1")
    return value == "1"


def vllm() -> None:
    """With SSM_VLLM=1, runs vLLM's Mamba-2 and Gated DeltaNet layers on our kernels."""
    if _is_on("SSM_VLLM"):
        from ._vllm import register

        register()


def sglang() -> None:
    """With SSM_SGLANG=1, does the same for SGLang."""
    if _is_on("SSM_SGLANG"):
        from ._sglang import register

        register()
