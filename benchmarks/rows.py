"""The shapes that are timed, with their floors and targets in µs on an H100 80GB HBM3."""

import re
from collections.abc import Iterator
from dataclasses import replace

import torch

import cliffs
import delta_rows
import families
import layer_rows
from families import DEPLOYED
from row import BF16, COPY_BYTES_PER_US, DRAFT_TREE, F16, F32, Row, both_ways

# 32,768 tokens. The last sequence is long enough to hold the sample that is checked.
MIXED_LENGTHS = (
    *(64, 3001, 517, 1290, 96, 2222, 4096, 173, 811, 1999, 345, 3600),
    *(130, 2750, 1024, 707, 71, 1533, 260, 3535, 448, 4096),
)


def _label(*parts: str) -> str:
    return "/".join(parts)


def _type(dtype: torch.dtype) -> str:
    return "bf16" if dtype is BF16 else "f32"


def _scans() -> Iterator[Row]:
    for axis, (b, t, c), forward, both in [
        ("c", (4, 4096, 1024), (66, 85), (176, 225)),
        ("c", (1, 65536, 1024), (264, 320), (705, 850)),
        ("c", (8, 2048, 24576), (1587, 1750), (4231, 4700)),
        ("t", (8, 4096, 1536), (198, 205), (529, 550)),
        ("t", (1, 1048576, 16), (66, 90), (176, 240)),
    ]:
        name = _label("linear", f"{b}x{t}x{c}", axis)
        row = Row(name, "linear_scan", dict(b=b, t=t, c=c), *forward)
        yield from both_ways(replace(row, contiguous="t" if axis == "t" else None), *both)

    for dtype, (b, t, c, n), limits, both, peer_memory in [
        (F32, (4, 4096, 128, 8), (8.6, 30), (23, 100), None),
        (F32, (1, 65536, 128, 8), (34, 100), (92, 350), 105),
        (BF16, (8, 2048, 4096, 16), (314, 380), (1240, 1800), 679),
        (BF16, (1, 32768, 2048, 16), (314, 650), (1240, 2500), None),
    ]:
        for axis in "ct":
            row = Row(
                _label("selective", f"{b}x{t}x{c}x{n}", axis),
                "selective_scan",
                dict(b=b, t=t, c=c, n=n),
                *limits,
                dtype=dtype,
                present=("D", "z", "dt_bias") if dtype is BF16 else ("D",),
                options={"dt_softplus": dtype is BF16},
                unwanted=("h_last",),
                contiguous="t" if axis == "t" else None,
            )
            yield from both_ways(row, *both, peer_memory and 1.5 * peer_memory)

    for b, t, c, n in [(4, 4096, 128, 8), (1, 65536, 128, 8), (8, 2048, 1536, 16)]:
        floor = 4 * b * t * (c * n + 2 * c + n) / COPY_BYTES_PER_US
        name = _label("states", f"{b}x{t}x{c}x{n}")
        yield Row(name, "selective_states", dict(b=b, t=t, c=c, n=n), floor, floor / 0.8)


def _decode() -> Iterator[Row]:
    heads = dict(t=1, h=64, p=64, n=128, g=8)
    base = Row("", "state_update", heads, 0, 0, BF16, ("D", "dt_bias"), {"dt_softplus": True})
    base = replace(base, tied=dict(dt="p", A="pn", D="p", dt_bias="p"))
    for state, b, floor, target in [
        (F32, 1, 2.72, 3.3),
        (F32, 64, 88.6, 95),
        (F32, 256, 354, 370),
        (BF16, 1, 2.04, 2.7),
        (BF16, 16, 11.1, 13.2),
        (BF16, 64, 44.5, 49),
        (BF16, 256, 178, 187),
    ]:
        name, sizes = _label("decode", _type(state), f"b{b}"), heads | dict(b=b)
        row = replace(base, name=name, sizes=sizes, floor=floor, target=target, state_dtype=state)
        yield replace(row, host_target=20 if b == 1 else None)

    tree = replace(
        base,
        sizes=heads | dict(b=64, t=len(DRAFT_TREE)),
        present=(*base.present, "cache"),
        options=base.options | {"write_state": False},
    )
    for state, floor, target in [(F32, 311, 345), (BF16, 157, 190)]:
        name = _label("tree", _type(state), "b64")
        yield replace(tree, name=name, floor=floor, target=target, state_dtype=state)

    # Deployed shapes, at a batch whose f32 state is 128 MB or more.
    mamba1 = replace(base, tied={}, present=(*base.present, "z"))
    for row, (h, p, n, g) in [(mamba1, (128, 64, 16, 1)), *((base, each) for each in DEPLOYED)]:
        b = -(-(2**27) // (4 * h * p * n))
        floor = 2 * 4 * b * h * p * n / COPY_BYTES_PER_US
        name = _label("deployed" if row.tied else "untied", f"{h}x{p}x{n}", f"g{g}")
        sizes = dict(b=b, t=1, h=h, p=p, n=n, g=g)
        yield replace(row, name=name, sizes=sizes, floor=floor, target=floor / 0.85)


def _packed(dense: Row) -> Row:
    sizes = dense.sizes | dict(b=1, t=sum(MIXED_LENGTHS))
    row = replace(dense, name=f"{dense.kernel}/packed", sizes=sizes, lengths=MIXED_LENGTHS)
    return replace(row, target=None, baseline=(dense.name, 1.3))


def _in_f16(bf16: Row, floor_of_both: float) -> list[Row]:
    row = replace(bf16, name=f"{bf16.name}/f16", dtype=F16, has_rivals=False)
    return both_ways(replace(row, target=None, baseline=(bf16.name, 1.15)), floor_of_both, None)


def _ssd() -> Iterator[Row]:
    for (b, t, h), (floor, target), both in [
        ((8, 4096, 32), (94, 120), (420, 750, 1.5 * 614)),
        ((1, 65536, 32), (189, 340), (840, 1700)),
        ((1, 2048, 80), (14, 40), (65, 180)),
    ]:
        row = families.ssd(f"ssd/{b}x{t}x{h}", b, t, (h, 64, 128, 1))
        row = replace(row, floor=floor, target=target)
        yield from both_ways(row, *both)
        if b > 1:
            yield _packed(row)
            yield from _in_f16(row, both[0])
            wide = replace(row, name=f"{row.name}/f32", dtype=F32, has_rivals=False)
            yield from both_ways(replace(wide, floor=191, target=450), 2 * both[0], 2500)

    for h, p, n, g in DEPLOYED:
        row = families.ssd(f"ssd/deployed/{h}x{p}x{n}/g{g}", 4, 4096, (h, p, n, g))
        yield replace(row, speedup=2)


def _mamba3() -> Iterator[Row]:
    for (b, t), forward, both in [
        ((8, 4096), (163, 250), (446, 1300)),
        ((1, 65536), (326, 1300), (891, 5000)),
    ]:
        row = families.mamba3(f"mamba3/{b}x{t}x32", "mamba3", dict(b=b, t=t, h=32, r=1), *forward)
        yield from both_ways(row, *both)
        if b > 1:
            yield _packed(row)
            yield from _in_f16(row, both[0])

    b, h = 128, 64
    for r in (1, 4):
        # The four states are read and written; the token's own tensors, once.
        states = 4 * 32 + 4 * 64 * 128 + 2 * r * 128 + 2 * 64
        floor = b * h * (2 * states + 2 * (3 * 64 + 32)) / COPY_BYTES_PER_US
        yield families.mamba3(
            f"step/r{r}/b{b}", "mamba3_step", dict(b=b, h=h, r=r), floor, floor / 0.85
        )

    sizes = dict(b=8, t=4096, h=32)
    mimo = families.mamba3("mimo/8x4096x32", "mimo_forward", sizes | dict(r=4), 375, 600)
    # 359 is the time of the backward pass's memory traffic.
    forward_only, with_backward = both_ways(mimo, 375 + 359, 3500)
    yield replace(forward_only, speedup=2)
    yield replace(with_backward, speedup=1.5)
    whole = families.mamba3("mamba3/r4/8x4096x32", "mamba3", sizes | dict(r=4), 375, 700)
    yield from both_ways(whole, 375 + 359, 4000)
    yield Row("chunk_decay/8x4096x32", "chunk_decay", sizes, 26, 35, options={"chunk": 16})


def _examples() -> Iterator[Row]:
    b, t, c = 8, 4096, 1536
    tensor_us = 4 * b * t * c / COPY_BYTES_PER_US
    # How many tensors each direction reads or writes.
    for kernel, forward, backward in [("complex_recurrence", 6, 10), ("gated_rnn", 4, 7)]:
        floor, both = forward * tensor_us, (forward + backward) * tensor_us
        row = Row(f"{kernel}/{b}x{t}x{c}", kernel, dict(b=b, t=t, c=c), floor, 1.5 * floor)
        unwanted = ("h_last",) if kernel == "gated_rnn" else ()
        yield from both_ways(replace(row, unwanted=unwanted), both, 1.5 * both)


def _gallery(rows: list[Row]) -> Iterator[Row]:
    """Written one step at a time, a recurrence costs little more than the built-in kernel."""
    examples = dict(ssd="mamba2", gla="gla", gdn="gated_deltanet", kda="kda", rwkv7="rwkv7")
    for row in rows:
        found = re.fullmatch(r"(\w+)/8x4096x\d+(/fb)?", row.name)
        if found and (example := examples.get(found[1])):
            own = replace(row, name=f"gallery/{row.name}", example=example, has_rivals=False)
            yield replace(own, target=None, memory_target=None, baseline=(row.name, 1.1))


ROWS = [*_scans(), *_examples(), *_decode(), *_ssd(), *_mamba3()]
ROWS += [*delta_rows.ROWS, *cliffs.ROWS, *layer_rows.ROWS]
ROWS += [*_gallery(ROWS)]
