"""Scans whose arithmetic would turn their identity, minus infinity, into NaN."""

import math

import pytest
import torch

import problems
import reference
from harness import SCHEDULES

KERNEL = """
ssm.kernel @log_sum_exp(
    in %x[b, t, c], in optional %cu_seqlens[bounds] : int,
    out %y[b, t, c], out %total[seq, c]) {{
  ssm.sequences seq in [b, t] at %cu_seqlens
  %step = ssm.load %x
  %sums, %last = ssm.scan along t {order} (%step) identity(0xFF800000 : f32) {{
  ^bb0(%a: f32, %b: f32):
    %high = arith.maximumf %a, %b : f32
    {gap}
    %power = math.exp %gap : f32
    %rest = math.log1p %power : f32
    %both = arith.addf {base}, %rest : f32
    ssm.yield %both : f32
  }}
  ssm.store %sums, %y
  ssm.store %last, %total
}}
"""
FORMS = {
    "sorted": ("%high", "%low = arith.minimumf %a, %b : f32\n%gap = arith.subf %low, %high : f32"),
    "magnitude": (
        "%high",
        "%d = arith.subf %b, %a : f32\n%m = math.absf %d : f32\n%gap = arith.negf %m : f32",
    ),
    # This one fails with the identity as its earlier operand, whatever the later is.
    "softplus": ("%a", "%gap = arith.subf %b, %a : f32"),
}
SOFTMAX = """
ssm.kernel @softmax(in %x[b, t, c], out %y[b, t, c]) {
  %one = arith.constant 1.0 : f32
  %step = ssm.load %x
  %s:4 = ssm.scan along t (%step, %one) identity(0xFF800000 : f32, 0.0 : f32) {
  ^bb0(%a: f32, %a_sum: f32, %b: f32, %b_sum: f32):
    %high = arith.maximumf %a, %b : f32
    %a_gap = arith.subf %a, %high : f32
    %b_gap = arith.subf %b, %high : f32
    %a_share = math.exp %a_gap : f32
    %b_share = math.exp %b_gap : f32
    %kept = arith.mulf %a_sum, %a_share : f32
    %sum = math.fma %b_sum, %b_share, %kept : f32
    ssm.yield %high, %sum : f32, f32
  }
  %log = math.log %s#1 : f32
  %both = arith.addf %s#0, %log : f32
  ssm.store %both, %y
}
"""
LENGTHS = [1, 0, 37, 300, 0, 2]


def source(order="", form="sorted"):
    base, gap = FORMS[form]
    return KERNEL.format(order=order, gap=gap, base=base)


def expected(x, lengths, order=""):
    flips = [1] * ("reverse" in order)
    nothing = x.new_full([len(x), 1, x.shape[2]], -math.inf)
    ys, totals = [], []
    for part in x.split(lengths, 1):
        sums = torch.cat([nothing, part.flip(flips).logcumsumexp(1)], 1)
        ys.append((sums[:, :-1] if "exclusive" in order else sums[:, 1:]).flip(flips))
        totals.append(sums[:, -1])
    return dict(y=torch.cat(ys, 1), total=torch.cat(totals))


def assert_matches(results, wanted):
    for name, each in results.items():
        torch.testing.assert_close(each.double(), wanted[name], rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("order", ["", "reverse exclusive"])
def test_every_length(harness, load_source, schedule, order):
    kernel = load_source(source(order), schedule)
    for t in [0, 1, 5, 37, 64, 2100]:
        x = torch.randn(2, t, 3)
        x[1, : t // 2] = -math.inf
        assert_matches(harness.run(kernel, dict(x=x)), expected(x.double(), [t], order))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_packed(harness, load_source, schedule):
    x = torch.randn(1, sum(LENGTHS), 3)
    arguments = dict(x=x, cu_seqlens=problems.cu_seqlens(LENGTHS))
    results = harness.run(load_source(source(), schedule), arguments)
    assert_matches(results, expected(x.double(), LENGTHS))


@pytest.mark.parametrize("text", [source(form="softplus"), SOFTMAX], ids=["softplus", "tuple"])
def test_other_forms(harness, load_source, text):
    x = torch.randn(2, 37, 3)
    results = harness.run(load_source(text, "parallel"), dict(x=x))
    assert_matches(results, expected(x.double(), [37]))


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("schedule", "order", "form"),
    [
        *[(schedule, "", "sorted") for schedule in SCHEDULES],
        ("parallel", "reverse exclusive", "magnitude"),
        ("serial", "", "softplus"),
    ],
)
def test_gradient_with_ties_and_masked_steps(harness, load_source, schedule, order, form):
    x, d_y = torch.randn(2, 1, sum(LENGTHS), 3)
    x[..., 1] = 0
    masked = torch.zeros_like(x, dtype=torch.bool)
    masked[0, 1:5, 2] = masked[0, 34:38, 2] = True
    # PyTorch's own gradient is NaN there, so it gets a number that is as good.
    leaf = x.double().masked_fill(masked, -1e4).requires_grad_()
    y = expected(leaf, LENGTHS, order)["y"]
    d_y[y < -1e3] = 0
    y.backward(d_y.double())
    x[masked] = -math.inf
    arguments = dict(x=x, d_y=d_y, cu_seqlens=problems.cu_seqlens(LENGTHS))
    results = harness.run(load_source(source(order, form), schedule).backward, arguments)
    assert reference.error(results["d_x"], leaf.grad) < 4e-5
