"""The derivatives that the compiler derives."""

import pytest
import torch

import problems
import reference
from harness import (
    BF16,
    CHUNKED,
    F16,
    F32,
    SCANS,
    SIZES,
    packed,
    same_bits,
    sliced,
    tensors,
    typical,
)

pytestmark = pytest.mark.gradient
every_scan = pytest.mark.parametrize("kernel", SCANS)
every_chunked_kernel = pytest.mark.parametrize("kernel", CHUNKED)


@every_scan
def test_ragged_and_zero_sizes(harness, kernel):
    lengths = [0, 1, 7, 64, 65, 150] + ([1025] if harness.on_gpu else [])
    for sizes in [*(dict(t=t) for t in lengths), dict(b=0), dict(c=0), dict(c=260, t=9)]:
        harness.check_gradients(kernel, typical(kernel, **{"b": 2, **sizes}))


@every_chunked_kernel
def test_ragged_and_zero_sizes_in_chunks(harness, kernel):
    lengths = [0, 1, 7, 64, 65, 150] + ([1025] if harness.on_gpu else [])
    for sizes in [*(dict(t=t) for t in lengths), dict(b=0), dict(h=6, g=3, t=9)]:
        harness.check_gradients(kernel, typical(kernel, BF16, **{"b": 2, **sizes}))


@pytest.mark.parametrize("kernel", ["ssd", pytest.param("mimo_forward", marks=pytest.mark.gpu)])
def test_sm_80_lowering(harness, kernel):
    arguments = typical(kernel, BF16, b=1, t=75, h=2, n=128, p=64)
    harness.check_gradients(kernel, arguments, seeded=["y"], arch="sm_80")


@pytest.mark.gpu
def test_mimo_at_its_deployed_shape(harness):
    arguments = typical("mimo_forward", BF16, b=2, t=203, n=128, p=64)
    harness.check_gradients("mimo_forward", arguments, seeded=["y"])


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [*((kernel, BF16) for kernel in SCANS), ("selective_scan", F16), ("ssd", F16), ("ssd", F32)],
    ids=lambda value: str(value).removeprefix("torch."),
)
def test_types(harness, kernel, dtype):
    arguments = typical(kernel, dtype)
    for name, gradient in harness.check_gradients(kernel, arguments).items():
        assert gradient.dtype == arguments[name.removeprefix("d_")].dtype


@pytest.mark.parametrize("kernel", [*SCANS, "ssd"])
def test_through_autograd(harness, kernel):
    arguments = typical(kernel, t=70)
    outputs = reference.forward(kernel, arguments)
    seeds = {f"d_{name}": torch.randn(each.shape) for name, each in outputs.items()}
    actual = harness.autograd(kernel, arguments, seeds)
    limit = reference.bound(kernel, arguments, gradient=True)
    for name, expected in reference.backward(kernel, arguments, seeds).items():
        assert reference.error(actual[name], expected) <= limit, name


@pytest.mark.parametrize("kernel", ["linear_scan", "selective_scan"])
def test_time_contiguous(harness, kernel):
    for t in (72, 131):
        arguments = problems.with_contiguous(kernel, typical(kernel, BF16, t=t), "t")
        harness.check_gradients(kernel, arguments)


@pytest.mark.parametrize("kernel", [*SCANS, "ssd"])
def test_unaligned(harness, kernel):
    arguments = typical(kernel)
    arguments |= {name: sliced(each, 3, offset=1) for name, each in tensors(arguments).items()}
    harness.check_gradients(kernel, arguments)


@pytest.mark.parametrize(
    ("kernel", "tied"),
    [("linear_scan", dict(a="bt")), ("selective_scan", dict(A="n", dt="c", C="t", D="c"))],
)
def test_stride_zero_input_has_a_whole_gradient(harness, kernel, tied):
    harness.check_gradients(kernel, problems.with_broadcast(kernel, typical(kernel), **tied))


@pytest.mark.parametrize(("axes", "dtype"), [("bthp", BF16), ("p", BF16), ("t", F16)])
def test_stride_zero_gradient_of_a_chunked_kernel(harness, axes, dtype):
    """It gives the bits of a dense one with the same values, so it takes the same GEMMs."""
    arguments = typical("ssd", dtype, t=70)
    del arguments["z"]
    shape = arguments["x"].shape
    sizes = [1 if axis in axes else size for axis, size in zip("bthp", shape, strict=True)]
    d_y = torch.randn(sizes).to(dtype).expand(shape)
    backward = harness.load("ssd", "serial chunk=32 warps=4").backward
    tied = harness.run(backward, arguments | {"d_y": d_y})
    dense = harness.run(backward, arguments | {"d_y": d_y.contiguous()})
    for name in ("d_x", "d_B", "d_C", "d_h0"):
        assert same_bits(tied[name], dense[name]), name
    limit = reference.bound("ssd", arguments, gradient=True)
    for name, expected in reference.backward("ssd", arguments, {"d_y": d_y}).items():
        assert reference.error(tied[name], expected) <= limit, name


@pytest.mark.parametrize("tied", [dict(x="p", B="t"), dict(x="t", C="n")])
def test_stride_zero_operands_of_a_chunked_kernel(harness, tied):
    arguments = problems.with_broadcast("ssd", typical("ssd", BF16), **tied)
    harness.check("ssd", arguments)
    harness.check_gradients("ssd", arguments)


def test_reverse_with_zero_and_negative_gates(harness):
    arguments = problems.make("linear_scan", dict(b=2, t=90, c=20), reverse=True)
    arguments["a"][:, 5::11] = 0
    arguments["a"][:, ::3] *= -1
    harness.check_gradients("linear_scan", arguments)


def test_no_optionals(harness):
    arguments = problems.make("selective_scan", SIZES["selective_scan"] | dict(n=5), F32)
    harness.check_gradients("selective_scan", arguments, seeded=["y"])


def test_last_state_alone(harness):
    harness.check_gradients("selective_scan", typical("selective_scan"), seeded=["h_last"])


@pytest.mark.parametrize("n", [96, pytest.param(256, marks=pytest.mark.gpu)])
def test_large_state(harness, n):
    harness.check_gradients("selective_scan", typical("selective_scan", b=1, c=6, n=n))


@pytest.mark.schedule
@pytest.mark.parametrize("strategy", ["serial", "chunked segment=2"])
def test_lanes_sum_through_shared_memory(harness, strategy):
    arguments = typical("selective_scan", BF16, b=1, t=45, c=72, g=1, n=16)
    words = f"{strategy} tile.j=64 threads=n:4+j:32 chunk=8"
    harness.check_gradients("selective_scan", arguments, schedule=words)


def test_strong_decay(harness):
    """A backward that divides by the decay to undo a step fails this."""
    arguments = typical("selective_scan")
    arguments["dt"][:, ::4] = 30
    harness.check_gradients("selective_scan", arguments)


def test_nan_stays_in_its_sequence(harness):
    arguments = typical("selective_scan")
    arguments |= {"d_y": torch.randn_like(arguments["u"]), "d_h_last": arguments["h0"].clone()}
    backward = harness.load("selective_scan").backward
    clean = harness.run(backward, arguments)
    arguments["u"][1] = arguments["d_y"][1] = torch.nan
    poisoned = harness.run(backward, arguments)
    for name in ("d_u", "d_dt", "d_B", "d_C", "d_z", "d_h0"):
        assert same_bits(poisoned[name][::2], clean[name][::2]), name


def test_nan_stays_in_its_packed_sequence(harness):
    arguments = packed("ssd", [21, 6, 50], BF16)
    arguments |= {"d_y": torch.randn_like(arguments["x"]), "d_h_last": arguments["h0"].clone()}
    backward = harness.load("ssd").backward
    clean = harness.run(backward, arguments)
    arguments["x"][:, 21:27] = arguments["d_y"][:, 21:27] = torch.nan
    poisoned, others = harness.run(backward, arguments), [*range(21), *range(27, 77)]
    for name in ("d_x", "d_dt", "d_B", "d_C", "d_z"):
        assert same_bits(poisoned[name][:, others], clean[name][:, others]), name
