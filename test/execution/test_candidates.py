"""Sizes that need candidates or launches of their own get them, with the right values."""

import pytest
import torch

import problems
import ssm_kernels
from harness import BF16, F16, F32, packed, typical
from ssm_kernels import _residuals

pytestmark = pytest.mark.compiled


def along_time(kernel, arguments):
    """As `arguments`, with `t` contiguous in every tensor that has it."""
    sequences = {k: v for k, v in arguments.items() if "t" in problems.axes(kernel, k)}
    return arguments | problems.with_contiguous(kernel, sequences, "t")


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("kernel", "present", "sizes"),
    [
        ("ssd", ["D", "dt_bias"], dict(p=128, n=64)),
        ("mamba3", ["D"], dict(p=64, n=64, r=1)),
        ("linear_attention", ["log_decay"], dict(p=256, n=64)),
    ],
    ids=["ssd", "mamba3", "linear_attention"],
)
def test_no_length_or_count_of_heads_is_general(harness, kernel, present, sizes):
    loaded = ssm_kernels.load(kernel)
    for t, h, g in [(64, 4, 1), (33, 4, 4), (33, 6, 2)]:
        sizes = sizes | dict(b=1, t=t, h=h, g=g)
        arguments = problems.make(kernel, sizes, BF16, present, harness.device)
        outputs = loaded(**arguments)
        name = next(iter(outputs))
        seed = {f"d_{name}": torch.ones_like(outputs[name])}
        assert not loaded.plan(**arguments).general, sizes
        assert not loaded.backward.plan(**arguments, **seed).general, sizes


@pytest.mark.parametrize("dtype", [BF16, F16], ids=["bf16", "f16"])
def test_keys_along_an_odd_length(harness, dtype):
    arguments = along_time("ssd", typical("ssd", dtype, b=2, t=75, h=4, g=2, p=32, n=32))
    harness.check("ssd", arguments)
    harness.check_gradients("ssd", arguments)


def test_packed_keys_along_an_odd_length(harness):
    arguments = packed("ssd", [3, 0, 70], BF16, spare=2, h=2, g=1, p=32, n=32)
    harness.check("ssd", along_time("ssd", arguments))


@pytest.mark.gradient
def test_norm_over_a_state_that_blocks_share_out(harness):
    arguments = typical("mamba3", BF16, b=1, t=20, h=1, g=1, r=2, p=128, n=128)
    harness.check_gradients("mamba3", arguments | {"rms_norm": True})


def test_step_with_a_norm_over_the_largest_state(harness):
    arguments = typical("mamba3_step", b=1, h=1, g=1, r=2, p=256, n=256)
    harness.check("mamba3_step", arguments | {"rms_norm": True})


@pytest.mark.gradient
@pytest.mark.parametrize(("rows", "schedule"), [(1, "chunked"), (8, "serial")])
def test_few_rows_share_out_the_walk_that_saves_states(rows, schedule):
    """One block stores its states too slowly for 32 of them to keep a GPU busy."""
    sizes = dict(b=rows, t=8192 // rows, h=32, g=1, p=64, n=128)
    arguments = problems.make("ssd", sizes, BF16)
    program = ssm_kernels.load("ssd", arch="sm_90a")._program
    forward = _residuals.forward_of(program)
    layouts = forward.build(arguments, "sm_90a", None, on_gpu=False)
    residuals = torch.empty(layouts["residuals"].shape, dtype=torch.int32)
    given = arguments | {"d_y": arguments["x"], "residuals": residuals}
    assert _residuals.backward_of(program.derivative).prepare(given, None).schedule == schedule


def plan_on_hopper(kernel, sizes, dtype, present=(), **others):
    """The tensors are never touched, so they take no memory."""
    drawn = problems.make(kernel, sizes, dtype, present, "meta")
    arguments = {name: torch.empty_like(each, device="cpu") for name, each in drawn.items()}
    return ssm_kernels.load(kernel, arch="sm_90a").plan(**arguments, **others)


@pytest.mark.parametrize("t", [65536, 655360])
def test_a_long_row_looks_back(t):
    """Blocks that each walked all of it would drift apart, and fetch half lines."""
    assert plan_on_hopper("linear_scan", dict(b=1, t=t, c=1024), F32).schedule == "lookback"


def test_many_sequences_do_not_count_on_being_cut():
    """Otherwise a candidate with half the rows in a block, and twice the work, looks faster."""
    sizes = dict(b=1, t=16384, h=32, g=32, n=128, p=128)
    bounds = problems.cu_seqlens([1024] * 16)
    plan = plan_on_hopper("linear_attention", sizes, BF16, ["key_log_decay"], cu_seqlens=bounds)
    assert plan.schedule == "chunked"
