"""Rows of linear attention, the delta rule and RWKV-7."""

from collections.abc import Iterator
from dataclasses import replace

from row import BF16, Row, both_ways


def _chunked() -> Iterator[Row]:
    usual = dict(b=8, t=4096, h=32, g=32, n=128, p=128)
    one_long, grouped = dict(b=1, t=65536, h=16, g=16), dict(b=1, t=8192, g=16)
    of_head, of_key = ("log_decay",), ("key_log_decay",)
    for model, kernel, decay, changes, forward, both in [
        ("gdn", "delta_rule", of_head, {}, (355, 384), (976, 2200, 1791)),
        ("gdn", "delta_rule", of_head, one_long, (355, 720), (976, 3200, 2303)),
        ("gdn", "delta_rule", of_head, grouped, (67, 220), (189, 900, 576)),
        ("kda", "delta_rule", of_key, {}, (529, 760), (1500, 4000, 5564)),
        ("gla", "linear_attention", of_key, {}, (440, 700), (1232, 3200, 4899)),
        ("retention", "linear_attention", of_head, {}, (353, 375), (972, 1800, 2156)),
        ("rwkv7", "rwkv7", (), dict(h=64, g=1, n=64, p=64), (616, 1500), (1760, 6000, 4180)),
    ]:
        sizes = usual | changes
        name = f"{model}/{sizes['b']}x{sizes['t']}x{sizes['h']}"
        row = Row(name, kernel, sizes, *forward, BF16, decay, unwanted=("h_last",))
        narrow = of_key if model in ("gla", "rwkv7") else ()
        yield from both_ways(replace(row, narrow=narrow), *both)


def _short_wave() -> Iterator[Row]:
    """A few more heads than an H100 has SMs cost their share, and not a second round."""
    sizes = dict(b=7, t=4096, h=20, g=20, n=128, p=128)
    row = Row("heads/gdn/7x4096x20", "delta_rule", sizes, 355 * 140 / 256, None, BF16)
    baseline = ("gdn/8x4096x32", 1.15 * 140 / 256)
    yield replace(row, present=("log_decay",), unwanted=("h_last",), baseline=baseline)


def _decode() -> Iterator[Row]:
    for b, floor, target in [(1, 1.4, 3.4), (64, 88.7, 92.9), (256, 355, 364)]:
        sizes = dict(b=b, t=1, h=32, g=32, n=128, p=128)
        yield Row(f"gdn/decode/b{b}", "delta_rule_step", sizes, floor, target, BF16, ("log_decay",))


ROWS = [*_chunked(), *_decode(), *_short_wave()]
