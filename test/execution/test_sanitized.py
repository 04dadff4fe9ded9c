"""One small call of every kernel and schedule, for sanitize.sh to run under compute-sanitizer."""

import pytest
import torch

import problems
from harness import BF16, CHUNKED, F32, SCANS, SCHEDULES, SIZES, packed, sliced, tensors, typical

pytestmark = [pytest.mark.sanitize, pytest.mark.gpu]


@pytest.mark.parametrize("kernel", list(SIZES))
def test_aligned_and_unaligned(harness, kernel):
    arguments = typical(kernel, BF16, b=2)
    harness.check(kernel, arguments)
    arguments |= {name: sliced(each, 3, offset=1) for name, each in tensors(arguments).items()}
    harness.check(kernel, arguments)


@pytest.mark.parametrize("arch", [None, "sm_80"])
@pytest.mark.parametrize("kernel", CHUNKED)
def test_tensor_cores(harness, kernel, arch):
    harness.check(kernel, typical(kernel, BF16, b=1, t=75, n=128, p=64), arch=arch)


@pytest.mark.parametrize("kernel", ["ssd", "mamba3"])
def test_packed(harness, kernel):
    harness.check(kernel, packed(kernel, [3, 0, 70], BF16, spare=5))


@pytest.mark.gradient
@pytest.mark.parametrize("kernel", CHUNKED)
def test_chunked_gradients(harness, kernel):
    harness.check_gradients(kernel, typical(kernel, BF16, b=1, t=150))


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("kernel", "decay"),
    [("linear_attention", "key_log_decay"), ("delta_rule", "log_decay"), ("rwkv7", "")],
)
def test_carries_of_gemms(harness, kernel, decay):
    sizes = dict(b=1, t=150, h=1, n=64, p=64)
    arguments = problems.make(kernel, sizes, BF16, [decay, "h0"])
    harness.check(kernel, arguments, "chunked segment=1")
    harness.check_gradients(kernel, arguments)


@pytest.mark.gradient
def test_lanes_sum_through_shared_memory(harness):
    arguments = typical("selective_scan", BF16, b=1, t=45, c=72, g=1, n=16)
    words = "serial tile.j=64 threads=n:4+j:32 chunk=8"
    harness.check_gradients("selective_scan", arguments, schedule=words)


def test_persistent_blocks(harness):
    rows = torch.cuda.get_device_properties(0).multi_processor_count + 1
    arguments = problems.make("ssd", dict(b=rows, t=70, h=1, g=1, n=32, p=64), BF16, ["h0"])
    words = "serial roles=1 ahead=104 crews=2 warps=4 chunk=32 occupancy=1 stages=2 persist=2"
    harness.check("ssd", arguments, words)


def test_bad_slots_and_parents(harness):
    arguments = typical("state_update", BF16, b=4, t=3, S=3, K=3)
    tables = dict(slots=[2, -1, 3, 0], cache_slots=[2, 0, 1, 3], parents=[[9, -5, 0]] * 4)
    harness.check("state_update", arguments | {k: torch.tensor(v) for k, v in tables.items()})


@pytest.mark.schedule
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    ("kernel", "axis"), [*((kernel, "c") for kernel in SCANS), ("linear_scan", "t")]
)
def test_schedules(harness, kernel, axis, schedule):
    arguments = typical(kernel, F32, b=1, t=600, c=8)
    harness.check(kernel, problems.with_contiguous(kernel, arguments, axis), schedule)


@pytest.mark.schedule
@pytest.mark.gradient
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("kernel", SCANS)
def test_gradients(harness, kernel, schedule):
    harness.check_gradients(kernel, typical(kernel, F32, b=1, t=300, c=8), schedule=schedule)
