"""chunk_decay and mimo_forward."""

import pytest
import torch

import problems
import reference
from harness import BF16, F16, F32, SIZES, typical

gpu = pytest.mark.gpu


@pytest.mark.parametrize("chunk", [1, 8, 16, 24, 64])
def test_chunk_decay_chunks(harness, chunk):
    for t in (chunk, 2 * chunk + 3, 200):
        arguments = problems.make("chunk_decay", dict(b=2, h=3, t=t), chunk=chunk)
        harness.check("chunk_decay", arguments)


def test_chunk_decay_clips_at_zero(harness):
    harness.check("chunk_decay", dict(adt=torch.randn(2, 3, 50), chunk=16))


def test_chunk_decay_keeps_small_sums_beside_large_steps(harness):
    arguments = typical("chunk_decay")
    arguments["adt"][..., ::5] = -1e8
    actual = harness.run(harness.load("chunk_decay"), arguments)
    for name, expected in reference.forward("chunk_decay", arguments).items():
        torch.testing.assert_close(actual[name].double(), expected, rtol=2e-5, atol=0)


EMULATED_SHAPES = [
    (128, 64, 4, BF16),
    (16, 32, 1, BF16),
    (64, 64, 2, F16),
    (64, 32, 8, BF16),
    (96, 80, 4, BF16),
    (32, 96, 3, F32),
    (256, 128, 1, BF16),
]
GPU_SHAPES = [
    *[(128, 64, r, BF16) for r in (1, 2, 8)],
    *[(n, p, 4, BF16) for n, p in [(16, 128), (32, 64), (64, 128), (256, 32), (256, 64)]],
    (128, 64, 4, F16),
    (128, 64, 4, F32),
    (128, 128, 2, BF16),
    (256, 128, 8, BF16),
    (256, 128, 8, F32),
    (256, 256, 2, BF16),
    (4, 1, 1, F32),
    (20, 7, 5, F16),
]


@pytest.mark.parametrize(
    ("n", "p", "r", "dtype"),
    EMULATED_SHAPES + [pytest.param(*shape, marks=gpu) for shape in GPU_SHAPES],
    ids=lambda value: str(value).removeprefix("torch."),
)
def test_mimo_shapes(harness, n, p, r, dtype):
    b, t = (2, 203) if harness.on_gpu else (1, 75)
    harness.check("mimo_forward", typical("mimo_forward", dtype, b=b, t=t, n=n, p=p, r=r))


@pytest.mark.parametrize("present", ["", "mimo_o", "z mimo_z D"])
def test_mimo_optionals(harness, present):
    arguments = problems.make("mimo_forward", SIZES["mimo_forward"], BF16, present.split())
    harness.check("mimo_forward", arguments)


def test_mimo_without_last_states(harness):
    arguments = typical("mimo_forward", BF16, b=1, t=50, n=128, p=64)
    harness.check("mimo_forward", arguments, outputs={"h_last": None, "k_last": None})


def test_mimo_rotates_every_pair(harness):
    harness.check("mimo_forward", typical("mimo_forward", BF16, m=16))


def test_mimo_groups(harness):
    for h, g in [(6, 2), (3, 3), (5, 1)]:
        harness.check("mimo_forward", typical("mimo_forward", BF16, b=2, t=20, h=h, g=g))


def test_mimo_recurrence_alone(harness):
    """`D` would otherwise hide an error in the state's much smaller term."""
    arguments = typical("mimo_forward", BF16, b=1, t=1000 if harness.on_gpu else 150)
    arguments["D"].zero_()
    arguments["adt"] /= 100
    harness.check("mimo_forward", arguments)


def test_mimo_with_weak_and_total_decay(harness):
    arguments = typical("mimo_forward")
    arguments["adt"][..., 2::7] = -1e7
    harness.check("mimo_forward", arguments)


def test_mimo_with_accumulated_angles(harness):
    arguments = typical("mimo_forward")
    arguments["angles"].uniform_(-500, 500)
    harness.check("mimo_forward", arguments)


@gpu
def test_mimo_with_more_heads_than_processors(harness):
    harness.check("mimo_forward", typical("mimo_forward", BF16, b=9, t=40, h=32, n=128, p=64))


@pytest.mark.parametrize("missing", ["z", "mimo_z"])
def test_mimo_gate_needs_both_parts(harness, missing):
    arguments = typical("mimo_forward") | {missing: None}
    with pytest.raises(ValueError, match="mimo_z"):
        harness.run(harness.load("mimo_forward"), arguments)
