"""Runs one call compiled and interpreted, and says how they differ."""

import functools
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

import ssm_kernels
from cases import ARCHITECTURES, Call, Tensor, has_gemms
from harness import Harness
from ssm_kernels import _residuals
from ssm_kernels._launcher import Launcher
from ssm_kernels._library import MissingVariantError
from ssm_kernels._source import device_arch

# By the narrowest float type of the call; a GEMM on f32 may use tf32.
BOUNDS = {"float32": 2e-5, "float16": 2e-3, "bfloat16": 1e-2}
TF32_BOUND = 2e-3
MOST_PERTURBATIONS = 32
LOCATION = re.compile(r"\S*random\.mlir:\d+:\d+: (error: )?")
# What a valid program may be refused for. Any other error is the compiler's fault.
LIMITS = [
    # Only what has no rule: any other op that cannot be differentiated is a fault.
    "cannot differentiate an output that has several stores",
    "cannot differentiate (a load from a buffer whose axes share|a kernel that updates)",
    "a gradient cannot pass through one ssm.mimo_chunk and then another",
    "cannot be in the backward pass of an ssm.mimo_chunk",
    "cannot be recomputed at another position",
    "an in-place buffer must",
    "elements of this value; the limit is",
    "in straight-line code; the limit is",
    "bytes of shared memory, but a block",
]
PINNED_LIMITS = ["the '[a-z]+' schedule", "the schedule tiles"]

Tensors = dict[str, torch.Tensor]

torch.set_num_threads(1)
# With this, torch.empty gives NaN, which poisons workspaces.
torch.use_deterministic_algorithms(True, warn_only=True)


@dataclass(frozen=True)
class Outcome:
    kind: str
    """"agrees", "refused" (for a stated limit), "differs", "error" or "crash"."""
    detail: str = ""
    seconds: float = 0

    @property
    def is_failure(self) -> bool:
        return self.kind not in ("agrees", "refused")

    @property
    def summary(self) -> str:
        return LOCATION.sub("", self.detail).partition("\n")[0]

    @property
    def symptom(self) -> str:
        """What stays the same while a case shrinks."""
        if self.kind == "differs":
            return self.kind
        line = re.sub(r"^.*?kernel '.*?(thread|warp) \d+, .*?: ", "", self.summary)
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
    if has_gemms(call.source):
        bounds.append(TF32_BOUND)
    return max(bounds) * (2 if call.backward else 1)


def _distance(left: torch.Tensor, right: torch.Tensor) -> float:
    """The root mean square of the difference; equal infinities and NaNs do not differ."""
    same = (left == right) | (left.isnan() & right.isnan())
    difference = torch.where(same, 0, left.double() - right.double())
    return float(difference.square().sum() / max(difference.numel(), 1)) ** 0.5


def _perturb(inputs: Tensors, scale: float) -> Tensors:
    return {
        name: each * (1 + scale * torch.randn(each.shape)) if each.is_floating_point() else each
        for name, each in inputs.items()
    }


def _describe(name: str, actual: torch.Tensor, expected: torch.Tensor, allowed: float) -> str:
    wrong = ~torch.isclose(actual.double(), expected.double(), 0, allowed, equal_nan=True)
    first = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{name}: error {_distance(actual, expected):.1e} > {allowed:.1e}; "
        f"{wrong.sum()} of {wrong.numel()} are off, "
        f"first {list(first)} is {actual[first]:.5g} for {expected[first]:.5g}"
    )


def _arch(call: Call, device: str) -> str:
    """A GPU runs an older architecture's code, and its own in place of any other's."""
    if device != "gpu":
        return call.arch
    card = device_arch(0)
    is_older = ARCHITECTURES.index(call.arch) < ARCHITECTURES.index(card)
    return f"{call.arch}@{card}" if is_older and not call.arch.endswith("a") else card


def _is_refusal(call: Call, error: Exception) -> bool:
    text = str(error)
    limits = LIMITS + (PINNED_LIMITS if call.schedule else [])
    is_located = isinstance(error, ssm_kernels.CompileError) and LOCATION.match(text)
    return bool(is_located) and any(re.search(limit, text) for limit in limits)


def _load(call: Call, path: Path, arch: str, schedule: str | None = None) -> ssm_kernels.Kernel:
    kernel = ssm_kernels.load(path, schedule=schedule, arch=arch)
    return kernel.backward if call.backward else kernel


def _make_arguments(call: Call) -> tuple[Tensors, Tensors]:
    """The inputs, and the outputs to write into."""
    torch.manual_seed(0)
    inputs = {each.name: _make(each) for each in call.tensors if not each.is_output}
    outputs = {each.name: _make(each) for each in call.tensors if each.is_output}
    if "cu_seqlens" in inputs and inputs["cu_seqlens"].stride(0):
        # Some sequences are empty, and some steps lie outside them all.
        bounds, steps = inputs["cu_seqlens"], inputs["size_row"].shape[1]
        bounds.copy_(torch.randint(steps + 1, bounds.shape).sort().values)
    if "slots" in inputs:
        # No two rows share a slot, and some lie outside the pool.
        slots = inputs["slots"]
        slots.copy_(torch.randperm(len(inputs["state"]) + 2)[: len(slots)] - 1)
    if call.backward:
        return inputs | {f"d_{name}": each for name, each in outputs.items()}, {}
    return inputs, outputs


def name_variant(call: Call, path: Path) -> str:
    """The call's `-D` words, if the kernel at `path` is valid."""
    inputs, outputs = _make_arguments(call)
    try:
        return _load(call, path, "interpreter").plan(**inputs, **outputs).variant
    except ssm_kernels.CompileError:
        return ""


def _train(call: Call, path: Path, device: str, inputs: Tensors, outputs: Tensors) -> Tensors:
    """The same results by way of residuals, or none if the variant has none."""
    program = ssm_kernels.load(path, arch=_arch(call, device))._program
    harness, forward = Harness(device, guard=256), _residuals.forward_of(program)

    def run(training: _residuals.Training | None, given: Tensors) -> Tensors:
        if not training:
            return {}
        known = {k: v for k, v in given.items() if k in training.source.signature.parameters}
        launch = Launcher(training.source, program.arch).run
        results: Tensors = harness.run(lambda **each: launch(each, call.schedule), known, outputs)
        return results

    try:
        results = run(forward, inputs)
        if call.backward and results:
            saved = {_residuals.NAME: results[_residuals.NAME]}
            return run(_residuals.backward_of(program.derivative), inputs | saved)
    except RuntimeError as error:
        if isinstance(error.__cause__, MissingVariantError):  # Autograd takes the plain kernel.
            return {}
        raise
    except ssm_kernels.CompileError as error:
        if _is_refusal(call, error) or re.search("residuals|cannot differentiate", str(error)):
            return {}
        raise
    return results


def _compare(call: Call, path: Path, device: str) -> Outcome:
    inputs, outputs = _make_arguments(call)
    compiled = _load(call, path, _arch(call, device), call.schedule)
    interpreted = _load(call, path, "interpreter")

    def run(kernel: ssm_kernels.Kernel, device: str, inputs: Tensors) -> Tensors:
        results: Tensors = Harness(device, guard=256).run(kernel, inputs, outputs)
        return results

    interpret = functools.partial(run, interpreted, "interpreter")
    try:
        expected = interpret(inputs)
        actual = run(compiled, device, inputs)
        trained = _train(call, path, device, inputs, outputs)
    except Exception as error:
        return Outcome("refused" if _is_refusal(call, error) else "error", str(error))

    outcome = _judge(call, actual, expected, interpret, inputs)
    if outcome.is_failure or not trained:
        return outcome
    outcome = _judge(call, trained, expected, interpret, inputs)
    return replace(outcome, detail=f"with residuals: {outcome.detail}".removesuffix(": "))


def _judge(
    call: Call,
    actual: Tensors,
    expected: Tensors,
    interpret: Callable[[Tensors], Tensors],
    inputs: Tensors,
) -> Outcome:
    # A random program may well cancel, and then no compiler can meet a fixed relative bound.
    # So a result may also drift as far as errors as large as rounding, in the inputs, move it.
    # One perturbation can leave it nearly in place by chance, so a failure takes many.
    bound = _bound(call)
    squares: dict[str, list[float]] = {name: [] for name in expected}
    for _ in range(MOST_PERTURBATIONS):
        moved = interpret(_perturb(inputs, bound / 4))
        faults = []
        for name in list(squares):
            wanted, finite = expected[name], expected[name].nan_to_num(0, 0, 0)
            squares[name].append(_distance(moved[name].nan_to_num(0, 0, 0), finite) ** 2)
            drift = statistics.fmean(squares[name]) ** 0.5
            allowed = bound * max(_distance(finite, torch.zeros(())), 0.1) + drift
            if _distance(actual[name], wanted) <= allowed:
                del squares[name]
            else:
                faults.append(_describe(name, actual[name], wanted, allowed))
        if not faults:
            break
    return Outcome("differs" if faults else "agrees", "\n".join(faults))


def compare(call: Call, path: Path, device: str) -> Outcome:
    """Writes the kernel to `path`, and runs it."""
    path.write_text(call.source)
    start = time.process_time()
    try:
        outcome = _compare(call, path, device)
    except ssm_kernels.CompileError as error:
        outcome = Outcome("error", f"the program is invalid: {error}")
    return replace(outcome, seconds=time.process_time() - start)
