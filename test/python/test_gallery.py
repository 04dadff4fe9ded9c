"""Each example of the gallery against a plain PyTorch loop: training, prefill and decoding."""

import pytest
import torch
from torch.nn import functional

from loops import BOUNDS, GALLERY, check, error, gallery, loop, outer, read, widen

B, T, H, N, P, C = 2, 19, 2, 16, 16, 8


def values(*shape):
    return torch.randn(B, T, *shape)


def narrow(*shape):
    return values(*shape).bfloat16()


def keys():
    return functional.normalize(values(H, N), dim=-1).bfloat16()


def log_gates(*shape):
    return functional.logsigmoid(values(*shape) + 2)


def rg_lru(x, recurrence_gate, input_gate, rate):
    def step(h, x, r, i):
        a = torch.exp(-8 * functional.softplus(rate) * r.sigmoid())
        h = a * h + (1 - a * a).sqrt() * i.sigmoid() * x
        return h, h

    return loop(step, x, recurrence_gate, input_gate)


def min_gru(x, gate):
    def step(h, x, z):
        h = (1 - z) * h + z * x
        return h, h

    return loop(step, x, gate.sigmoid())


def lru(x, nu, theta):
    eigenvalue = torch.exp(-nu.exp() + 1j * theta.exp())

    def step(h, x):
        h = eigenvalue * h + (1 - eigenvalue.abs() ** 2).sqrt() * x
        return h, h

    return loop(step, x)


def mamba1(x, dt, A, B, C, D, z):
    def step(h, x, dt, B, C):
        h = torch.exp(dt[..., None] * A) * h + outer(dt * x, B)
        return (h * C[:, None]).sum(-1), h

    return (loop(step, x, functional.softplus(dt), B, C) + D * x) * functional.silu(z)


def mamba2(x, dt, A, B, C, D, dt_bias):
    def step(S, x, dt, B, C):
        S = torch.exp(dt * A)[..., None, None] * S + outer(B, dt[..., None] * x)
        return read(C, S), S

    B, C = (each.repeat_interleave(x.shape[2] // each.shape[2], 2) for each in (B, C))
    return loop(step, x, functional.softplus(dt + dt_bias), B, C) + D[:, None] * x


def gla(q, k, v, g):
    def step(S, q, k, v, g):
        S = g.exp()[..., None] * S + outer(k, v)
        return read(q, S), S

    return loop(step, q, k, v, g)


def mlstm(q, k, v, i, f):
    """With no stabiliser, which float64 does not need."""

    def step(state, q, k, v, i, f):
        C, n = f[..., None] * state[0] + outer(i * k, v), f * state[1] + i * k
        return read(q, C) / (q * n).sum(-1, keepdim=True).abs().clamp(min=1), (C, n)

    return loop(step, q / N**0.5, k, v, i.exp()[..., None], f.sigmoid()[..., None], state=(0, 0))


def kda(q, k, v, g, beta):
    def step(S, q, k, v, g, beta):
        S = g.exp()[..., None] * S
        S = S + outer(k, beta[..., None] * (v - read(k, S)))
        return read(q, S), S

    return loop(step, q, k, v, g, beta)


def gated_deltanet(q, k, v, g, beta):
    return kda(q, k, v, g[..., None], beta)


def rwkv7(r, k, v, w, a, b):
    def step(S, r, k, v, w, a, b):
        S = w.exp()[..., None] * S + outer(b, read(a, S)) + outer(k, v)
        return read(r, S), S

    return loop(step, r, k, v, w, a, b)


def draw_rwkv7():
    removed = keys()
    return keys(), keys(), narrow(H, P), log_gates(H, N), -removed, removed * 0.5


def draw_mamba1():
    weights = -torch.rand(C, 4), values(4), values(4), torch.randn(C)
    return values(C), values(C), *weights, values(C)


def draw_mamba2():
    weights = torch.randn(4), torch.randn(4)
    return narrow(4, P), values(4), -torch.rand(4), narrow(2, N), narrow(2, N), *weights


# The reference, its inputs, and what a matrix state is raised to.
CASES = {
    rg_lru: (lambda: (values(C), values(C), values(C), torch.randn(C) - 2), None),
    min_gru: (lambda: (values(C), values(C)), None),
    lru: (lambda: (torch.complex(values(C), values(C)), -torch.rand(C), torch.rand(C)), None),
    mamba1: (draw_mamba1, None),
    mamba2: (draw_mamba2, "linear attention\n"),
    gla: (lambda: (keys(), keys(), narrow(H, P), log_gates(H, N)), "a decay for each key"),
    mlstm: (lambda: (keys(), keys(), narrow(H, P), values(H), values(H) + 2), "linear attention\n"),
    gated_deltanet: (
        lambda: (keys(), keys(), narrow(H, P), log_gates(H), values(H).sigmoid()),
        "the delta rule",
    ),
    kda: (
        lambda: (keys(), keys(), narrow(H, P), log_gates(H, N), values(H).sigmoid()),
        "the delta rule",
    ),
    rwkv7: (draw_rwkv7, "a diagonal transition"),
}
each_example = pytest.mark.parametrize("reference", CASES, ids=lambda each: each.__name__)


def test_every_example_is_short_and_tested():
    files = {each.stem: each.read_text("utf-8") for each in GALLERY.glob("*.py")}
    assert files.keys() == {each.__name__ for each in CASES}
    assert max(len(text.splitlines()) for text in files.values()) <= 25


@each_example
@pytest.mark.gradient
def test_training(harness, reference):
    draw, algorithm = CASES[reference]
    kernel, inputs = gallery(reference.__name__), draw()
    remarks = kernel.remarks(*inputs)
    assert [each for each in remarks if "runs in chunks" not in each] == []
    assert algorithm in remarks[0] if algorithm else remarks == []
    check(kernel, reference, inputs, harness.device)


@each_example
def test_prefill_and_then_decoding(harness, reference):
    kernel, inputs = gallery(reference.__name__), CASES[reference][0]()
    wanted = reference(*map(widen, inputs))

    def steps(which):
        return [(x[:, which] if x.shape[:2] == (B, T) else x).to(harness.device) for x in inputs]

    def first(results):
        return results[0] if isinstance(results, tuple) else results

    _, states = kernel.prefill(*steps(slice(T - 3)))
    states = states if isinstance(states, tuple) else (states,)
    slots = torch.tensor([2, 0], device=harness.device)
    pools = [each.new_zeros(3, *each.shape[1:]).index_copy(0, slots, each) for each in states]
    bound = max(BOUNDS.get(each.dtype, 2e-5) for each in inputs)
    for which in slice(T - 3, T - 1), T - 1:
        found = first(kernel.step(pools, *steps(which), slots=slots))
        assert error(found, wanted[:, which]) < bound
    assert not any(pool[1].any() for pool in pools)
