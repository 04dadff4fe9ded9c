"""Times calls on a GPU, without host time and without help from the L2 cache."""

import functools
import gc
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

ROTATED_BYTES = 300e6
_TIMED_US, _FEWEST_REPLAYS, _MOST_REPLAYS = 30e3, 3, 50

Inputs = TypeVar("Inputs")


def _replay_us(replay: Callable[[], object], replays: int) -> float:
    timer = functools.partial(torch.cuda.Event, enable_timing=True)
    events = [timer() for _ in range(replays + 1)]
    # The GPU is still busy with this one when the timed replays are queued.
    replay()
    events[0].record()
    for event in events[1:]:
        replay()
        event.record()
    torch.cuda.synchronize()
    times = [float(start.elapsed_time(end)) for start, end in itertools.pairwise(events)]
    return 1e3 * statistics.median(times)


@functools.cache
def _larger_than_l2() -> torch.Tensor:
    return torch.empty(2**30, dtype=torch.uint8, device="cuda")


def cold_us(call: Callable[[], object], repeats: int) -> list[float]:
    """Each call follows a write that empties L2, and lasts until the host has queued the call."""
    timer = functools.partial(torch.cuda.Event, enable_timing=True)
    events = [(timer(), timer()) for _ in range(repeats)]
    for start, end in events:
        _larger_than_l2().zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return [1e3 * float(start.elapsed_time(end)) for start, end in events]


class Timer:
    """Successive graphs share their memory, since allocating it takes longer than the timing."""

    def __init__(self) -> None:
        self._graph: torch.cuda.CUDAGraph | None = None

    def make_room(self) -> None:
        """Returns PyTorch's spare memory once there is much, which a capture cannot do itself."""
        if torch.cuda.memory_reserved() > torch.cuda.get_device_properties(0).total_memory / 3:
            self._graph = None
            torch.cuda.empty_cache()

    def device_us(
        self, call: Callable[[Inputs], object], sets: Sequence[Inputs], fit_in_l2: bool = False
    ) -> float:
        """The median time of one call, in replays of a CUDA graph that makes one for each set."""
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(_capturing_stream()):
            graph.capture_begin(pool=self._graph.pool() if self._graph else None)
            try:
                # While the results live, no call can write where the previous one did.
                results = [call(inputs) for inputs in sets]
            finally:
                graph.capture_end()
        self._graph = graph
        replays = int(_TIMED_US / _replay_us(graph.replay, 1))
        replays = min(max(replays, _FEWEST_REPLAYS), _MOST_REPLAYS)
        if fit_in_l2:
            return statistics.median(cold_us(graph.replay, replays)) / len(results)
        return _replay_us(graph.replay, replays) / len(results)


@functools.cache
def _capturing_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def host_us(call: Callable[[], object]) -> float:
    """The median time that an eager call keeps the host busy."""
    times = []
    for _ in range(300):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    torch.cuda.synchronize()
    return 1e6 * statistics.median(times)


def peak_mb(call: Callable[[], object]) -> float:
    """The most memory that a call holds beyond its inputs."""
    gc.collect()  # Earlier tensors that were freed during the call would hide its own.
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def copy_tb_per_s() -> float:
    """Bytes read and written by a large copy."""
    source, target = torch.empty(2, 2**28, device="cuda")
    # A graph would send it through the slower copy engine.
    return 2.0 * 4 * len(source) / _replay_us(lambda: target.copy_(source), 20) / 1e6
