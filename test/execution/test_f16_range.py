"""The chunked kernels in f16, when what they compute on the way is far out of its range."""

import math

import pytest
import torch

import problems
import reference
from harness import F16

# The powers of two that the queries, keys, values, steps and gradients of `y` are scaled by.
SCALES = {
    "large state": (-13, 10, 10, 0, 0),
    "tiny state": (13, -9, -9, -4, 4),
    "large scores": (11, 11, -12, 0, -12),
    "tiny scores": (-12, -12, 13, 6, 8),
    "tiny steps": (12, 10, 10, -30, 6),
    "large steps": (-12, -12, 10, 20, -6),
    "tiny gradients": (4, 4, 4, -4, -13),
    "large gradients": (10, -6, -6, -6, 10),
}
ROLES = {
    "ssd": dict(q="C", k="B", v="x"),
    "mamba3": dict(q="q q_bias", k="k k_bias", v="v"),
    "mimo_forward": dict(q="q q_bias", k="k k_bias", v="v"),
}
SIZES = dict(b=1, t=150, h=2, g=1, n=32, p=32, r=1)


def scaled(kernel, case, present=(), **sizes):
    q, k, v, step, _ = (2.0**power for power in SCALES[case])
    arguments = problems.make(kernel, SIZES | sizes, present=present)
    for role, factor in dict(q=q, k=k, v=v).items():
        for name in ROLES[kernel][role].split():
            arguments[name] *= factor
        name = ROLES[kernel][role].split()[0]
        arguments[name] = arguments[name].to(F16)
    arguments["dt"] *= step
    if kernel == "ssd":
        arguments["A"] /= 4 * step
    else:
        arguments["adt"] /= 4
    if kernel == "mamba3":
        arguments["angles"] /= max(step, 1)
    if "h0" in arguments:
        arguments["h0"] *= k * v * step
    return arguments


def is_in_range(actual, expected):
    return actual.dtype != F16 or 2**-12 < expected.abs().max() < 65504


def check(harness, kernel, arguments, schedule=None):
    expected = reference.forward(kernel, arguments)
    for name, actual in harness.run(harness.load(kernel, schedule), arguments).items():
        assert is_in_range(actual, expected[name]), name
        wanted = reference.unwrapped(name, actual, expected[name])
        assert reference.error(actual, wanted) < 2e-3, name


def check_gradients(harness, kernel, arguments, size, schedule=None):
    name, y = next(iter(reference.forward(kernel, arguments).items()))
    seeds = {f"d_{name}": (torch.randn(y.shape) * size).to(F16)}
    expected = reference.backward(kernel, arguments, seeds)
    results = harness.run(harness.load(kernel, schedule).backward, arguments | seeds)
    judged = [name for name, actual in results.items() if is_in_range(actual, expected[name])]
    assert len(judged) >= len(results) - 2
    errors = {name: reference.error(results[name], expected[name]) for name in judged}
    assert all(error < 4e-3 for error in errors.values()), errors


@pytest.mark.parametrize("case", SCALES)
@pytest.mark.parametrize("kernel", ROLES)
def test_forward(harness, kernel, case):
    check(harness, kernel, scaled(kernel, case, ["h0"]))


@pytest.mark.gradient
@pytest.mark.parametrize("case", SCALES)
@pytest.mark.parametrize("kernel", ROLES)
def test_backward(harness, kernel, case):
    check_gradients(harness, kernel, scaled(kernel, case, ["h0"]), 2.0 ** SCALES[case][-1])


@pytest.mark.gradient
@pytest.mark.parametrize("schedule", ["chunked segment=1", "tile.p=16", "tile.p=128 chunk=32"])
def test_rows_of_other_sizes_in_each_tile(harness, schedule):
    arguments = scaled("ssd", "large state", ["z"], p=100, h=1)
    arguments["x"][..., 40:70] /= 64
    check(harness, "ssd", arguments, schedule)
    check_gradients(harness, "ssd", arguments, 1, schedule)


@pytest.mark.gradient
@pytest.mark.parametrize("power", [-20, 20])
def test_values_that_are_out_of_range_between_their_weights(harness, power):
    arguments = problems.make("mamba3", SIZES | dict(r=2), F16, ["mimo_v", "mimo_o"])
    arguments["mimo_v"] *= 2.0**power
    arguments["mimo_o"] /= 2.0**power
    check(harness, "mamba3", arguments)
    check_gradients(harness, "mamba3", arguments, 1)


@pytest.mark.parametrize("kernel", ["mamba3", "mimo_forward"])
def test_the_largest_queries_can_turn(harness, kernel):
    arguments = scaled(kernel, "large state")
    arguments["q"] = arguments["q"].sign() * 65504
    arguments["dt"] /= 2**28
    arguments["angles"] += 1
    check(harness, kernel, arguments)


def counting(t, value, step):
    """`ssd` with a state that grows by `step * value^2` a token."""
    B = torch.zeros(1, t, 1, 16, dtype=F16)
    B[..., 0] = value
    x = torch.full([1, t, 1, 16], value, dtype=F16)
    return dict(x=x, dt=torch.full([1, t, 1], step), A=torch.zeros(1), B=B, C=B.sign() / 1024)


def test_a_state_that_grows_out_of_range(harness):
    y = harness.run(harness.load("ssd"), counting(200, 32, 1.0))["y"]
    assert y[0, :, 0, 0].tolist() == list(range(1, 201))


@pytest.mark.parametrize("step", [1e-7, 1e-15, 1e-30])
def test_the_last_state_keeps_its_digits(harness, step):
    last = harness.run(harness.load("ssd"), counting(200, 1, step))["h_last"]
    assert math.isclose(last[0, 0, 0, 0], 200 * step, rel_tol=1e-3)


def test_sizes_that_change_from_chunk_to_chunk(harness):
    arguments = scaled("ssd", "large state", t=400)
    arguments["x"][:, :64] = arguments["x"][:, 192:256] = 0
    arguments["dt"][:, 255] = 1e6
    arguments["dt"][:, 256:] /= 2**40
    check(harness, "ssd", arguments)


@pytest.mark.gradient
def test_steps_and_values_that_offset_each_other(harness):
    arguments = scaled("ssd", "tiny state")
    offsets = 2.0 ** torch.randint(0, 20, arguments["dt"].shape)
    arguments["x"] = (arguments["x"].float() * offsets[..., None]).to(F16)
    arguments["dt"] /= offsets
    check(harness, "ssd", arguments)
    check_gradients(harness, "ssd", arguments, 1)


@pytest.mark.gradient
def test_a_state_that_grows_by_its_decay(harness):
    arguments = scaled("ssd", "tiny scores", t=70)
    arguments["A"] = torch.tensor([0.15, -0.1])
    arguments["C"] = (arguments["C"] * 4).to(F16)
    arguments["x"] = (arguments["x"].float() / 2**22).to(F16)
    arguments["x"][:, 1:] *= 0
    check(harness, "ssd", arguments)
