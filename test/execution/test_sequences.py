"""Packed batches, and states that carry a sequence from one call to the next."""

import itertools

import pytest
import torch

import problems
import reference
from harness import BF16, F32, packed, same_bits, tensors, typical, without

gpu, gradient = pytest.mark.gpu, pytest.mark.gradient
pytestmark = pytest.mark.parametrize("kernel", ["ssd", "mamba3"])
STATES = "angle0 h0 k0 v0"


def test_packed_batch(harness, kernel):
    batches = [[3, 0, 70, 1, 0], [64, 64, 17], [0], [1] * 9]
    for lengths in batches + [[1000, 5, 2049, 128]] * harness.on_gpu:
        harness.check(kernel, packed(kernel, lengths, BF16))


@pytest.mark.parametrize("count", [31, 32, 33, 70])
def test_every_sequence_gets_a_block(harness, kernel, count):
    """Blocks take the sequences longest first, in windows of 32, and many lengths tie."""
    lengths = [7 * each % 5 for each in range(count)]
    harness.check(kernel, packed(kernel, lengths, BF16), schedule="serial")


# Segments of 32 steps, and segments that follow the number of tokens.
CUTTING = ["chunked chunk=16 segment=2", "chunked chunk=16 waves=1"]
# With more cuts than sequences, and with fewer.
UNEVEN = [[5, 0, 150, 32, 33, 64], [1, 2, 0, 3] * 3 + [97, 0, 1, 40]]


@pytest.mark.parametrize("schedule", CUTTING)
def test_long_sequences_are_cut_among_short_ones(harness, kernel, schedule):
    for lengths in [*UNEVEN, [0, 0]]:
        harness.check(kernel, packed(kernel, lengths, BF16, spare=3), schedule=schedule)


@gradient
def test_gradients_of_sequences_that_are_cut(harness, kernel):
    for lengths in UNEVEN:
        harness.check_gradients(kernel, packed(kernel, lengths, BF16), schedule=CUTTING[0])


@pytest.mark.compiled
def test_a_long_sequence_may_be_among_few(harness, kernel):
    """The host cannot see the lengths, so it must pick the candidate that cuts."""
    arguments = packed(kernel, [1] * 19 + [4000], BF16)
    plan = harness.load(kernel).plan(**harness.place(arguments))
    assert plan.schedule == "chunked"


@gpu
def test_packed_batch_of_deployed_size(harness, kernel):
    arguments = without(packed(kernel, [130, 1, 300], BF16, n=128, p=64, r=1), STATES)
    arguments["cu_seqlens"] = arguments["cu_seqlens"].long()
    harness.check(kernel, arguments)


def test_rows_outside_every_sequence_are_zero(harness, kernel):
    arguments = packed(kernel, [9, 20], BF16, spare=70)
    arguments["cu_seqlens"][0] = 2
    for outside in (slice(2), slice(29, None)):
        for name, tensor in problems.part(kernel, arguments, t=outside).items():
            if "t" in problems.axes(kernel, name):
                tensor.fill_(torch.nan)
    y = harness.check(kernel, arguments)["y"]
    assert not y[:, :2].any()
    assert not y[:, 29:].any()


def test_bad_bounds_lead_outside_no_buffer(harness, kernel):
    """The harness asserts the guard bands, whose NaN would also show in a result."""
    arguments = packed(kernel, [10, 10, 10], BF16)
    for bounds in ([-5, 10, 20, 2**31 - 1], [0, 25, 7, 30], [40, 50, -(2**31), 0]):
        arguments["cu_seqlens"] = torch.tensor(bounds, dtype=torch.int32)
        assert harness.run(harness.load(kernel), arguments)["h_last"].isfinite().all()


def test_a_search_in_bad_bounds_leads_outside_no_buffer(harness, kernel):
    """The harness asserts the guard bands, and the emulator each address."""
    loaded, arguments = harness.load(kernel, CUTTING[0]), packed(kernel, [40] * 4, BF16)
    outputs = harness.run(loaded, arguments)
    for bounds in ([0, 160, 0, 160, 0], [150, 90, 2**31 - 1, -7, 120], [160, 120, 80, 40, 0]):
        arguments["cu_seqlens"] = torch.tensor(bounds, dtype=torch.int32)
        assert harness.run(loaded, arguments, outputs).keys() == outputs.keys()


def test_tokens_without_sequences(harness, kernel):
    arguments = packed(kernel, [], BF16, spare=100)
    assert not harness.run(harness.load(kernel, CUTTING[0]), arguments)["y"].any()


@gradient
@pytest.mark.compiled
def test_workspace_of_a_derivative_follows_the_tokens(harness, kernel):
    def measure(lengths):
        arguments = without(packed(kernel, lengths, BF16), STATES)
        arguments["d_y"] = torch.empty_like(arguments["x" if kernel == "ssd" else "v"])
        return harness.load(kernel).backward.plan(**harness.place(arguments)).workspace_size

    assert measure([1024] * 8) < 2 * measure([8192])


def test_packed_batch_must_be_one_row(harness, kernel):
    arguments = typical(kernel, BF16, b=2, Q=1) | {"cu_seqlens": problems.cu_seqlens([37])}
    with pytest.raises(ValueError, match="cu_seqlens"):
        harness.run(harness.load(kernel), arguments)


def test_nan_stays_in_its_packed_sequence(harness, kernel):
    loaded, arguments = harness.load(kernel), packed(kernel, [21, 6, 50], BF16)
    clean = harness.run(loaded, arguments)
    for name, tensor in problems.part(kernel, arguments, t=slice(21, 27), Q=slice(1, 2)).items():
        if set(problems.axes(kernel, name)) & set("tQ"):
            tensor.fill_(torch.nan)
    for name, result in harness.run(loaded, arguments).items():
        others = (0, [*range(21), *range(27, 77)]) if name == "y" else ([0, 2],)
        assert same_bits(result[others], clean[name][others]), name


@pytest.mark.parametrize("schedule", ["serial", "chunked"])
def test_bits_do_not_depend_on_the_packing(harness, kernel, schedule):
    length, loaded = 2048, harness.load(kernel, schedule)
    batch = packed(kernel, [37, length, 5], BF16)
    alone = problems.part(kernel, batch, t=slice(37, 37 + length), Q=slice(1, 2))
    alone |= {name: each.contiguous() for name, each in tensors(alone).items()}
    together = harness.run(loaded, batch)
    single = harness.run(loaded, alone | {"cu_seqlens": problems.cu_seqlens([length])})
    for name, result in single.items():
        assert same_bits(result[0], together[name][(0, slice(37, -5)) if name == "y" else 1]), name


def test_prefill_in_pieces_equals_one_call(harness, kernel):
    whole = typical(kernel, F32, b=2, t=100)
    loaded, expected = harness.load(kernel), reference.forward(kernel, whole)
    states, pieces = {}, []
    for ends in itertools.pairwise([0, 1, 70, 70, 100]):
        piece = problems.part(kernel, whole, t=slice(*ends))
        piece |= {name: each.contiguous() for name, each in tensors(piece).items()}
        results = harness.run(loaded, piece | states)
        pieces.append(results.pop("y"))
        states = {name.replace("_last", "0"): each for name, each in results.items()}
    for name, actual in (results | {"y": torch.cat(pieces, 1)}).items():
        assert reference.error(actual, expected[name]) <= 2e-3, name


@gradient
def test_gradients_of_a_packed_batch(harness, kernel):
    for lengths in [[3, 0, 70, 1]] + [[1000, 5, 513, 128]] * harness.on_gpu:
        harness.check_gradients(kernel, packed(kernel, lengths, BF16, spare=5))
