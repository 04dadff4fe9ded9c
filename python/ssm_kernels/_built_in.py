"""Where the built-in kernels are, and what tracing knows of them beyond their signatures."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
_FOLDER = (_PACKAGE.parents[1] if os.environ.get("SSM_LIBRARY_DIR") else _PACKAGE) / "kernels"
FILES = {each.stem: each for each in _FOLDER.glob("*.mlir") if each.stem != "prelude"}
_PACKED: tuple[str, ...] = (
    "ssd",
    "mamba3",
    "linear_attention",
    "delta_rule",
    "rwkv7",
    "causal_conv",
)
_PACKED += ("selective_scan_packed",)


def name_of(path: str) -> str | None:
    file = Path(path)
    return file.stem if FILES.get(file.stem) == file else None


def derived_extents(name: str | None, known: Mapping[str, Any]) -> dict[str, Any]:
    """From extents and options by name, the extents of the axes that only outputs need have."""
    if name == "chunk_decay" and "t" in known and (chunk := known.get("chunk")):
        return {"chunks": (known["t"] + chunk - 1) // chunk, "i": chunk, "j": chunk}
    extents = {}
    if name in _PACKED and "b" in known:
        extents["seq"] = known["bounds"] - 1 if "bounds" in known else known["b"]
    if name == "causal_conv" and "w" in known:
        extents["past"] = known["w"] - 1
    return extents
