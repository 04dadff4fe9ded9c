"""Many calls leak nothing, and long ones cost no more than their length says."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import problems
from harness import BF16, F32, same_bits, typical

pytestmark = [pytest.mark.gpu, pytest.mark.alone]
THREADS, CALLS = 8, 100_000
MB = 2**20


def resident_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmRSS:")[2].split()[0])


def test_100000_calls_from_8_threads(harness):
    """Each thread has its own stream, and takes turns among a few kernels."""
    cases = [
        (harness.load("linear_scan", "lookback"), typical("linear_scan", F32, t=600)),
        (harness.load("selective_scan"), typical("selective_scan", BF16)),
        (harness.load("state_update"), typical("state_update", BF16) | {"write_state": False}),
        (harness.load("ssd"), typical("ssd", BF16)),
    ]
    cases = [(kernel, harness.place(arguments)) for kernel, arguments in cases]
    expected = [next(iter(kernel(**arguments).values())) for kernel, arguments in cases]
    torch.cuda.synchronize()

    def work(stream, calls):
        with torch.cuda.stream(stream):
            for turn in range(calls // 25):
                kernel, arguments = cases[turn % len(cases)]
                results = [next(iter(kernel(**arguments).values())) for _ in range(25)]
                right = expected[turn % len(cases)].expand(25, *results[0].shape)
                assert same_bits(torch.stack(results), right)

    streams = [torch.cuda.Stream() for _ in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:

        def use_after(calls):
            list(pool.map(work, streams, [calls // THREADS] * THREADS))
            return torch.cuda.memory_allocated(), -torch.cuda.mem_get_info()[0], resident_bytes()

        before, after = use_after(4000), use_after(CALLS)
    tensors, device, host = (late - early for early, late in zip(before, after, strict=True))
    assert tensors == 0
    # 42 bytes lost a call would exceed these.
    assert device <= 4 * MB
    assert host <= 4 * MB


def cost(call):
    """The median time, and the peak of memory beyond the inputs."""
    torch.cuda.reset_peak_memory_stats()
    held, times = torch.cuda.memory_allocated(), []
    # The suite has PyTorch poison each new tensor, which is no part of a call's cost.
    torch.utils.deterministic.fill_uninitialized_memory = False
    for _ in range(5):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(4_000_000)  # The host queues the call meanwhile.
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    torch.utils.deterministic.fill_uninitialized_memory = True
    return statistics.median(times), torch.cuda.max_memory_allocated() - held


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("kernel", "dtype", "sizes"),
    [
        ("linear_scan", F32, dict(b=1, t=65536, c=1024)),
        ("selective_scan", BF16, dict(b=1, t=32768, c=2048, n=16)),
        ("ssd", BF16, dict(b=1, t=65536, h=32, p=64, n=128)),
        ("mamba3", BF16, dict(b=1, t=65536, h=32, p=64, n=128, r=1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ten_times_the_length_costs_ten_times_as_much(harness, kernel, dtype, sizes):
    loaded = harness.load(kernel)

    def forward_and_backward(t):
        arguments = problems.make(kernel, sizes | {"t": t}, dtype, device="cuda")
        leaves = [each.requires_grad_() for each in arguments.values()]

        def step():
            output = next(iter(loaded(**arguments).values()))
            return torch.autograd.grad(output, leaves, output.detach())

        assert all(each.isfinite().all() for each in step())
        return cost(step)

    short, long = forward_and_backward(sizes["t"]), forward_and_backward(10 * sizes["t"])
    torch.cuda.empty_cache()
    assert long[0] <= 12 * short[0], f"time: {short[0]:.2f} ms, then {long[0]:.2f}"
    assert long[1] <= 10.5 * short[1], f"memory: {short[1] // MB} MB, then {long[1] // MB}"
