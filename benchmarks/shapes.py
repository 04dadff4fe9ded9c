"""Random shapes of `selective_scan` and `ssd`, with the heads and channels of real models."""

import random
from dataclasses import replace

import families
from row import Row, both_ways

LONGEST = 10_000
_MOST_ROWS, _MOST_ELEMENTS = 256, 2**27
# Vision Mamba, then Mamba-1, Jamba and Falcon-Mamba.
_MAMBA1_CHANNELS = [384, 768, 1536, 2048, 3072, 4096, 5120, 8192]
_VMAMBA_CHANNELS = [384, 768, 1536, 3072]
_HEADS = [*families.DEPLOYED, (32, 64, 128, 1), (80, 64, 128, 1), (128, 64, 128, 1)]


def _batch_and_length(generator: random.Random, width: int) -> tuple[int, int]:
    """Half of the lengths are uniform. Half are log-uniform, or few would be short."""
    lengths = generator.randint(1, LONGEST), round(LONGEST ** generator.random())
    t = generator.choice(lengths)
    most = min(max(_MOST_ELEMENTS // (t * width), 1), _MOST_ROWS)
    return round(most ** generator.random()), t


def _selective(generator: random.Random) -> Row:
    build, widths = families.mamba1, _MAMBA1_CHANNELS
    if generator.random() < 0.25:
        build, widths = families.vmamba, _VMAMBA_CHANNELS
    c = generator.choice(widths)
    return build(*_batch_and_length(generator, c), c, generator.choice("ct"))


def _ssd_row(b: int, t: int, heads: tuple[int, int, int, int], axis: str) -> Row:
    h, p, n, g = heads
    return families.ssd(f"ssd/{b}x{t}x{h}x{p}x{n}/g{g}/{axis}", b, t, heads, axis)


def _ssd(generator: random.Random) -> Row:
    heads = generator.choice(_HEADS)
    b, t = _batch_and_length(generator, heads[0] * heads[1])
    return _ssd_row(b, t, heads, generator.choice("pt"))


def draw(count: int, seed: int) -> list[Row]:
    """That many shapes, half of each kernel. Each is a forward row and a forward + backward."""
    generator = random.Random(seed)
    shapes: dict[str, Row] = {}
    while len(shapes) < count:
        row = _ssd(generator) if len(shapes) % 2 else _selective(generator)
        shapes.setdefault(row.name, replace(row, speedup=1))
    return [
        each for row in shapes.values() for each in both_ways(row, families.floors(row)[1], None)
    ]


def tuned_on(row: Row) -> Row:
    """Where an autotuner chooses for this row: at its model's sizes, for few tokens or many."""
    sizes = row.sizes
    b, t = (2, 512) if sizes["b"] * sizes["t"] <= 2048 else (4, 2048)
    heads = sizes["h"], sizes["p"], sizes["n"], sizes["g"]
    return replace(_ssd_row(b, t, heads, "p"), backward=True)
