"""Rows beside the headline ones: odd lengths, other layouts, uneven batches and users' kernels."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace

import families
from row import BF16, COPY_BYTES_PER_US, F32, Row, both_ways

_HEADS = (32, 64, 128, 1)


def _under(prefix: str, row: Row) -> Row:
    """A row whose target does not involve a rival."""
    return replace(row, name=f"{prefix}/{row.name}", has_rivals=False)


def _states_us(row: Row) -> float:
    """The time to move the last states of a packed `ssd` once."""
    return 4 * len(row.lengths) * row.sizes["h"] * 64 * 128 / COPY_BYTES_PER_US


def _shapes() -> Iterator[Row]:
    for row, floor, target, target_of_both in [
        (families.mamba1(8, 1001, 1536, "t"), 57, 150, 850),
        (families.mamba1(128, 197, 384, "t"), 45, 120, 650),
        (families.vmamba(128, 49, 3072, "t"), 77, 130, 500),
        (families.vmamba(64, 3136, 384, "t"), 309, 352, 1200),
    ]:
        row = replace(row, name=f"cliff/{row.name}", floor=floor, target=target)
        yield from both_ways(row, families.floors(row)[1], target_of_both)

    yield replace(_under("cliff", families.linear(32, 197, 768, "t")), floor=9.6, target=20)
    row = replace(_under("cliff", families.linear(4, 4097, 1001, "c", F32)), floor=65, target=85)
    yield from both_ways(row, families.floors(row)[1], 225)

    bounds = [0, *sorted(random.Random(0).sample(range(1, 16384), 399)), 16384]
    lengths = tuple(end - start for start, end in itertools.pairwise(bounds))
    row = families.ssd("cliff/ssd/1x16384x64/400", 1, 16384, (64, 64, 128, 1))
    row = replace(row, floor=368, target=480, lengths=lengths, unwanted=())
    # Five tensors like `x`, and the states and their gradients.
    yield from both_ways(row, 2.5 * families.floors(row)[0] + 2 * _states_us(row), 2000)


def _lengths() -> Iterator[Row]:
    """A length costs little more than the next multiple of 64, in either layout."""

    def scans(t: int) -> Iterator[Row]:
        yield from (families.linear(16, t, 1536, axis) for axis in "ct")
        yield from (families.mamba1(8, t, 1536, axis) for axis in "ct")
        yield from (families.ssd(f"ssd/16x{t}x32/{axis}", 16, t, _HEADS, axis) for axis in "pt")

    for even, odd in zip(scans(1024), scans(1001), strict=True):
        even = _under("length", even)
        for row in even, replace(_under("length", odd), baseline=(even.name, 1.3)):
            yield from both_ways(row, families.floors(row)[1], None)


def _summed() -> Iterator[Row]:
    """A gradient of stride 0 costs no more than a dense one."""
    scans = [families.mamba1(8, 2048, 4096, axis) for axis in "ct"]
    for dense in *scans, families.ssd("ssd/8x4096x32", 8, 4096, _HEADS):
        row = replace(_under("summed", dense), summed=True, baseline=(dense.name, 1))
        yield both_ways(row, families.floors(row)[1], None)[1]


def _uneven() -> Iterator[Row]:
    """One long sequence among short ones costs little more than one of them all."""
    generator = random.Random(0)
    short = [generator.randint(1, 127) for _ in range(64)]
    # The long one ends within the sample that is checked.
    lengths = (*short[:-3], 65536 - sum(short), *short[-3:])

    def packed(dense: Row) -> Row:
        return replace(_under("uneven", dense), lengths=lengths, baseline=(dense.name, 1.3))

    row = packed(families.ssd("ssd/1x65536x32", 1, 65536, _HEADS))
    states = _states_us(row)
    row = replace(row, unwanted=(), floor=189 + states, allowance=states)
    forward, both = both_ways(row, 840, None)
    yield from (forward, replace(both, allowance=2 * states))
    row = families.mamba3("mamba3/1x65536x32", "mamba3", dict(b=1, t=65536, h=32, r=1), 326, None)
    yield from both_ways(packed(row), 891, None)


def _user(kernel: str, sizes: dict[str, int], floor: float, target: float | None) -> Row:
    name = f"user/{kernel}/{'x'.join(str(sizes[axis]) for axis in 'btchj' if axis in sizes)}"
    unwanted = ("h_last",) if kernel == "rglru" else ()
    return Row(name, kernel, sizes, floor, target, BF16, unwanted=unwanted)


def _users() -> Iterator[Row]:
    """The files under kernels/."""
    tokens = dict(b=8, t=4096)
    channels, heads = tokens | dict(c=2560), tokens | dict(zip("hpng", _HEADS, strict=True))
    for kernel, sizes, forward, both in [
        ("rglru", channels, (223, 270), (613, 800)),
        ("mingru", channels, (167, 205), (445, 560)),
        ("lse", channels, (167, 205), (445, 560)),
        ("conv", channels | dict(k=4), (111, 125), (279, 360)),
        ("lru", tokens | dict(c=1024, z=2), (89, 135), (223, 450)),
        ("bidir", dict(b=32, t=3136, c=384, n=16), (180, 550), (711, 3000)),
        ("mlstm", tokens | dict(h=16, n=128, p=128), (180, 400), (494, 2200)),
        ("mixer", heads | dict(k=4), (140, 600), (375, 3000)),
    ]:
        yield from both_ways(_user(kernel, sizes, *forward), *both)

    carry = replace(_user("ssd_carry", heads, 97, None), baseline=("ssd/8x4096x32", 1.15))
    yield from both_ways(carry, 420, None)
    yield _user("viterbi", dict(b=1024, t=1024, i=32, j=32), 75, 800)
    yield _user("gdn_decode", dict(b=256, h=32, g=16, n=128, p=128), 356, 370)
    for kernel, model, floor, floor_of_both in [
        ("gla_scan", "gla", 440, 1232),
        ("gdn_step", "gdn", 355, 976),
    ]:
        row = _user(kernel, tokens | dict(h=32, n=128, p=128), floor, None)
        yield from both_ways(
            replace(row, baseline=(f"{model}/8x4096x32", 1.1)), floor_of_both, None
        )


ROWS = [*_shapes(), *_lengths(), *_summed(), *_uneven(), *_users()]
