"""Autograd with what a training forward saves, and checkpoints that are further apart."""

import pytest
import torch

import problems
import reference
import ssm_kernels
from harness import BF16, OPTIONS, SIZES, floats
from ssm_kernels import _residuals

pytestmark = pytest.mark.compiled
LENGTHS = [40, 0, 97]


@pytest.fixture
def uses(monkeypatch):
    """The names of the kernels that ran with residuals."""
    names, prepare = [], _residuals.Training.prepare

    def record(self, values, schedule):
        call = prepare(self, values, schedule)
        names.extend([self.source.signature.name] if call else [])
        return call

    monkeypatch.setattr(_residuals.Training, "prepare", record)
    return names


def train(function, arguments):
    """The outputs, their random gradients, and the inputs' gradients."""
    leaves = {k: v.detach().requires_grad_() for k, v in floats(arguments).items()}
    outputs = function(**arguments | leaves)
    torch.manual_seed(0)
    seeds = {f"d_{k}": torch.randn(v.shape).to(v) for k, v in outputs.items()}
    found = torch.autograd.grad([*outputs.values()], [*leaves.values()], [*seeds.values()])
    gradients = dict(zip((f"d_{name}" for name in leaves), found, strict=True))
    return [{k: v.detach().cpu() for k, v in each.items()} for each in (outputs, seeds, gradients)]


def assert_close(actual, expected, limit):
    errors = {name: reference.error(each, expected[name]) for name, each in actual.items()}
    assert errors
    assert all(error <= limit for error in errors.values()), errors


def assert_trains(name, function, arguments, placed):
    outputs, seeds, gradients = train(function, placed)
    assert_close(outputs, reference.forward(name, arguments), reference.bound(name, arguments))
    expected = reference.backward(name, arguments, seeds)
    assert_close(gradients, expected, reference.bound(name, arguments, gradient=True))


def make(name, present, packed=False, **sizes):
    if packed:
        sizes |= dict(b=1, t=sum(LENGTHS), Q=len(LENGTHS))
    options = OPTIONS.get(name, {})
    arguments = problems.make(name, SIZES[name] | sizes, BF16, present, **options)
    return arguments | ({"cu_seqlens": problems.cu_seqlens(LENGTHS)} if packed else {})


@pytest.mark.parametrize(
    ("name", "present", "packed", "schedule"),
    [
        ("delta_rule", ["log_decay", "h0"], False, "chunked segment=2"),
        ("delta_rule", ["key_log_decay"], True, "serial"),
        ("selective_scan", ["z", "h0"], False, "chunked segment=2"),
        ("ssd", ["z"], True, "chunked segment=1"),
    ],
)
def test_autograd_passes_residuals(harness, uses, name, present, packed, schedule):
    # Segments of a state this large are joined by a GEMM.
    sizes = dict(h=2, g=1, n=64, p=64) if name == "delta_rule" else {}
    arguments = make(name, present, packed, b=1, t=150, **sizes)
    assert_trains(name, harness.load(name, schedule), arguments, harness.place(arguments))
    assert uses == [name, f"{name}_backward"]


def test_residuals_under_torch_compile(harness, uses):
    arguments = make("ssd", ["z"], b=1, t=150)
    kernel = harness.load("ssd", "serial")
    compiled = torch.compile(lambda **given: kernel(**given), backend="aot_eager", fullgraph=True)
    assert_trains("ssd", compiled, arguments, harness.place(arguments))
    assert uses == ["ssd", "ssd_backward"]


def test_residuals_in_a_call_that_repeats(harness, uses):
    arguments = make("ssd", ["z"], b=1, t=150)
    placed = harness.place(arguments)

    def call(x, dt, A, B, C, z, dt_softplus):
        y = ssm_kernels.compat.mamba_chunk_scan_combined(
            x, dt, A, B, C, 64, z=z, dt_softplus=dt_softplus
        )
        return {"y": y}

    for _ in range(2):
        assert_trains("ssd", call, arguments, placed)
    assert uses == ["ssd", "ssd_backward"]


def test_residuals_of_no_steps(harness, uses):
    arguments = make("ssd", ["z"], b=1, t=0)
    gradients = train(harness.load("ssd", "serial"), harness.place(arguments))[2]
    assert uses == ["ssd", "ssd_backward"]
    assert not gradients["d_A"].any()


def test_residuals_can_be_declined(harness, uses, monkeypatch):
    monkeypatch.setenv("SSM_RESIDUALS", "0")
    arguments = make("ssd", ["z"], b=1, t=70)
    assert_trains("ssd", harness.load("ssd", "serial"), arguments, harness.place(arguments))
    assert not uses


def test_a_scan_of_scalars_has_no_residuals(harness, uses):
    arguments = make("linear_scan", [])
    kernel = harness.load("linear_scan", "serial")
    assert_trains("linear_scan", kernel, arguments, harness.place(arguments))
    assert not uses


SQUASHED = """
ssm.kernel @squashed(in %k[b, t, n], in %v[b, t, p], in %h0[b, p, n],
                     out %y[b, t, p], out %h_last[b, p, n]) {
  ssm.axis n max 16
  ssm.axis p max 16
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %start = ssm.load %h0
  %o, %last = ssm.carry along t DIRECTION chunk 1 as i at %now
      inputs(%key = %k_t : f32, %value = %v_t : f32) states(%S = %start : f32) {
    %square = arith.mulf %key, %key : f32
    %length = ssm.reduce add %square over [n]
    %unit = arith.divf %key, %length : f32
    %sum = math.fma %unit, %value, %S : f32
    %next = math.tanh %sum : f32
    %read = ssm.reduce add %next over [n]
    ssm.yield %read, %next : f32, f32
  }
  ssm.store %o, %y
  ssm.store %last, %h_last
}
"""

IN_SERIES = """
ssm.kernel @in_series(in %k[t, n], in %x[p], in %a[t], out %y[t]) {
  ssm.axis n max 16
  ssm.axis p max 16
  %k_t = ssm.load %k
  %v = ssm.load %x
  %w = ssm.load %a
  %first:2 = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%k_t, %k_t, %v) log_decay(%w) weight(%w) self_weight(%w) like %x
  %between = math.tanh %first#0 : f32
  %second:2 = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%k_t, %k_t, %between) log_decay(%w) weight(%w) self_weight(%w) like %x
  %sum = ssm.reduce add %second#0 over [p]
  ssm.store %sum, %y
}
"""


def assert_agrees_with_interpreter(harness, path, arguments, limit):
    expected = train(ssm_kernels.load(path, arch="interpreter"), arguments)[2]
    assert_close(train(harness.load(path, "serial"), harness.place(arguments))[2], expected, limit)


@pytest.mark.parametrize("direction", ["", "reverse"])
def test_single_steps_with_a_large_state_are_saved_sparsely(harness, tmp_path, direction):
    path = tmp_path / "squashed.mlir"
    path.write_text(SQUASHED.replace("DIRECTION", direction))
    k, v = torch.randn(2, 2, 83, 16)
    arguments = dict(k=k, v=v, h0=torch.randn(2, 16, 16))
    assert_agrees_with_interpreter(harness, path, arguments, 1e-4)
    plan = harness.load(path, "serial").backward.plan(**harness.place(arguments | dict(d_y=v)))
    assert plan.workspace_size < 2 * 83 * 16 * 16 * 4 / 2


def test_gradient_through_two_mimo_chunks(harness, tmp_path):
    path = tmp_path / "in_series.mlir"
    path.write_text(IN_SERIES)
    arguments = dict(k=torch.randn(150, 16) / 2, x=torch.randn(16), a=-torch.rand(150) / 4)
    assert_agrees_with_interpreter(harness, path, arguments, 4e-3)
