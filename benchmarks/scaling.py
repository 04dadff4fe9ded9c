#!/usr/bin/env python3
"""Times one rank's work in ssm_kernels.distributed on one GPU, and models the time on many.

No collective runs: each is replaced by this rank's own message, and modelled from its size.
"""

import argparse
import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import _checkout  # noqa: F401
import ssm_kernels
import timing
from fixture import leaves_of
from row import BF16, Row
from ssm_kernels.distributed import _exchange, _slices

# For each count of GPUs, an all-gather's assumed latency in µs and bytes a µs into each GPU.
NETWORKS = {8: (20, 300e3), 64: (100, 150e3)}
_STEPS = 32768
_HEADS = dict(h=32, g=32, n=128, p=128)
ROWS = [
    Row(name, kernel, dict(b=1, t=_STEPS, **sizes), 0, None, BF16, present)
    for name, kernel, sizes, present in [
        ("ssd", "ssd", dict(h=64, g=1, n=128, p=64), ()),
        ("gdn", "delta_rule", _HEADS, ("log_decay",)),
        ("retention", "linear_attention", _HEADS, ("log_decay",)),
        ("selective_scan", "selective_scan", dict(c=4096, g=1, n=16), ("z",)),
        ("linear_scan", "linear_scan", dict(c=4096), ()),
        ("causal_conv", "causal_conv", dict(c=4352, w=4), ("bias",)),
    ]
]


@contextlib.contextmanager
def _as_slowest_of(ranks: int, sent: list[int]) -> Iterator[None]:
    """It folds all other ranks' summaries in both directions, which no real rank must."""

    def gather(message: Tensor, group: object) -> Tensor:
        sent.append(message.nbytes)
        return message.expand(ranks, *message.shape)

    others = list(range(ranks - 1)), list(range(1, ranks))
    with (
        mock.patch.object(_exchange, "gather", gather),
        mock.patch.object(_slices, "_neighbours", return_value=others),
        mock.patch("torch.distributed.get_world_size", return_value=ranks),
    ):
        yield


def _caller(row: Row, device: str) -> Callable[[Any], None]:
    """Runs the row's function of a module."""
    arguments = row.arrange(row.draw(device))
    seeds: list[Tensor] = []

    def call(module: Any) -> None:
        leaves = leaves_of(row, arguments)
        results = getattr(module, row.kernel)(**arguments | leaves)
        y = results if isinstance(results, Tensor) else results[0]
        if row.backward:
            seeds[:] = seeds or [row.seed(y)]
            torch.autograd.grad(y, [*leaves.values()], seeds)

    return call


def _line(row: Row, timer: timing.Timer | None) -> str:
    call = _caller(row, "cuda" if timer else "cpu")
    call(ssm_kernels)
    plain = timer.device_us(call, [ssm_kernels]) if timer else 0
    cells = []
    for ranks, (latency, rate) in NETWORKS.items():
        sent: list[int] = []
        with _as_slowest_of(ranks, sent):
            call(ssm_kernels.distributed)
            megabytes = sum(sent) / 1e6
            network = sum(latency + (ranks - 1) * each / rate for each in sent)
            if timer:
                work = timer.device_us(call, [ssm_kernels.distributed])
                speedup = ranks * plain / (work + network)
                cells.append(f"{work:.0f} ({work / plain:.2f}) | {speedup:.1f}")
    name = row.name + ("/fb" if row.backward else "")
    return f"| `{name}` | {plain:.0f} | {megabytes:.2f} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", type=re.compile, metavar="REGEX")
    parser.add_argument("--dry-run", action="store_true", help="small sizes on the emulator")
    options = parser.parse_args()
    timer = None if options.dry_run else timing.Timer()
    columns = (f"work of 1 in {each} | modelled speedup" for each in NETWORKS)
    print(f"| Row | Plain call | MB sent | {' | '.join(columns)} |")
    for row in filter(lambda row: options.rows.search(row.name), ROWS):
        for backward in (False, True):
            sized = row.shrunk() if options.dry_run else row
            print(_line(replace(sized, backward=backward), timer), flush=True)


if __name__ == "__main__":
    main()
