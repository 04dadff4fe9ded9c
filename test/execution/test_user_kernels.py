"""The kernels under benchmarks/kernels, against the interpreter and the float64 reference."""

import pytest
import torch

import problems
import reference
import ssm_kernels
import user_problems
from harness import BF16, F32

CASES = {
    "rglru": (F32, dict(b=2, t=75, c=20)),
    "mingru": (F32, dict(b=2, t=75, c=20)),
    "lse": (F32, dict(b=2, t=75, c=20)),
    "conv": (F32, dict(b=2, t=75, c=20, k=4)),
    "lru": (F32, dict(b=2, t=75, c=20, z=2)),
    "bidir": (F32, dict(b=2, t=75, c=12, n=16)),
    "mlstm": (BF16, dict(b=2, t=75, h=2, n=32, p=32)),
    "mixer": (BF16, dict(b=2, t=75, h=4, g=2, n=32, p=32, k=4)),
    "ssd_carry": (BF16, dict(b=2, t=75, h=4, g=2, n=32, p=32)),
    "viterbi": (F32, dict(b=3, t=37, i=8, j=8)),
    "gdn_decode": (F32, dict(b=3, S=5, h=4, g=2, n=32, p=16)),
    "gla_scan": (F32, dict(b=2, t=37, h=2, n=16, p=8)),
    "gdn_step": (F32, dict(b=2, t=37, h=2, n=16, p=8)),
}
# An update in place has no derivative.
FORWARD_ONLY = {"gdn_decode"}


def arguments_of(kernel):
    dtype, sizes = CASES[kernel]
    slots = {"slots": torch.tensor([4, 0, 2], dtype=torch.int32)} if "S" in sizes else {}
    arguments = problems.make(kernel, sizes, dtype, ["h0"], **slots)
    if kernel == "mlstm":  # The first row's divisors are at their lower limit; these, above it.
        arguments["q"][1].abs_()
        arguments["k"][1].abs_()
        arguments["i"][1] += 4
    return arguments


def interpreter(kernel):
    return ssm_kernels.load(problems.source(kernel), arch="interpreter")


def assert_close(actual, expected, limit):
    errors = {name: reference.error(actual[name], each) for name, each in expected.items()}
    assert errors
    assert all(error <= limit for error in errors.values()), errors


def test_every_file_has_a_case():
    assert {path.stem for path in user_problems.FOLDER.glob("*.mlir")} == CASES.keys()


@pytest.mark.parametrize("kernel", CASES)
def test_forward(harness, kernel):
    arguments = arguments_of(kernel)
    actual = harness.check(kernel, arguments)
    expected = interpreter(kernel)(**arguments)
    expected |= {name: arguments[name] for name in arguments.keys() & problems.IN_PLACE}
    assert_close(actual, expected, reference.bound(kernel, arguments))


@pytest.mark.gradient
@pytest.mark.parametrize("kernel", [name for name in CASES if name not in FORWARD_ONLY])
def test_gradients(harness, kernel):
    arguments = arguments_of(kernel)
    outputs = interpreter(kernel)(**arguments)
    seeds = {f"d_{name}": torch.randn_like(each) for name, each in outputs.items()}
    actual = harness.autograd(kernel, arguments, seeds)
    limit = reference.bound(kernel, arguments, gradient=True)
    assert_close(actual, interpreter(kernel).backward(**arguments, **seeds), limit)
    assert_close(actual, reference.backward(kernel, arguments, seeds), limit)
