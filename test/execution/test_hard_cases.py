"""Kinds of fault that other SSM kernels have had, each with values worked out by hand.

HALF is a recurrence whose state halves each step and gains the input: from inputs of 1,
y = 1, 1.5, 1.75, ... COUNT does not decay, so y = 1, 2, 3, ...
"""

import itertools
import math

import pytest
import torch

import problems
import ssm_kernels
from harness import BF16, CHUNKED, F16, F32, SCANS, SCHEDULES, restride, same_bits, typical

gpu, gradient = pytest.mark.gpu, pytest.mark.gradient
HALF, COUNT = -math.log(2), 0.0
ANY_SCHEDULE = [None, *(pytest.param(each, marks=pytest.mark.schedule) for each in SCHEDULES)]
RECURRENCES = [*SCANS, "state_update", *CHUNKED]


def recurrence(kernel, x, dt=None, rate=HALF):
    """Arguments for h = exp(dt * rate) * h + dt * x in the first state of each channel."""
    b, t, c = x.shape
    ones = torch.ones(b, t, device=x.device)
    dt = ones if dt is None else dt * ones
    unit = torch.eye(16, dtype=x.dtype, device=x.device)[0].repeat(b, t, 1)
    steps = dt[..., None].repeat(1, 1, c).to(x.dtype)
    A = ones.new_full((c, 16), rate)
    B = unit[:, :, None]
    match kernel:
        case "linear_scan":
            return dict(a=(steps * rate).exp(), x=x)
        case "selective_states":
            return dict(u=x, dt=steps, A=A, B=unit)
        case "selective_scan":
            return dict(u=x, dt=steps, A=A, B=B, C=B)
        case "state_update":
            state = ones.new_zeros(b, 1, c, 16)
            return dict(state=state, x=x[:, :, None], dt=steps[:, :, None], A=A[None], B=B, C=B)
        case "ssd":
            return dict(x=x[:, :, None], dt=dt[..., None], A=A[:1, 0].clone(), B=B, C=B)
        case "mimo_forward" | "mamba3":
            keys = dict(q=B[:, :, None], k=B[:, :, None], angles=ones.new_zeros(b, t, 1, 4))
            biases = dict.fromkeys(["q_bias", "k_bias"], ones.new_zeros(1, 1, 16))
            weights = dict.fromkeys(["mimo_v", "mimo_o"], ones.new_ones(1, 1, c))
            scalars = dict(adt=(dt * rate)[:, None], dt=dt[:, None], trap=40 * ones[:, None])
            return dict(v=x[:, :, None], **keys, **biases, **weights, **scalars)


def readout(kernel, results):
    """[b, t, c] for any kernel."""
    if kernel == "selective_states":
        return results["h"][..., 0]
    return results["h" if kernel == "linear_scan" else "y"].flatten(2)


def assert_along_time(actual, expected, tolerance):
    expected = torch.as_tensor(expected, dtype=torch.float64)[:, None].expand(actual.shape)
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=tolerance, atol=0)


def tolerance(kernel):
    return 2e-3 if kernel in CHUNKED else 2e-5


@gpu
@pytest.mark.parametrize("kernel", ["linear_scan", "selective_scan", *CHUNKED])
def test_offsets_past_32_bits(harness, kernel):
    parent = torch.empty(1, 66560, 32768, dtype=BF16, device="cuda")
    x, y = parent[..., :32].fill_(1), parent[..., -32:]
    x[:, 65536:] = 3
    output = {"h": y} if kernel == "linear_scan" else {"y": y}
    if kernel in CHUNKED:
        output = {"y": y[:, :, None]}
    harness.load(kernel)(**recurrence(kernel, x), **output)
    assert_along_time(y[:, 65535:65538], [2, 4, 5], 1e-2)
    del parent, x, y, output
    torch.cuda.empty_cache()


@gpu
def test_more_than_2_to_31_elements(harness):
    x = torch.ones(1, 1, 32768, dtype=BF16, device="cuda")
    h = harness.load("linear_scan")(a=(x / 2).expand(3, 22000, -1), x=x.expand(3, 22000, -1))["h"]
    assert_along_time(h[:, [0, 1, -1]], [1, 1.5, 2], 1e-2)
    assert h[:, 16:].amin() == h[:, 16:].amax() == 2
    del h
    torch.cuda.empty_cache()


@gpu
def test_slot_offsets_past_32_bits(harness):
    pool = torch.full((32769, 128, 64, 16), 4, dtype=F16, device="cuda")
    arguments = recurrence("state_update", torch.ones(1, 1, 64, device="cuda"))
    arguments |= {name: arguments[name].repeat(1, 1, 128, 1) for name in ("x", "dt")}
    arguments["A"] = arguments["A"].repeat(128, 1, 1)
    slots = torch.tensor([32768], dtype=torch.int32, device="cuda")
    harness.load("state_update")(**arguments | dict(state=pool, slots=slots))
    assert (pool[32768, ..., 0] == 3).all()
    assert (pool[0] == 4).all()
    del pool
    torch.cuda.empty_cache()


@pytest.mark.parametrize(
    "kernel", ["linear_scan", *(pytest.param(each, marks=gpu) for each in RECURRENCES[1:])]
)
def test_more_rows_than_a_grid_dimension(harness, kernel):
    results = harness.run(harness.load(kernel), recurrence(kernel, torch.ones(65536, 2, 4)))
    assert_along_time(readout(kernel, results), [1, 1.5], tolerance(kernel))


@pytest.mark.parametrize(
    ("kernel", "schedule"),
    [
        *((kernel, None) for kernel in RECURRENCES[1:]),
        *(pytest.param("selective_scan", each, marks=pytest.mark.schedule) for each in SCHEDULES),
    ],
)
def test_no_cancellation_in_cumulative_decay(harness, kernel, schedule):
    dt = torch.where(torch.rand(256) < 0.5, 1e-3, torch.empty(256).uniform_(500, 1000))
    arguments = recurrence(kernel, torch.ones(2, 256, 4), dt, rate=-1e5)
    results = harness.run(harness.load(kernel, schedule), arguments)
    assert_along_time(readout(kernel, results), dt, tolerance(kernel))


@gradient
@pytest.mark.parametrize("schedule", ANY_SCHEDULE)
def test_decay_gradient_under_every_schedule(harness, schedule):
    arguments = recurrence("selective_scan", torch.ones(1, 300, 4), rate=COUNT)
    backward = harness.load("selective_scan", schedule).backward
    d_A = harness.run(backward, arguments | {"d_y": torch.ones(1, 300, 4)})["d_A"]
    assert d_A[:, 0].tolist() == pytest.approx([4_499_950] * 4, rel=4e-5)
    assert not d_A[:, 1:].any()


@gradient
@pytest.mark.parametrize("schedule", [None, pytest.param("serial", marks=pytest.mark.schedule)])
def test_decay_gradient_of_a_head(harness, schedule):
    arguments = recurrence("ssd", torch.ones(1, 300, 4), rate=COUNT)
    backward = harness.load("ssd", schedule).backward
    d_A = harness.run(backward, arguments | {"d_y": torch.ones(1, 300, 1, 4)})["d_A"]
    assert d_A.item() == pytest.approx(4 * 4_499_950, rel=4e-3)


@pytest.mark.parametrize("kernel", ["ssd", "mamba3"])
def test_initial_states_in_a_packed_batch(harness, kernel):
    arguments = recurrence(kernel, torch.ones(1, 8, 4))
    arguments["h0"] = torch.tensor([8.0, 16.0])[:, None, None, None].repeat(1, 1, 4, 16)
    arguments["cu_seqlens"] = problems.cu_seqlens([3, 5])
    y = readout(kernel, harness.run(harness.load(kernel), arguments))
    assert_along_time(y, [5, 3.5, 2.75, 9, 5.5, 3.75, 2.875, 2.4375], 2e-3)


@gradient
@pytest.mark.parametrize(("kernel", "name"), [("ssd", "d_x"), ("mamba3", "d_v")])
def test_rows_past_the_last_sequence(harness, kernel, name):
    arguments = recurrence(kernel, torch.ones(1, 16, 4), rate=COUNT)
    arguments["cu_seqlens"] = problems.cu_seqlens([5, 7])
    d_x = harness.autograd(kernel, arguments, {"d_y": torch.ones(1, 16, 1, 4)})[name]
    assert_along_time(d_x.flatten(2), [5, 4, 3, 2, 1, 7, 6, 5, 4, 3, 2, 1, 0, 0, 0, 0], 4e-3)


def test_angles_do_not_leak_between_sequences(harness):
    arguments = recurrence("mamba3", torch.ones(1, 6, 4), dt=0.5)
    arguments["angles"].fill_(30)
    arguments["cu_seqlens"] = problems.cu_seqlens([3, 2, 1])
    angles = harness.run(harness.load("mamba3"), arguments)["angle_last"]
    assert_along_time(angles[:, 0], [1.5 * math.pi, math.pi, 0.5 * math.pi], 2e-6)


def test_each_row_starts_from_its_own_state(harness):
    arguments = recurrence("selective_scan", torch.ones(2, 5, 4))
    h0 = torch.tensor([8.0, 16.0])[:, None, None].repeat(1, 4, 16)
    y = harness.run(harness.load("selective_scan"), arguments | {"h0": h0})["y"]
    assert_along_time(y[:1, :3], [5, 3.5, 2.75], 2e-5)
    assert_along_time(y[1:], [9, 5.5, 3.75, 2.875, 2.4375], 2e-5)


def state_of(kernel, value):
    return torch.full((1, 4, 16) if kernel == "selective_scan" else (1, 1, 4, 16), value)


@gradient
@pytest.mark.parametrize(("kernel", "x"), [("selective_scan", "u"), ("ssd", "x"), ("mamba3", "v")])
def test_gradient_through_states(harness, kernel, x):
    arguments = recurrence(kernel, torch.ones(1, 3, 4)) | {"h0": state_of(kernel, 4.0)}
    seeds = {"d_y": torch.ones_like(arguments[x]), "d_h_last": state_of(kernel, 1.0)}
    gradients, limit = harness.autograd(kernel, arguments, seeds), 2 * tolerance(kernel)
    assert_along_time(gradients[f"d_{x}"].flatten(2), [2, 2, 2], limit)
    assert gradients["d_h0"][..., 0].flatten().tolist() == pytest.approx([1] * 4, rel=limit)


@pytest.mark.parametrize("kernel", RECURRENCES)
def test_odd_strides(harness, kernel):
    x = restride(torch.ones(2, 6, 32, dtype=BF16), (6 * 514, 514, 1), offset=1)
    results = harness.run(harness.load(kernel), recurrence(kernel, x))
    assert_along_time(readout(kernel, results), [2 - 0.5**t for t in range(6)], 1e-2)


@pytest.mark.parametrize("kernel", ["selective_scan", "state_update", "ssd", "mamba3"])
def test_absent_optionals(harness, kernel):
    arguments = recurrence(kernel, torch.ones(1, 1, 4))
    arguments["state" if kernel == "state_update" else "h0"] = state_of(kernel, 4.0)
    y = readout(kernel, harness.run(harness.load(kernel), arguments))
    assert_along_time(y, [3], tolerance(kernel))


def test_absent_term_does_not_turn_infinity_into_nan(harness):
    arguments = recurrence("selective_scan", torch.full((1, 1, 4), math.inf))
    arguments["B"].fill_(1)
    assert harness.run(harness.load("selective_scan"), arguments)["y"].isposinf().all()


@pytest.mark.parametrize("kernel", ["selective_scan", "state_update", "ssd"])
def test_small_step_sizes(harness, kernel):
    arguments = recurrence(kernel, torch.ones(1, 1, 4), dt=-10) | {"dt_softplus": True}
    results = harness.run(harness.load(kernel), arguments)
    limit = 2e-3 if kernel == "ssd" else 2e-6
    assert_along_time(readout(kernel, results), [math.log1p(math.exp(-10))], limit)


@pytest.mark.schedule
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("kernel", ["linear_scan", "selective_scan"])
def test_bits_do_not_depend_on_the_batch(harness, kernel, schedule):
    batch = typical(kernel, b=70 if harness.on_gpu else 3, t=2048, c=8)
    rows = [name for name in batch if problems.axes(kernel, name).startswith("b")]
    alone = batch | {name: batch[name][1:2].clone() for name in rows}
    loaded = harness.load(kernel, schedule)
    together = harness.run(loaded, batch)
    for name, result in harness.run(loaded, alone).items():
        assert same_bits(result[0], together[name][1]), name


@gpu
@gradient
@pytest.mark.parametrize(
    ("kernel", "schedule"),
    [
        *itertools.product(["linear_scan", "selective_scan"], [None, *SCHEDULES]),
        *((kernel, None) for kernel in CHUNKED),
    ],
)
def test_twenty_runs_give_equal_bits(harness, kernel, schedule):
    loaded = harness.load(kernel, schedule)
    dtype = BF16 if kernel in CHUNKED else F32
    arguments = harness.place(typical(kernel, dtype, b=4, t=4096, c=256, h=8))
    outputs = loaded(**arguments)
    seeds = {f"d_{name}": torch.randn_like(each) for name, each in outputs.items()}
    first = outputs | loaded.backward(**arguments, **seeds)
    for _ in range(19):
        again = loaded(**arguments) | loaded.backward(**arguments, **seeds)
        assert [name for name in first if not same_bits(first[name], again[name])] == []


@pytest.mark.parametrize("axis", ["", "t"], ids=["dense", "t-contiguous"])
@pytest.mark.parametrize("kernel", [*RECURRENCES, "chunk_decay"])
def test_a_new_length_needs_no_new_variant(kernel, axis):
    variants = set()
    # With one step there is nothing to transpose.
    for b, t in [(2, 2 if axis else 1), (2, 17), (1, 128), (3, 2049)]:
        arguments = typical(kernel, BF16, b=b, t=t, T=2049, K=2)
        arguments = problems.with_contiguous(kernel, arguments, axis) if axis else arguments
        loaded = ssm_kernels.load(kernel, arch="interpreter")
        variants.add(loaded.plan(**arguments).variant)
    assert len(variants) == 1
