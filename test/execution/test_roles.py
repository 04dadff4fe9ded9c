"""Warps with roles, TMA stores and persistent blocks give what one role gives."""

import pytest
import torch

import problems
from harness import BF16, F16, F32, OPTIONS, packed, same_bits, typical, without

pytestmark = pytest.mark.schedule

ROLES = "serial roles=1 occupancy=1 stages=2"
KEYED = "key_log_decay A_log dt_bias key_dt_bias"


def of_head(kernel, dtype=BF16, **sizes):
    arguments = typical(kernel, dtype, **dict(n=64, p=64, b=1, h=2, g=1, t=150) | sizes)
    return arguments if kernel in ("ssd", "rwkv7", "mamba3") else without(arguments, KEYED)


@pytest.mark.parametrize(
    ("kernel", "dtype", "words"),
    [
        ("ssd", BF16, "ahead=0 warps=4"),
        ("ssd", BF16, "ahead=104 warps=8 tile.j=2"),
        ("ssd", F16, "ahead=104 warps=4"),
        ("ssd", F32, "ahead=232 warps=4 chunk=32"),
        ("delta_rule", F32, "ahead=232 warps=4 chunk=64"),
        ("delta_rule", BF16, "ahead=104 warps=4 chunk=64"),
        ("delta_rule", BF16, "ahead=168 crews=4 crew=1 warps=4 chunk=16"),
        ("rwkv7", BF16, "ahead=104 crews=2 warps=4 peel=1"),
        ("mamba3", BF16, "ahead=144 crew=8 warps=4"),
    ],
)
def test_forward(harness, kernel, dtype, words):
    harness.check(kernel, of_head(kernel, dtype), f"{ROLES} {words}", "sm_90a")


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("kernel", "words"), [("ssd", "ahead=56 crew=1"), ("delta_rule", "ahead=104")]
)
def test_backward(harness, kernel, words):
    arguments = of_head(kernel, t=70)
    harness.check_gradients(kernel, arguments, schedule=f"{ROLES} {words}", arch="sm_90a")


def processors(harness):
    """The emulator has an H100's."""
    return torch.cuda.get_device_properties(0).multi_processor_count if harness.on_gpu else 132


def test_blocks_that_hand_states_on_give_the_same_bits(harness):
    sizes = dict(b=processors(harness) + 3, t=150, h=1, g=1, n=32, p=64)
    arguments = problems.make("ssd", sizes, BF16, ["h0"], **OPTIONS["ssd"])
    words = f"{ROLES} ahead=104 crews=2 warps=4 chunk=32"
    alone = harness.run(harness.load("ssd", words, "sm_90a"), arguments)
    relayed = harness.check("ssd", arguments, f"{words} persist=2", "sm_90a")
    assert all(same_bits(alone[name], relayed[name]) for name in alone)


def test_a_turn_does_not_overwrite_what_the_one_before_still_reads(harness):
    sizes = dict(b=processors(harness) + 1, t=70, h=1, g=1, n=32, p=64)
    arguments = problems.make("ssd", sizes, BF16, ["h0"])
    words = f"{ROLES} ahead=104 crews=2 warps=4 chunk=32 persist=2"
    harness.check("ssd", arguments, words, "sm_90a")


def test_roles_find_their_segment_of_a_packed_batch(harness):
    arguments = packed("ssd", [3, 200, 0, 40], BF16, h=1, g=1, n=32, p=64)
    harness.check(
        "ssd", arguments, f"{ROLES} chunked segment=2 ahead=104 crews=2 warps=4 chunk=32", "sm_90a"
    )


def test_persistent_blocks_take_packed_sequences_in_turn(harness):
    lengths = [0, 70, 1, 33, 5] * (processors(harness) // 4)
    arguments = packed("ssd", lengths, BF16, spare=3, h=1, g=1, n=32, p=64)
    harness.check("ssd", arguments, f"{ROLES} ahead=104 warps=4 chunk=32 persist=2", "sm_90a")
