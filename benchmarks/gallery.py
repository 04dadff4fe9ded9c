"""The gallery's recurrences with the arguments of the built-in kernels that they match."""

import functools
import runpy
import tempfile
from pathlib import Path
from typing import Annotated, Any

import ssm_kernels
from ssm_kernels import language as sl

_FOLDER = Path(__file__).resolve().parents[1] / "examples" / "gallery"
Keys = Annotated[sl.Value, "b t h n"]
Values = Annotated[sl.Value, "b t h p"]
Gates = Annotated[sl.Value, "b t h"]
Heads = Annotated[sl.Value, "h"]
Shared = Annotated[sl.Value, "b t g n"]
Gains = Annotated[sl.Value, "h p"]


def _step(name: str, *values: sl.Value) -> Any:
    return runpy.run_path(str(_FOLDER / f"{name}.py"))[name].__wrapped__(*values)


@sl.kernel(factors={"h": "g j"})
def mamba2(
    x: Values,
    dt: Gates,
    A: Heads,
    B: Shared,
    C: Shared,
    D: Gains,
    dt_bias: Heads,
    dt_softplus: float,
) -> Any:
    return _step("mamba2", x, dt, A, B, C, D, dt_bias)


@sl.kernel
def gla(q: Keys, k: Keys, v: Values, key_log_decay: Keys) -> Any:
    return _step("gla", q, k, v, key_log_decay)


@sl.kernel
def gated_deltanet(q: Keys, k: Keys, v: Values, log_decay: Gates, beta: Gates) -> Any:
    return _step("gated_deltanet", q, k, v, log_decay, beta)


@sl.kernel
def kda(q: Keys, k: Keys, v: Values, key_log_decay: Keys, beta: Gates) -> Any:
    return _step("kda", q, k, v, key_log_decay, beta)


@sl.kernel
def rwkv7(q: Keys, k: Keys, v: Values, key_log_decay: Keys, read: Keys, write: Keys) -> Any:
    return _step("rwkv7", q, k, v, key_log_decay, read, write)


@functools.cache
def load(name: str, schedule: str | None, arch: str | None) -> ssm_kernels.Kernel:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"{name}.mlir")
        file.write_text(globals()[name].source())
        return ssm_kernels.load(file, schedule=schedule, arch=arch)
