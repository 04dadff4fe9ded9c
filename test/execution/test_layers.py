"""The convolution and the norm around a scan, and Mamba-1 on packed batches and in reverse."""

import itertools

import pytest
import torch

import problems
import reference
import ssm_kernels
from harness import BF16, F16, F32, same_bits, sliced, tensors

LENGTHS = [0, 1, 2, 5, 37]


def make(kernel, dtype=F32, present=None, lengths=None, options=None, **sizes):
    present = problems.optionals(kernel) if present is None else present
    if lengths:
        sizes |= dict(b=1, t=sum(lengths) + 3, Q=len(lengths))
    made = problems.make(kernel, sizes, dtype, present, **(options or {}))
    return made | {"cu_seqlens": problems.cu_seqlens(lengths)} if lengths else made


def conv(dtype=F32, **settings):
    return make(
        "causal_conv", dtype, **dict(b=2, t=37, c=24, w=4, options={"silu": True}) | settings
    )


def norm(dtype=F32, **settings):
    return make("gated_norm", dtype, **dict(b=2, t=19, g=3, c=40) | settings)


def both_ways(harness, kernel, arguments):
    harness.check(kernel, arguments)
    harness.check_gradients(kernel, arguments)


@pytest.mark.gradient
def test_convolution_at_any_length(harness):
    for sizes in (dict(t=0), dict(t=1), dict(t=2), dict(t=70), dict(b=0), dict(c=0)):
        both_ways(harness, "causal_conv", conv(**sizes))


@pytest.mark.gradient
@pytest.mark.parametrize(("dtype", "w"), [(BF16, 2), (F16, 7)])
def test_convolution_along_contiguous_time(harness, dtype, w):
    arguments = conv(dtype, w=w, c=5, present=(), options={})
    both_ways(harness, "causal_conv", problems.with_contiguous("causal_conv", arguments, "t"))


@pytest.mark.gradient
def test_sequences_shorter_than_the_window(harness):
    arguments = conv(BF16, lengths=LENGTHS)
    last = harness.check("causal_conv", arguments)["x_last"]
    for length in range(3):
        assert same_bits(last[length, :, : 3 - length], arguments["x0"][length, :, length:])
    harness.check_gradients("causal_conv", arguments)


@pytest.mark.gradient
def test_nan_stays_in_its_packed_sequence(harness):
    arguments, kernel = conv(BF16, lengths=LENGTHS), harness.load("causal_conv")
    seeds = {"d_y": torch.randn_like(arguments["x"]), "d_x_last": torch.randn_like(arguments["x0"])}
    arguments["x"][:, 3:8] = seeds["d_y"][:, 3:8] = torch.nan
    d_x = harness.run(kernel.backward, arguments | seeds)["d_x"]
    for result in (harness.run(kernel, arguments)["y"], d_x):
        assert result.isnan().any(2)[0].nonzero().flatten().tolist() == [3, 4, 5, 6, 7]


@pytest.mark.gradient
def test_convolution_with_sequence_numbers_and_a_mask(harness):
    numbers = (torch.rand(2, 37) < 0.3).cumsum(1).int()
    arguments = conv(present=["bias"]) | {"seq_idx": numbers, "mask": torch.rand(2, 37) < 0.5}
    both_ways(harness, "causal_conv", arguments)


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("dtype", "present", "options"),
    [
        (F32, ["z", "bias"], {"eps": 0.1}),
        (BF16, ["z", "bias"], {"gate_first": False}),
        (F32, ["z"], {"gate_first": False, "sigmoid_gate": True}),
        (F16, [], {}),
    ],
)
def test_norm(harness, dtype, present, options):
    arguments = norm(dtype, present=present, options=options)
    arguments |= {k: sliced(v, 16, 8) for k, v in tensors(arguments).items() if k in "xz"}
    for t in (0, 19):
        both_ways(harness, "gated_norm", problems.part("gated_norm", arguments, t=slice(t)))


@pytest.mark.gpu
@pytest.mark.gradient
@pytest.mark.parametrize("c", [1, 5120, 32768])
def test_norm_of_any_width(harness, c):
    both_ways(harness, "gated_norm", norm(BF16, g=1, c=c, options={"eps": 0.1}))


@pytest.mark.gradient
@pytest.mark.parametrize("reverse", [False, True])
def test_packed_selective_scan(harness, reverse):
    options = dict(dt_softplus=True, reverse=reverse)
    arguments = make("selective_scan_packed", lengths=LENGTHS, options=options, c=8, g=2, n=4)
    both_ways(harness, "selective_scan_packed", arguments)


@pytest.mark.gradient
@pytest.mark.schedule
@pytest.mark.parametrize("reverse", [False, True])
def test_packed_scan_cuts_only_its_long_sequences(harness, reverse):
    lengths, schedule = [5, 0, 70, 16, 17], "chunked chunk=8 segment=2"
    arguments = make(
        "selective_scan_packed", lengths=lengths, options=dict(reverse=reverse), c=8, g=2, n=4
    )
    harness.check("selective_scan_packed", arguments, schedule)
    harness.check_gradients("selective_scan_packed", arguments, schedule=schedule)


def test_selective_scan_in_reverse_with_resets(harness):
    arguments = make("selective_scan_packed", b=2, t=21, c=8, n=4, options={"reverse": True})
    arguments["resets"] = (torch.rand(2, 21) < 0.2).int()
    expected = reference.forward("selective_scan_packed", arguments).values()
    actual = ssm_kernels.selective_scan(**harness.place(arguments))
    assert max(map(reference.error, (each.cpu() for each in actual), expected)) <= 2e-5


def integers(values):
    return torch.tensor(values, dtype=torch.int32)


def pooled(lengths, held, channels_last=False):
    """Arguments on a pool of 9 slots, and each sequence's inputs."""
    arguments = conv(present=["bias"], lengths=lengths)
    state = torch.randn(9, held, 24).mT
    arguments["state"] = state if channels_last else state.contiguous()
    ends = itertools.pairwise(arguments["cu_seqlens"].tolist())
    return arguments, [slice(*each) for each in ends]


def convolve(arguments, steps, window):
    """The outputs of those steps, and their inputs after `window`'s."""
    own = {name: arguments[name] for name in ("weight", "bias", "silu")}
    x = arguments["x"][:, steps]
    y = reference.forward("causal_conv", own | {"x": x, "x0": window[None, :, -3:]})["y"]
    return y, torch.cat([window, x[0].T], 1)


@pytest.mark.parametrize("form", ["plain", "accepted", "positions"])
def test_decode(harness, form):
    lengths = [2, 0, 1, 4, 3] if form == "accepted" else [2, 0, 1, 9, 3]
    arguments, sequences = pooled(lengths, held=6, channels_last=form == "accepted")
    slots, numbers = [4, 2, 0, 7, -1], [3, 2, 1, 4, 1]
    arguments |= {"slots": integers(slots)} | ({} if form == "plain" else {form: integers(numbers)})
    state, y = arguments["state"].clone(), torch.zeros_like(arguments["x"])
    for steps, slot, number, length in zip(sequences, slots[:4], numbers, lengths, strict=False):
        if form == "accepted":
            y[:, steps], inputs = convolve(arguments, steps, state[slot, :, number - 1 :][:, :3])
            if length:
                state[slot, :, : 2 + length] = inputs[:, 1:]
        else:
            turn = number if form == "positions" else 0
            y[:, steps], inputs = convolve(arguments, steps, state[slot].roll(-turn, 1))
            state[slot] = inputs[:, -6:].roll(turn + length if form == "positions" else 0, 1)
    results = harness.run(harness.load("causal_conv_step"), arguments)
    assert reference.error(results["y"], y) <= 2e-5
    assert same_bits(results["state"], state)


def test_decode_of_a_draft_tree(harness):
    arguments = conv(present=["bias"], t=5) | {"state": torch.randn(2, 24, 3)}
    parents = [-1, 0, 0, 1, 2]
    arguments |= {"cache": torch.zeros(2, 5, 24, 3), "parents": integers([parents] * 2)}
    results = harness.run(harness.load("causal_conv_step"), arguments)
    for token, parent in enumerate(parents):
        window = arguments["state"][0] if parent < 0 else results["cache"][0, parent]
        first_row = arguments | {"x": arguments["x"][:1]}
        y, inputs = convolve(first_row, slice(token, token + 1), window)
        assert reference.error(results["y"][0, token], y[0, 0]) <= 2e-5
        assert same_bits(results["cache"][0, token], inputs[:, 1:])


@pytest.mark.parametrize("channels_last", [False, True])
def test_pooled_prefill_with_snapshots(harness, channels_last):
    arguments, sequences = pooled(LENGTHS, 3, channels_last)
    rows = dict(slots=[4, 2, 1, 0, 7], has_initial=[1, 0, 1, 1, 1], snapshot_slots=[8, 8, 3, 5, 6])
    rows["snapshot_offsets"] = [0, 0, 1, 2, 20]
    arguments |= {name: integers(each) for name, each in rows.items()} | {"pad_slot": 0}
    state, y = arguments["state"].clone(), torch.zeros_like(arguments["x"])
    for steps, slot, continues, target, offset in zip(sequences, *rows.values(), strict=True):
        window = state[slot] if continues and slot else torch.zeros(24, 3)
        y[:, steps], inputs = convolve(arguments, steps, window)
        if slot:
            state[slot] = inputs[:, -3:]
        if slot and offset:
            state[target] = inputs[:, offset : offset + 3]
    results = harness.run(harness.load("causal_conv_prefill"), arguments)
    assert reference.error(results["y"], y) <= 2e-5
    assert same_bits(results["state"], state)


def test_a_pool_that_holds_too_few_inputs_is_refused(harness):
    arguments, _ = pooled([1], held=2)
    with pytest.raises(ValueError, match="at least w - 1"):
        harness.run(harness.load("causal_conv_step"), arguments)
