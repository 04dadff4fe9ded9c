"""A convolution beside a scan, whose values or gradients are read at other steps."""

import pytest
import torch

import problems
import reference
from harness import SCHEDULES

KERNEL = """
ssm.kernel @convolved(
    in %x[b, t, c], in %w[k, c], in %a[b, t], in optional %cu_seqlens[bounds] : int,
    out %y[b, t, c], scalar %dilation : i64) {{
  {declaration}
  ssm.axis c max 64
  ssm.sequences seq in [b, t] at %cu_seqlens
  %one = arith.constant 1.0 : f32
  %now = ssm.index t
  %tap = ssm.index k
  %back = arith.muli %tap, %dilation : i64
  %at = arith.subi %now, %back : i64
  %weight = ssm.load %w
  %log_decay = ssm.load %a
  %decay = math.exp %log_decay : f32
  %v0 = ssm.load %x
  {stages}
}}
"""
STAGES = {
    "conv": """
  %shifted{o} = ssm.take %v{i}[t = %at] : f32
  %terms{o} = arith.mulf %shifted{o}, %weight : f32
  %v{o} = ssm.reduce add %terms{o} over [k]""",
    "scan": "%v{o}, %last{o} = ssm.recurrence along t (%decay, %v{i})",
    "mimo": """
  %v{o}, %last{o} = ssm.mimo_chunk along t keys [] values [c] ranks [] (%one, %one, %v{i})
      log_decay(%log_decay) weight(%one) self_weight(%one)""",
}


def source(stages, declaration="ssm.axis k max 16", dilation=None):
    """With a `dilation`, the kernel ignores its scalar."""
    lines = [STAGES[stage].format(i=i, o=i + 1) for i, stage in enumerate(stages)]
    lines.append(f"ssm.store %v{len(stages)}, %y")
    text = KERNEL.format(declaration=declaration, stages="\n".join(lines))
    if dilation:
        fixed = f"%fixed = arith.constant {dilation} : i64\n  %back = arith.muli %tap, %fixed"
        text = text.replace("%back = arith.muli %tap, %dilation", fixed)
    return text


def run_stages(stages, v, w, a, dilation):
    for stage in stages:
        if stage == "conv":
            padded = torch.nn.functional.pad(v, [0, 0, len(w) * dilation, 0])
            v = sum(w[k] * padded[(len(w) - k) * dilation :][: len(v)] for k in range(len(w)))
        else:
            sums = a.cumsum(0)
            v = (sums[:, None] - sums).exp().tril() @ v
    return v


def check(harness, kernel, stages, lengths, width, dilation, bound=2e-5):
    t = sum(lengths)
    given = dict(x=torch.randn(1, t, 5), w=torch.randn(width, 5), a=-torch.rand(1, t) / 4)
    leaves = {name: each.double().requires_grad_() for name, each in given.items()}
    parts = zip(leaves["x"][0].split(lengths), leaves["a"][0].split(lengths), strict=True)
    y = torch.cat([run_stages(stages, x, leaves["w"], a, dilation) for x, a in parts])[None]
    d_y = torch.randn(1, t, 5)
    y.backward(d_y.double())
    given["dilation"] = dilation
    if len(lengths) > 1:
        given["cu_seqlens"] = problems.cu_seqlens(lengths)
    assert reference.error(harness.run(kernel, given)["y"], y.detach()) < bound
    gradients = harness.run(kernel.backward, given | {"d_y": d_y})
    for name, leaf in leaves.items():
        assert reference.error(gradients[f"d_{name}"], leaf.grad) < 2 * bound, name


@pytest.mark.gradient
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_before_a_scan(harness, load_source, schedule):
    stages = ["conv", "scan"]
    check(harness, load_source(source(stages), schedule), stages, [150], 9, 3)


@pytest.mark.gradient
@pytest.mark.parametrize("stages", ["conv scan", "scan conv", "conv mimo", "mimo conv"])
def test_packed(harness, load_source, stages):
    bound = 2e-3 if "mimo" in stages else 2e-5
    stages = stages.split()
    check(harness, load_source(source(stages)), stages, [3, 0, 90, 1, 20], 4, 2, bound)


@pytest.mark.gradient
@pytest.mark.parametrize("lengths", [[150], [3, 0, 90, 1, 20]], ids=["dense", "packed"])
@pytest.mark.parametrize("stages", ["conv scan", "scan conv", "conv mimo", "mimo conv"])
def test_taps_that_share_their_loads(harness, load_source, stages, lengths):
    bound = 2e-3 if "mimo" in stages else 2e-5
    stages = stages.split()
    check(harness, load_source(source(stages, dilation=1)), stages, lengths, 4, 1, bound)


@pytest.mark.gradient
def test_a_window_of_any_width(harness, load_source):
    stages = ["conv", "scan"]
    check(harness, load_source(source(stages, declaration="")), stages, [70], 20, 1)


@pytest.mark.gradient
def test_more_taps_than_a_thread_holds(harness, load_source):
    """Threads then lie along the taps, and each reads before its tile's first step."""
    kernel = load_source("""
ssm.kernel @long_window(in %w[k], in %x[t, c], out %y[t, c] like %x) {
  ssm.axis k max 256
  %now = ssm.index t
  %tap = ssm.index k
  %at = arith.subi %now, %tap : i64
  %seen = ssm.load %x[t = %at]
  %weight = ssm.load %w
  %terms = arith.mulf %seen, %weight : f32
  %sum = ssm.reduce add %terms over [k]
  ssm.store %sum, %y
}""")
    w, x, d_y = (torch.randn(shape).bfloat16() for shape in [(64,), (64, 8), (64, 8)])
    expected = [(x[: 64 - tap].double() * d_y[tap:]).sum() for tap in range(64)]
    actual = harness.run(kernel.backward, dict(w=w, x=x, d_y=d_y))["d_w"]
    assert reference.error(actual, torch.stack(expected)) <= 2e-2
