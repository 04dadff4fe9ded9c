"""The Mamba-3 layer core and its decode step."""

import math

import pytest
import torch

import problems
import reference
from harness import BF16, F16, F32, tensors, typical, without

gpu, gradient = pytest.mark.gpu, pytest.mark.gradient
STEP = "mamba3_step"
both = pytest.mark.parametrize("kernel", ["mamba3", STEP])


def as_deployed(kernel, r, **sizes):
    arguments = without(typical(kernel, BF16, r=r, n=128, p=64, g=1, **sizes), "angle0 h0 k0 v0")
    if r > 1:
        return arguments
    return without(arguments, "mimo_v mimo_o mimo_z") | {"adjacent_pairs": True}


def normalised(kernel):
    sizes = dict(b=2, t=37, h=2, n=32, p=32, r=2)
    present = ["norm_weight", "z", "mimo_v", "mimo_o"]
    return problems.make(kernel, sizes, BF16, present, rms_norm=True, norm_eps=0.1)


@both
@pytest.mark.parametrize("r", [1, 4])
def test_deployed_shapes(harness, kernel, r):
    b, t = (2, 203) if harness.on_gpu else (1, 75)
    harness.check(kernel, as_deployed(kernel, r, b=b, t=t))


@both
def test_rms_norm(harness, kernel):
    harness.check(kernel, normalised(kernel))


@both
def test_every_pair_turns(harness, kernel):
    harness.check(kernel, typical(kernel, BF16, m=16) | {"adjacent_pairs": True})


def test_one_long_sequence_with_weak_decay(harness):
    arguments = typical("mamba3", BF16, b=1, t=5001 if harness.on_gpu else 300)
    arguments["D"].zero_()
    arguments["adt"] /= 300
    harness.check("mamba3", arguments)


@gpu
def test_angle_does_not_drift(harness):
    arguments = typical("mamba3", F32, b=1, t=65536)
    arguments["angles"].fill_(30)
    turned = arguments["angle0"] + math.pi * arguments["dt"].double().sum(2, keepdim=True)
    drift = harness.run(harness.load("mamba3"), arguments)["angle_last"] - turned
    assert ((drift + math.pi) % math.tau - math.pi).abs().max() <= 1e-5


@pytest.mark.parametrize(("missing", "message"), [("z", "mimo_z needs z"), ("k0", "together")])
def test_incomplete_optionals_are_refused(harness, missing, message):
    with pytest.raises(ValueError, match=message):
        harness.run(harness.load("mamba3"), without(typical("mamba3"), missing))


def test_slots_and_padding_rows(harness):
    slots = [5, -1, 0, 7, -2, 2, 2**31 - 1, 6]
    arguments = typical(STEP, b=len(slots), S=7) | {"slots": torch.tensor(slots).int()}
    arguments["v"][1] = torch.nan
    for pad_slot in (-1, 0):
        y = harness.check(STEP, arguments | {"pad_slot": pad_slot})["y"]
        assert not y[[slot == pad_slot or not 0 <= slot < 7 for slot in slots]].any()


def test_decoding_continues_a_prefill(harness):
    whole = typical("mamba3", F32)
    expected = reference.forward("mamba3", whole)
    prefill = problems.part("mamba3", whole, t=slice(34))
    prefill |= {name: each.contiguous() for name, each in tensors(prefill).items()}
    _, *states = harness.run(harness.load("mamba3"), prefill).values()
    pools = dict(zip(["angle_state", "state", "k_state", "v_state"], states, strict=True))
    for t in range(34, 37):
        token = without(problems.part("mamba3", whole, t=t), "angle0 h0 k0 v0")
        token = {name: each.contiguous() for name, each in token.items()}
        results = harness.run(harness.load(STEP), token | pools)
        pools = {name: results[name].clone() for name in pools}
        assert reference.error(results["y"], expected["y"][:, t]) <= 2e-3
    for actual, right in zip(pools.values(), list(expected.values())[1:], strict=True):
        assert reference.error(actual, right) <= 2e-3


@gradient
@pytest.mark.parametrize("r", [1, pytest.param(4, marks=gpu)])
def test_gradients_of_deployed_shapes(harness, r):
    b, t = (2, 203) if harness.on_gpu else (1, 75)
    seeded = ["y", "y_ranks"]
    harness.check_gradients("mamba3", as_deployed("mamba3", r, b=b, t=t), seeded)


@gradient
def test_gradients_through_rms_norm(harness):
    harness.check_gradients("mamba3", normalised("mamba3"), seeded=["y"])


@gradient
@pytest.mark.compiled
@pytest.mark.parametrize(
    ("dtype", "t"), [(F16, 300), (BF16, 1025), pytest.param(BF16, 8191, marks=gpu)], ids=str
)
def test_gradient_of_angles_on_a_long_sequence(harness, dtype, t):
    arguments = typical("mamba3", dtype, b=2, t=t)
    seeds = {"d_y": torch.randn_like(arguments["v"])}
    expected = reference.backward("mamba3", arguments, seeds)["d_angles"]
    actual = harness.run(harness.load("mamba3").backward, arguments | seeds)["d_angles"]
    assert reference.error(actual, expected) <= reference.bound("mamba3", arguments, gradient=True)


@gradient
@pytest.mark.compiled
@pytest.mark.parametrize("dtype", [F32, F16, BF16], ids=str)
def test_a_turn_that_changes_nothing_has_no_gradient(harness, dtype):
    """In a lone step, q and k turn alike, so their terms must cancel in spite of rounding."""
    arguments = without(typical("mamba3", dtype, b=2, t=1), "angle0 h0 k0 v0")
    seeds = {"d_y": torch.randn_like(arguments["v"])}
    actual = harness.run(harness.load("mamba3").backward, arguments | seeds)
    size = (actual["d_q"].float() * arguments["q"].float()).abs().max()
    assert actual["d_angles"].abs().max() <= 1e-6 * size
