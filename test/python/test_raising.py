"""Matrix recurrences outside the gallery: what each is raised to, and its values."""

from typing import Annotated

import pytest
import torch
from torch.nn import functional

import ssm_kernels
from loops import check, error, gallery, loop, outer, read, widen
from ssm_kernels import language as sl

B, T, H, N, P = 1, 21, 1, 16, 8
Keys, Values = Annotated[sl.Value, "b t h n"], Annotated[sl.Value, "b t h p"]
Gates = Annotated[sl.Value, "b t h"]


def draw(dtype=torch.bfloat16, steps=T, growth=0.0):
    """Two of everything that a step could use. About half of the log decays are above 0."""

    def normal(*shape):
        return torch.randn(B, steps, H, *shape)

    keys = [functional.normalize(normal(N), dim=-1).to(dtype) for _ in range(3)]
    gates = [0.3 * normal(*shape) + growth for shape in ([], [N], [P])]
    return *keys, normal(P).to(dtype), normal(P).to(dtype), *gates, normal().sigmoid()


class Names:
    """The same step on named axes, and on tensors that are laid out as [b, h, n, p]."""

    def __init__(self, lib, q, k, a, v, u, g, gn, gp, beta):
        self.__dict__.update(locals())

    def dot(self, key, state):
        return (key * state).sum("n") if self.lib is sl else (key * state).sum(-2, keepdim=True)


def before_the_update(x, S):  # RWKV-6
    y = x.dot(x.q, S + x.a * x.k * x.v)
    return y, x.gn.exp() * S + x.k * x.v


def reordered_delta_rule(x, S):
    S = (S - x.dot(x.k * x.beta, S) * x.k) / (-x.g).exp() + x.v * x.beta * x.k
    return x.dot(x.q, S), S


def correction_before_the_decay(x, S):  # Comba
    S = x.g.exp() * S + x.beta * x.k * (x.v - 0.5 * x.dot(x.k, S))
    return x.dot(x.q - 0.1 * x.k, S), S


def two_corrections(x, S):  # Gated DeltaProduct
    S = S * x.g.exp()
    for k, v in (x.k, x.v), (x.a, x.u):
        S = S + x.beta * k * (v - x.dot(k, S))
    return x.dot(x.q, S), S


def two_reads_and_two_products(x, S):
    after = 0.9 * S + x.k * x.v - x.a * x.u
    return x.dot(x.q, after) * x.dot(x.a, S).tanh(), after


def decays_on_both_sides(x, S):
    S = x.gn.exp() * S * x.gp.exp() + x.k * x.v
    return x.dot(x.q, S), S


def skipped_steps(x, S):
    S = x.lib.where(x.beta > 0.3, x.g.exp() * S + x.k * x.v, S)
    return x.dot(x.q, S), S


def resets(x, S):
    S = x.lib.where(x.beta < 0.2, 0.0, S) * x.g.exp() + x.k * x.v
    return x.dot(x.q, S), S


def keyed_delta_rule(x, S):
    S = S * x.gn.exp()
    S = S + x.k * x.beta * (x.v - x.dot(x.k, S))
    return x.dot(x.q, S), S


def nonlinear(x, S):
    S = S + x.k * (x.v - x.dot(x.k, S)).tanh()
    return x.dot(x.q, S), S


def plain_gate(x, S):
    S = (2 * x.beta - 1) * S + x.k * x.v
    return x.dot(x.q, S), S


def decay_of_each_element(x, S):
    S = (-((x.gn * x.gp) ** 2)).exp() * S + x.k * x.v
    return x.dot(x.q, S), S


def both_ways(step, reverse=False, **settings):
    @sl.kernel(**settings)
    def kernel(
        q: Keys, k: Keys, a: Keys, v: Values, u: Values, g: Gates, gn: Keys, gp: Values, beta: Gates
    ):
        S = sl.state("n p", along="t", reverse=reverse)
        y, S = step(Names(sl, q, k, a, v, u, g, gn, gp, beta), S)
        return y

    def reference(*inputs):
        shapes = "nnnpp1np1"
        laid = [
            x[..., None] if s == "n" else x[..., None, :] if s == "p" else x[..., None, None]
            for x, s in zip(inputs, shapes, strict=True)
        ]
        zero = inputs[0].new_zeros(B, H, N, P)
        steps = loop(lambda S, *x: step(Names(torch, *x), S), *laid, state=zero, reverse=reverse)
        return steps[..., 0, :]

    return kernel, reference


def name(value):
    return getattr(value, "__name__", "")


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("step", "algorithm"),
    [
        (before_the_update, "a sum of outer products"),
        (reordered_delta_rule, "the delta rule"),
        (correction_before_the_decay, "a sum of rank-one corrections"),
        (two_corrections, "a sum of rank-one corrections"),
        (two_reads_and_two_products, "a sum of outer products"),
        (decays_on_both_sides, "a sum of outer products"),
        (skipped_steps, "linear attention"),
        (resets, "linear attention"),
    ],
    ids=name,
)
def test_raised(harness, step, algorithm):
    (kernel, reference), inputs = both_ways(step), draw()
    (remark,) = kernel.remarks(*inputs)
    assert f"{__file__}:" in remark
    assert f"runs in chunks, as {algorithm}" in remark
    check(kernel, reference, inputs, harness.device)


@pytest.mark.parametrize("step", [resets, keyed_delta_rule], ids=name)
def test_backwards_in_time(harness, step):
    (kernel, reference), inputs = both_ways(step, reverse=True), draw()
    assert "runs in chunks" in kernel.remarks(*inputs)[0]
    check(kernel, reference, inputs, harness.device, gradients=False)


@pytest.mark.parametrize("step", [skipped_steps, keyed_delta_rule], ids=name)
def test_a_state_that_grows_in_f16(harness, step):
    kernel, reference = both_ways(step)
    inputs = draw(torch.float16, steps=70, growth=0.08)
    check(kernel, reference, inputs, harness.device, gradients=False)


@pytest.mark.filterwarnings("ignore::ssm_kernels.language.StepByStepWarning")
@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (nonlinear, "the state goes through 'math.tanh'"),
        (plain_gate, "its decay is not of the form exp(x)"),
        (decay_of_each_element, "'math.exp' varies over both axes of the state"),
    ],
    ids=name,
)
def test_what_is_not_raised_still_runs(harness, step, reason):
    (kernel, reference), inputs = both_ways(step), draw(steps=5)
    (remark,) = kernel.remarks(*inputs)
    assert "runs step by step" in remark
    assert reason in remark
    check(kernel, reference, inputs, harness.device, gradients=False)


@pytest.mark.filterwarnings("ignore::ssm_kernels.language.StepByStepWarning")
def test_f32_keeps_its_accuracy_unless_the_author_chooses(harness):
    inputs = draw(torch.float32, steps=5)
    kernel, reference = both_ways(reordered_delta_rule)
    assert "would round them to tf32" in kernel.remarks(*inputs)[0]
    check(kernel, reference, inputs, harness.device, gradients=False)
    kernel, _ = both_ways(reordered_delta_rule, chunked=True)
    assert "runs in chunks" in kernel.remarks(*inputs)[0]
    check(kernel, reference, inputs, harness.device, gradients=False, bound=2e-3)
    assert both_ways(reordered_delta_rule, chunked=False)[0].remarks(*draw()) == []


@pytest.mark.parametrize("erased", [0, 0.05])
def test_a_sum_over_ranks(harness, erased):
    Ranked = Annotated[sl.Value, "b t r n"]

    @sl.kernel
    def mimo(
        q: Ranked, k: Ranked, v: Annotated[sl.Value, "b t r p"], g: Annotated[sl.Value, "b t"]
    ):
        S = sl.state("n p", along="t")
        S = g.exp() * S + (k * (v - erased * (k * S).sum("n") if erased else v)).sum("r")
        return (q * S).sum("n")

    def step(S, q, k, v, g):
        S = g.exp()[:, None, None] * S + outer(k, v - erased * read(k, S[:, None])).sum(1)
        return read(q, S[:, None]), S

    inputs = *(torch.randn(1, T, 2, size).bfloat16() for size in (N, N, P)), -torch.rand(1, T)
    assert "runs in chunks" in mimo.remarks(*inputs)[0]
    zero = torch.zeros(1, N, P)
    check(
        mimo,
        lambda *inputs: loop(step, *inputs, state=zero),
        inputs,
        harness.device,
        gradients=False,
    )


@pytest.mark.gradient
def test_packed_sequences_go_on_from_their_states(harness):
    q, k, _, v, _, g, _, _, beta = draw()
    inputs, h0 = (q, k, v, g, beta), torch.randn(2, H, N, P)
    bounds = torch.tensor([0, 4, T], dtype=torch.int32)

    def ours(*inputs):
        *inputs, states, bounds = inputs
        y, last = gallery("gated_deltanet").prefill(*inputs, states=states, cu_seqlens=bounds)
        return torch.cat([y.float().flatten(), last.flatten()])

    def theirs(q, k, v, g, beta, states, bounds):
        ys, lasts = [], []
        for S, start, end in zip(states, bounds, bounds[1:], strict=False):
            for t in range(start, end):
                S = g[0, t].exp()[:, None, None] * S
                S = S + outer(k[0, t], beta[0, t, :, None] * (v[0, t] - read(k[0, t], S)))
                ys.append(read(q[0, t], S).flatten())
            lasts.append(S.flatten())
        return torch.cat(ys + lasts)

    check(ours, theirs, (*inputs, h0, bounds), harness.device)


def test_a_saved_kernel_is_raised_too(harness, tmp_path):
    q, k, _, v, _, _, g, _, _ = (each.to(harness.device) for each in draw())
    kernel = gallery("gla")
    (tmp_path / "gla.mlir").write_text(kernel.source())
    found = ssm_kernels.load(tmp_path / "gla.mlir")(q=q, k=k, v=v, g=g)["y"]
    wanted, _ = ssm_kernels.linear_attention(q, k, v, key_log_decay=g)
    assert error(found, widen(wanted)) < 1e-6


@pytest.mark.gradient
def test_two_directions_share_a_backward_pass(harness):
    @sl.kernel
    def both(q: Keys, k: Keys, v: Values, g: Gates):
        ahead, back = (sl.recurrence(g.exp(), k * v, along="t", reverse=r) for r in (False, True))
        return (q * (ahead - back)).sum("n").detach() * (q * back).sum("n")

    def step(S, q, k, v, g):
        S = g.exp()[..., None, None] * S + outer(k, v)
        return read(q, S), S

    def reference(*inputs):
        ahead, back = (loop(step, *inputs, reverse=r) for r in (False, True))
        return (ahead - back).detach() * back

    q, k, _, v, _, g, *_ = draw()
    assert ["runs in chunks" in each for each in both.remarks(q, k, v, g)] == [True, True]
    check(both, reference, (q, k, v, g), harness.device)


@pytest.mark.gpu
def test_a_gpu_warns_once_of_single_steps(harness):
    kernel, inputs = both_ways(plain_gate)[0], [each.to(harness.device) for each in draw()]
    with pytest.warns(sl.StepByStepWarning, match="not of the form exp") as caught:
        kernel(*inputs), kernel(*(each[:, :9] for each in inputs))
    assert [each.filename for each in caught] == [__file__]
