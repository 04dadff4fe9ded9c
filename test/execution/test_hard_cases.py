"""Kinds of fault that other SSM kernels have had, each with values worked out by hand.

HALF is a recurrence whose state halves each step and gains the input: from inputs of 1,
y = 1, 1.5, 1.75, ... COUNT does not decay, so y = 1, 2, 3, ...
"""

import itertools
import math
import mmap

import pytest
import torch

import problems
import ssm_kernels
from harness import BF16, CHUNKED, F16, F32, SCANS, SCHEDULES, restride, same_bits, typical, without

gpu, gradient = pytest.mark.gpu, pytest.mark.gradient
HALF, COUNT = -math.log(2), 0.0
GEMM_SCHEDULES = ["serial", "chunked"]
ANY_SCHEDULE = [None, *(pytest.param(each, marks=pytest.mark.schedule) for each in SCHEDULES)]
GEMM_SCHEDULE = [None, *(pytest.param(each, marks=pytest.mark.schedule) for each in GEMM_SCHEDULES)]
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


def one_step(x, state=0.0):
    """Arguments for one HALF step of mamba3_step on x [b, c], from states of this value."""
    b, c = x.shape
    arguments = problems.part("mamba3", recurrence("mamba3", x[:, None]), t=0)
    shapes = dict(angle_state=(1, 4), state=(1, c, 16), k_state=(1, 1, 16), v_state=(1, c))
    arguments |= {name: x.new_zeros(b, *shape) for name, shape in shapes.items()}
    arguments["state"].fill_(state)
    return arguments


def untouched(harness, shape, dtype):
    """A tensor of many GB. On the host, only the pages that are used take memory."""
    if harness.on_gpu:
        return torch.empty(shape, dtype=dtype, device="cuda")
    no_reserve = 0x4000  # MAP_NORESERVE, which the mmap module names only from Python 3.13.
    pages = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, mmap.MAP_PRIVATE | no_reserve)
    return torch.frombuffer(pages, dtype=dtype).view(shape)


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


def far_rows(harness, count):
    """Slices [1, 67, 32] of one parent, whose step 64 lies 2³¹ elements after step 0."""
    return untouched(harness, (1, 67, 2**25), BF16)[..., : 32 * count].split(32, dim=-1)


def with_head(kernel, tensor):
    return tensor if kernel in SCANS else tensor[:, :, None]


@pytest.mark.parametrize("kernel", [each for each in RECURRENCES if each != "selective_states"])
def test_few_rows_far_apart(harness, kernel):
    x, y = far_rows(harness, 2)
    x[:, :64], x[:, 64:] = 1, 3
    output = {"h" if kernel == "linear_scan" else "y": with_head(kernel, y)}
    harness.load(kernel)(**recurrence(kernel, x), **output)
    assert_along_time(y[:, 63:66], [2, 4, 5], 1e-2)


@gradient
@pytest.mark.parametrize(("kernel", "x"), [("selective_scan", "u"), ("ssd", "x"), ("mamba3", "v")])
def test_gradients_of_few_rows_far_apart(harness, kernel, x):
    inputs, d_y, d_x = far_rows(harness, 3)
    d_y[:, :64], d_y[:, 64:] = 0, 4
    gradients = {"d_y": with_head(kernel, d_y), f"d_{x}": with_head(kernel, d_x)}
    harness.load(kernel).backward(**recurrence(kernel, inputs.fill_(1)), **gradients)
    assert_along_time(d_x[:, 63:], [3.5, 7, 6, 4], 2e-2)


@gpu
def test_more_than_2_to_31_elements(harness):
    x = torch.ones(1, 1, 32768, dtype=BF16, device="cuda")
    h = harness.load("linear_scan")(a=(x / 2).expand(3, 22000, -1), x=x.expand(3, 22000, -1))["h"]
    assert_along_time(h[:, [0, 1, -1]], [1, 1.5, 2], 1e-2)
    assert h[:, 16:].amin() == h[:, 16:].amax() == 2
    del h
    torch.cuda.empty_cache()


def far_slots(harness):
    """A pool whose last slot starts 2³² elements after its first. Both hold 4."""
    pool = untouched(harness, (32769, 128, 64, 16), F16)
    pool[0], pool[32768] = 4, 4
    return pool, torch.tensor([32768], dtype=torch.int32, device=harness.device)


@pytest.mark.parametrize("written", ["state", "cache"])
def test_slot_offsets_past_32_bits(harness, written):
    pool, last = far_slots(harness)
    arguments = recurrence("state_update", torch.ones(1, 1, 64, device=harness.device))
    arguments |= {name: arguments[name].repeat(1, 1, 128, 1) for name in ("x", "dt")}
    arguments["A"] = arguments["A"].repeat(128, 1, 1)
    if written == "state":
        arguments |= dict(state=pool, slots=last)
    else:
        arguments |= dict(state=pool[:1].clone(), cache=pool[:, None], cache_slots=last)
    harness.load("state_update")(**arguments)
    assert (pool[32768, ..., 0] == 3).all()
    assert (pool[0] == 4).all()
    del pool, arguments
    torch.cuda.empty_cache()


def test_slot_offsets_of_mamba3_past_32_bits(harness):
    pool, last = far_slots(harness)
    arguments = one_step(torch.ones(1, 64, device=harness.device))
    for name in ("angle_state", "k_state", "v_state"):
        arguments[name] = arguments[name].new_zeros(32769, *arguments[name].shape[1:])
    harness.load("mamba3_step")(**arguments | dict(state=pool[:, :1], slots=last))
    assert (pool[32768, 0, :, 0] == 3).all()
    assert (pool[0] == 4).all()
    del pool
    torch.cuda.empty_cache()


@pytest.mark.parametrize(
    "kernel", ["linear_scan", *(pytest.param(each, marks=gpu) for each in RECURRENCES[1:])]
)
def test_more_rows_than_a_grid_dimension(harness, kernel):
    results = harness.run(harness.load(kernel), recurrence(kernel, torch.ones(65536, 2, 4)))
    assert_along_time(readout(kernel, results), [1, 1.5], tolerance(kernel))


@gpu
def test_more_decoded_rows_than_a_grid_dimension(harness):
    y = harness.run(harness.load("mamba3_step"), one_step(torch.ones(65536, 4), state=1))["y"]
    assert_along_time(y, [1.5], 2e-5)


@pytest.mark.parametrize(
    ("kernel", "schedule"),
    [
        *((kernel, None) for kernel in RECURRENCES[1:]),
        *(pytest.param(each, "chunked", marks=pytest.mark.schedule) for each in CHUNKED),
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
@pytest.mark.parametrize("schedule", GEMM_SCHEDULE)
def test_decay_gradient_of_a_head(harness, schedule):
    arguments = recurrence("ssd", torch.ones(1, 300, 4), rate=COUNT)
    backward = harness.load("ssd", schedule).backward
    d_A = harness.run(backward, arguments | {"d_y": torch.ones(1, 300, 1, 4)})["d_A"]
    assert d_A.item() == pytest.approx(4 * 4_499_950, rel=4e-3)


@gradient
@pytest.mark.parametrize("kernel", ["mimo_forward", "mamba3"])
def test_gradient_of_each_steps_decay(harness, kernel):
    """Step t carries t earlier inputs to 300 - t outputs. Over all steps that is 4,499,950."""
    arguments = recurrence(kernel, torch.ones(1, 300, 4), rate=COUNT)
    d_adt = harness.autograd(kernel, arguments, {"d_y": torch.ones(1, 300, 1, 4)})["d_adt"]
    assert d_adt.sum().item() == pytest.approx(4 * 4_499_950, rel=4e-3)
    assert_along_time(d_adt.mT[:, 1:], [4 * t * (300 - t) for t in range(1, 300)], 4e-3)


@pytest.mark.parametrize("schedule", GEMM_SCHEDULE)
@pytest.mark.parametrize("kernel", ["ssd", "mamba3"])
def test_initial_states_in_a_packed_batch(harness, kernel, schedule):
    arguments = recurrence(kernel, torch.ones(1, 8, 4))
    arguments["h0"] = torch.tensor([8.0, 16.0])[:, None, None, None].repeat(1, 1, 4, 16)
    arguments["cu_seqlens"] = problems.cu_seqlens([3, 5])
    y = readout(kernel, harness.run(harness.load(kernel, schedule), arguments))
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


def test_absent_optionals_of_a_mamba3_step(harness):
    arguments = without(one_step(torch.ones(1, 4), state=4), "mimo_v mimo_o")
    y = harness.run(harness.load("mamba3_step"), arguments)["y_ranks"]
    assert_along_time(y.flatten(2), [3], 2e-5)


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


def test_small_step_of_a_head_has_f32_accuracy(harness):
    """A GEMM rounds the step in the input's term to tf32, but no GEMM touches the decay."""
    arguments = recurrence("ssd", torch.zeros(1, 1, 4), dt=-10, rate=-2e4)
    arguments |= {"dt_softplus": True, "h0": state_of("ssd", 1.0)}
    h_last = harness.run(harness.load("ssd"), arguments)["h_last"]
    assert_along_time(h_last.flatten(2).log() / -2e4, [math.log1p(math.exp(-10))], 2e-6)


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
        *((kernel, None) for kernel in ["selective_states", *CHUNKED]),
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
