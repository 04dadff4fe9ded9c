"""Runs one call compiled and interpreted, and says how they differ."""

import multiprocessing
import re
import tempfile
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import torch

import ssm_kernels
from cases import Call, Tensor
from harness import Harness

# By the narrowest float type of the call; a GEMM on f32 may use tf32.
BOUNDS = {"float32": 2e-5, "float16": 2e-3, "bfloat16": 1e-2}
TF32_BOUND = 2e-3
TIMEOUT_SECONDS = 120
LOCATION = re.compile(r"\S*random\.mlir:\d+:\d+: (error: )?")

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Outcome:
    kind: str
    """"agrees", "refused" (with a located error), "differs", "error" or "crash"."""
    detail: str = ""
    variant: str = ""

    @property
    def is_failure(self) -> bool:
        return self.kind not in ("agrees", "refused")

    @property
    def symptom(self) -> str:
        """What stays the same while a case shrinks."""
        if self.kind == "differs":
            return self.kind
        line = LOCATION.sub("", self.detail).partition("\n")[0]
        line = re.sub(r"^.*?kernel '.*?(thread|warp) \d+, .*?: ", "", line)
        return f"{self.kind}: " + re.sub(r"'[^']*'|-?\d+", "_", line)[:80]


def _make(tensor: Tensor) -> torch.Tensor:
    extent = sum((n - 1) * s for n, s in zip(tensor.shape, tensor.strides, strict=True))
    count = tensor.offset + max(extent, 0) + 1
    # Integers are indices, and some are out of bounds.
    memory = torch.randint(-1, 9, [count]) if "int" in tensor.dtype else torch.randn(count)
    return memory.to(getattr(torch, tensor.dtype)).as_strided(
        tensor.shape, tensor.strides, tensor.offset
    )


def _bound(call: Call) -> float:
    bounds = [BOUNDS.get(each.dtype, 0) for each in call.tensors]
    if "ssm.contract" in call.source or "ssm.mimo_chunk" in call.source:
        bounds.append(TF32_BOUND)
    return max(bounds) * (2 if call.backward else 1)


def _distance(left: torch.Tensor, right: torch.Tensor) -> float:
    """The root mean square of the difference; equal infinities and NaNs do not differ."""
    same = (left == right) | (left.isnan() & right.isnan())
    difference = torch.where(same, 0, left.double() - right.double())
    return float(difference.square().sum() / max(difference.numel(), 1)) ** 0.5


def _describe(name: str, actual: torch.Tensor, expected: torch.Tensor, allowed: float) -> str:
    wrong = ~torch.isclose(actual.double(), expected.double(), 0, allowed, equal_nan=True)
    first = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{name}: error {_distance(actual, expected):.1e} > {allowed:.1e}; "
        f"{wrong.sum()} of {wrong.numel()} are off, "
        f"first {list(first)} is {actual[first]:.5g} for {expected[first]:.5g}"
    )


def _compare(call: Call, path: Path, device: str) -> Outcome:
    torch.manual_seed(0)
    inputs = {each.name: _make(each) for each in call.tensors if not each.is_output}
    outputs = {each.name: _make(each) for each in call.tensors if each.is_output}
    compiled = ssm_kernels.load(
        path, schedule=call.schedule, arch=None if device == "gpu" else call.arch
    )
    interpreted = ssm_kernels.load(path, arch="interpreter")
    if call.backward:
        compiled, interpreted = compiled.backward, interpreted.backward
        inputs |= {f"d_{name}": each for name, each in outputs.items()}
        outputs = {}

    def run(kernel: ssm_kernels.Kernel, device: str, inputs: Tensors) -> Tensors:
        results: Tensors = Harness(device, guard=256).run(kernel, inputs, outputs)
        return results

    # How far errors as large as rounding, in the inputs, move the results. A random
    # program may well cancel, and then no compiler can meet a fixed relative bound.
    bound = _bound(call)
    nearby = {
        name: each * (1 + bound / 4 * torch.randn(each.shape)) if each.is_floating_point() else each
        for name, each in inputs.items()
    }
    variant = ""
    try:
        expected = run(interpreted, "interpreter", inputs)
        moved = run(interpreted, "interpreter", nearby)
        variant = interpreted.plan(**inputs, **outputs).variant
        actual = run(compiled, device, inputs)
    except Exception as error:
        is_limit = isinstance(error, ssm_kernels.CompileError) and re.match(LOCATION, str(error))
        # The verifier speaks of ops, and only the compiler's own ops can be wrong by then.
        is_internal = re.search(r"' op |failed to legalize", str(error))
        return Outcome("refused" if is_limit and not is_internal else "error", str(error), variant)

    faults = []
    for name, wanted in expected.items():
        size = _distance(wanted.nan_to_num(0, 0, 0), torch.zeros(()))
        drift = _distance(*(each.nan_to_num(0, 0, 0) for each in (moved[name], wanted)))
        allowed = bound * max(size, 0.1) + drift
        if not _distance(actual[name], wanted) <= allowed:
            faults.append(_describe(name, actual[name], wanted, allowed))
    return Outcome("differs" if faults else "agrees", "\n".join(faults), variant)


def _work(call: Call, path: Path, device: str, results: Connection) -> None:
    torch.set_num_threads(1)
    # With this, torch.empty gives NaN, which poisons workspaces.
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        results.send(_compare(call, path, device))
    except ssm_kernels.CompileError as error:
        results.send(Outcome("error", f"the program is invalid: {error}"))


def compare(call: Call, device: str = "emulator") -> Outcome:
    """Works in a process of its own, so that a crash or a hang is an outcome too."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._inductor.config", __name__])
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, receiver:
        path = Path(folder, "random.mlir")
        path.write_text(call.source)
        process = context.Process(target=_work, args=(call, path, device, sender))
        with sender:
            process.start()
        try:
            if not receiver.poll(TIMEOUT_SECONDS):
                return Outcome("crash", "the run timed out")
            outcome: Outcome = receiver.recv()
            return outcome
        except EOFError:
            process.join()
            return Outcome("crash", f"the run ended with status {process.exitcode}")
        finally:
            process.kill()
            process.join()
