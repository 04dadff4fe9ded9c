"""The kernels under examples/, which the compiler takes as it does any user's."""

import pytest

import problems
from harness import BF16, F32

CASES = [
    ("complex_recurrence", F32, dict(b=2, t=150, c=20)),
    ("gated_rnn", F32, dict(b=2, t=150, c=20)),
    ("retention", BF16, dict(b=2, t=150, h=2, n=32, p=32)),
]
pytestmark = pytest.mark.parametrize(("kernel", "dtype", "sizes"), CASES, ids=[c[0] for c in CASES])


def test_forward(harness, kernel, dtype, sizes):
    harness.check(kernel, problems.make(kernel, sizes, dtype, ["h0"]))


@pytest.mark.gradient
def test_gradients(harness, kernel, dtype, sizes):
    harness.check_gradients(kernel, problems.make(kernel, sizes, dtype, ["h0"]))
