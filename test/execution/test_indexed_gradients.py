"""Gradients through gathers, permutations and loads inside a carry, against PyTorch's own."""

import pytest
import torch

import reference
from harness import same_bits

pytestmark = pytest.mark.gradient

GATHER = """
ssm.kernel @gather(in %x[row, c], in %at[b] : int, out %y[b, c]) {
  %own = ssm.load %at
  %v = ssm.load %x[row = %own]
  ssm.store %v, %y
}
"""
PERMUTE = """
ssm.kernel @permute(in %x[b, c], in %at[b] : int, out %y[b, c]) {
  %own = ssm.load %at
  %v = ssm.load %x
  ssm.store %v, %y[b = %own]
}
"""
REORDERED_WALK = """
ssm.kernel @reordered_walk(in %x[row, c], in %at[b] : int, out %y[b, c]) {
  %zero = arith.constant 0.0 : f32
  %rows = ssm.load %at
  %all:2 = ssm.carry along b chunk 1 as i at %now
      inputs(%own = %rows : i64) states(%state = %zero : f32) {
    %v = ssm.load %x[row = %own]
    %sum = arith.addf %state, %v : f32
    %next = math.sin %sum : f32
    ssm.yield %next, %next : f32, f32
  }
  ssm.store %all#0, %y
}
"""


def reordered_walk(x, at):
    states = [torch.zeros_like(x[0])]
    for row in at:
        states.append((states[-1] + x[row]).sin())
    return torch.stack(states[1:])


@pytest.mark.parametrize(
    ("source", "function", "repeats"),
    [
        (GATHER, lambda x, at: x[at], True),
        (PERMUTE, lambda x, at: x[at.argsort()], False),
        (REORDERED_WALK, reordered_walk, True),
    ],
    ids=["gather", "permute", "walk"],
)
def test_gradient(harness, load_source, source, function, repeats):
    x, d_y = torch.randn(2, 70, 5)
    at = torch.randint(20, [70]) if repeats else torch.randperm(70)
    leaf = x.double().requires_grad_()
    function(leaf, at).backward(d_y.double())
    backward = load_source(source).backward
    first, second = (harness.run(backward, dict(x=x, at=at, d_y=d_y))["d_x"] for _ in range(2))
    assert reference.error(first, leaf.grad) <= 4e-5
    assert same_bits(first, second)
