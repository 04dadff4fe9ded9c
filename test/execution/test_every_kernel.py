"""The rules that hold for every kernel: types, sizes, strides and isolation."""

import itertools

import pytest
import torch

import problems
import reference
from harness import BF16, CHUNKED, F16, F32, SCANS, SIZES, same_bits, sliced, tensors, typical

every_kernel = pytest.mark.parametrize("kernel", list(SIZES))


def main_input(kernel):
    return next(name for name in ("x", "u", "v", "adt") if name in problems.INPUTS[kernel])


def narrow(kernel, **sizes):
    return typical(kernel, BF16, **sizes)


@pytest.mark.parametrize("kernel", [name for name, sizes in SIZES.items() if "t" in sizes])
def test_ragged_lengths(harness, kernel):
    lengths = [1, 2, 7] if kernel == "state_update" else [1, 2, 15, 16, 17, 64, 65, 131]
    if harness.on_gpu and kernel != "state_update":
        lengths += [512, 1025]
    for t in lengths:
        harness.check(kernel, typical(kernel, b=2, t=t))


@every_kernel
def test_sm_80_lowering(harness, kernel):
    sizes = dict(b=1, n=128, p=64) if kernel in CHUNKED else {}
    harness.check(kernel, narrow(kernel, **sizes), arch="sm_80")


@every_kernel
def test_zero_sizes(harness, kernel):
    for axis in SIZES[kernel].keys() & set("btch"):
        harness.check(kernel, narrow(kernel, **{axis: 0}))


@pytest.mark.parametrize(
    ("kernel", "axis"),
    [
        *((kernel, "n") for kernel in ("selective_scan", "state_update", "ssd")),
        *((kernel, "p") for kernel in ("state_update", "mimo_forward")),
    ],
)
def test_zero_state_sizes(harness, kernel, axis):
    harness.check(kernel, typical(kernel, **{axis: 0}))


@every_kernel
@pytest.mark.parametrize("types", [(F16,), (BF16,), (BF16, F32, F16)], ids=["f16", "bf16", "mixed"])
def test_types(harness, kernel, types):
    arguments = typical(kernel)
    for (name, tensor), dtype in zip(tensors(arguments).items(), itertools.cycle(types)):
        arguments[name] = tensor.to(dtype)
    for name, result in harness.check(kernel, arguments).items():
        like = arguments.get(name, arguments[main_input(kernel)])
        wide = name in ("h_last", "angle_last") or kernel == "chunk_decay"
        assert result.dtype == (F32 if wide else like.dtype)


@every_kernel
@pytest.mark.parametrize(
    "view",
    [dict(margin=16, offset=8), dict(margin=3, offset=1)],
    ids=["aligned", "unaligned"],
)
def test_slices_of_wider_rows(harness, kernel, view):
    """Outputs are such slices too, and the gaps between all rows hold NaN."""
    arguments = narrow(kernel)
    outputs = harness.run(harness.load(kernel), arguments)
    outputs = {
        name: sliced(each, **view) for name, each in outputs.items() if name not in arguments
    }
    arguments |= {name: sliced(each, **view) for name, each in tensors(arguments).items()}
    harness.check(kernel, arguments, outputs=outputs)


@every_kernel
def test_no_contiguous_axis(harness, kernel):
    arguments = typical(kernel)
    arguments |= {name: sliced(each, 1, step=3) for name, each in tensors(arguments).items()}
    harness.check(kernel, arguments)


@every_kernel
def test_transposed(harness, kernel):
    axis = "h" if kernel in ("chunk_decay", "state_update", "mamba3_step") else "t"
    for t in (4, 7) if kernel == "state_update" else (40, 67):
        harness.check(kernel, problems.with_contiguous(kernel, narrow(kernel, t=t), axis))


@pytest.mark.parametrize(
    ("kernel", "tied"),
    [
        ("linear_scan", dict(a="bt", h0="b")),
        ("linear_scan", dict(a="c", x="t")),
        ("selective_states", dict(dt="c", A="c", B="b")),
        ("selective_scan", dict(A="n", B="t", C="g", D="c", z="b", dt_bias="c", h0="bn")),
        ("state_update", dict(x="t", dt="bh", A="h", B="n", C="g")),
        ("chunk_decay", dict(adt="h")),
        ("mimo_forward", dict(q="r", k_bias="hrn", mimo_v="p", angles="h", trap="t", z="b")),
        ("ssd", dict(dt="h", A="h", B="t", C="g", D="p", z="b", h0="Q")),
        ("mamba3", dict(k="r", angles="h", dt="t", angle0="Qhm", h0="n", v0="p")),
    ],
)
def test_stride_zero(harness, kernel, tied):
    harness.check(kernel, problems.with_broadcast(kernel, typical(kernel), **tied))


@every_kernel
def test_nan_stays_in_its_sequence(harness, kernel):
    loaded, arguments = harness.load(kernel), narrow(kernel)
    clean = harness.run(loaded, arguments)
    for name, tensor in tensors(arguments).items():
        if problems.axes(kernel, name)[0] in "bSQ":
            tensor[1] = torch.nan
    for name, result in harness.run(loaded, arguments).items():
        assert same_bits(result[::2], clean[name][::2]), name
        assert kernel == "chunk_decay" or result[1].isnan().all(), name


@pytest.mark.parametrize("kernel", SCANS)
def test_nan_reaches_no_earlier_step(harness, kernel):
    loaded, arguments = harness.load(kernel), narrow(kernel)
    clean = next(iter(harness.run(loaded, arguments).values()))
    arguments[main_input(kernel)][:, 21] = torch.nan
    result = next(iter(harness.run(loaded, arguments).values()))
    assert same_bits(result[:, :21], clean[:, :21])
    assert result[:, 21:].isnan().all()


@every_kernel
def test_overlapping_output_is_refused(harness, kernel):
    arguments = typical(kernel)
    name, expected = next(iter(reference.forward(kernel, arguments).items()))
    overlapping = torch.zeros(expected.shape[1:], device=harness.device).expand(expected.shape)
    with pytest.raises(ValueError, match=rf"'{name}'.*overlap"):
        harness.load(kernel)(**harness.place(arguments), **{name: overlapping})
    assert not overlapping.any()


def test_output_over_an_input_is_refused(harness):
    kernel, a = harness.load("linear_scan"), torch.rand(1, 8, 4, device=harness.device)
    rows, wide = torch.rand(2, 1, 16, 8, device=harness.device)
    solid, gapped = rows.view(1, 32, 4), wide[:, :8, :4]
    before = rows.clone()
    for x, h in [(solid[:, :8], solid[:, shift : shift + 8]) for shift in (0, 1, 7)] + [
        (solid[:, 7:15], solid[:, :8]),
        (solid[:, :8], rows[:, 1:9, :4]),
        (gapped, gapped),
        (gapped, wide[:, :8, 3:7]),
        (gapped, wide[:, 7:15, 1:5]),
        (wide[:, :8, ::2], wide[:, 1:9, 2:6]),
    ]:
        with pytest.raises(ValueError, match="'h' is written, so it must not overlap 'x'"):
            kernel(a=a, x=x, h=h)
    assert same_bits(rows, before)
    # Neighbours, and slices that interleave, share no element.
    for x, h in [(solid[:, :8], solid[:, 8:16]), (gapped, wide[:, :8, 4:])]:
        expected = reference.forward("linear_scan", {"a": a.cpu(), "x": x.cpu()})["h"]
        assert reference.error(kernel(a=a, x=x, h=h)["h"].cpu(), expected) <= 2e-5


@pytest.mark.parametrize(
    ("kernel", "sizes", "limit"),
    [
        ("selective_scan", dict(n=257), "256"),
        ("state_update", dict(n=257), "256"),
        ("mimo_forward", dict(n=260), "256"),
        ("mimo_forward", dict(p=257), "256"),
        ("mimo_forward", dict(r=9), "8"),
        ("ssd", dict(n=257), "256"),
        ("mamba3", dict(p=257), "256"),
        ("mamba3_step", dict(r=9), "8"),
    ],
)
def test_limit_is_named(harness, kernel, sizes, limit):
    with pytest.raises(ValueError, match=rf"\b{limit}\b"):
        harness.run(harness.load(kernel), typical(kernel, **sizes))


@pytest.mark.parametrize(
    ("kernel", "sizes"),
    [
        ("selective_scan", dict(c=49)),
        ("state_update", dict(h=5)),
        ("mimo_forward", dict(h=3, g=2)),
        ("ssd", dict(h=5)),
    ],
)
def test_uneven_groups_are_refused(harness, kernel, sizes):
    with pytest.raises(ValueError, match=r"\bg\b"):
        harness.run(harness.load(kernel), narrow(kernel, **sizes))
