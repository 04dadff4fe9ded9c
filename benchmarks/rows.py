"""The shapes that are timed, with their floors and targets in µs on an H100 80GB HBM3."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

import problems

F32, BF16 = torch.float32, torch.bfloat16
COPY_BYTES_PER_US = 3.05e6
DRAFT_TREE = [-1, 0, 0, 1, 1, 2]


@dataclass(frozen=True)
class Row:
    name: str
    kernel: str
    sizes: dict[str, int]
    floor: float
    target: float
    dtype: torch.dtype = F32
    present: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    unwanted: tuple[str, ...] = ()
    contiguous: str | None = None
    """The axis of stride 1, where it is not the last."""
    backward: bool = False
    memory_target: float | None = None
    """MB at the peak of forward and backward, beyond the inputs."""
    state_dtype: torch.dtype = F32
    tied_heads: bool = False

    def arguments(self, device: str) -> problems.Arguments:
        """A fresh random set."""
        made = problems.make(
            self.kernel, self.sizes, self.dtype, self.present, device, **self.options
        )
        for name in made.keys() & {"state", "cache"}:
            made[name] = made[name].to(self.state_dtype)
        if "cache" in made:
            rows = self.sizes["b"]
            made["slots"] = torch.arange(rows, dtype=torch.int32, device=device)
            made["parents"] = torch.tensor([DRAFT_TREE] * rows, dtype=torch.int32, device=device)
        if self.tied_heads:
            made = problems.with_tied_heads(made)
        if self.contiguous:
            made = with_sequences_contiguous(self.kernel, made, self.contiguous)
        return made

    def shrunk(self) -> "Row":
        """The same variant, small enough for the emulator."""
        most = {"b": 2, "t": 48, "c": 16, "h": 2 * self.sizes.get("g", 1)}
        return replace(self, sizes={k: min(v, most.get(k, v)) for k, v in self.sizes.items()})


def with_sequences_contiguous(
    kernel: str, arguments: problems.Arguments, axis: str
) -> problems.Arguments:
    """Changes the layout of what varies over time, and leaves the weights."""
    sequences = {k: v for k, v in arguments.items() if "t" in problems.axes(kernel, k)}
    return arguments | problems.with_contiguous(kernel, sequences, axis)


def _label(*parts: str) -> str:
    return "/".join(parts)


def _type(dtype: torch.dtype) -> str:
    return "bf16" if dtype is BF16 else "f32"


def _both_ways(row: Row, floor: float, target: float, memory: float | None = None) -> list[Row]:
    name = f"{row.name}/fb"
    return [
        row,
        replace(row, name=name, floor=floor, target=target, backward=True, memory_target=memory),
    ]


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
        yield from _both_ways(replace(row, contiguous="t" if axis == "t" else None), *both)

    for dtype, (b, t, c, n), limits, both, peer_memory in [
        (F32, (4, 4096, 128, 8), (8.6, 30), (23, 100), None),
        (F32, (1, 65536, 128, 8), (34, 100), (92, 350), 105),
        (BF16, (8, 2048, 4096, 16), (314, 500), (1240, 2200), 679),
        (BF16, (1, 32768, 2048, 16), (314, 750), (1240, 2800), None),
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
            yield from _both_ways(row, *both, peer_memory and 1.5 * peer_memory)

    for b, t, c, n in [(4, 4096, 128, 8), (1, 65536, 128, 8), (8, 2048, 1536, 16)]:
        floor = 4 * b * t * (c * n + 2 * c + n) / COPY_BYTES_PER_US
        name = _label("states", f"{b}x{t}x{c}x{n}")
        yield Row(name, "selective_states", dict(b=b, t=t, c=c, n=n), floor, floor / 0.8)


def _decode() -> Iterator[Row]:
    heads = dict(t=1, h=64, p=64, n=128, g=8)
    base = Row("", "state_update", heads, 0, 0, BF16, ("D", "dt_bias"), {"dt_softplus": True})
    base = replace(base, tied_heads=True)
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
        yield replace(base, name=name, sizes=sizes, floor=floor, target=target, state_dtype=state)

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
    mamba1 = replace(base, tied_heads=False, present=(*base.present, "z"))
    for row, (h, p, n, g) in [
        (mamba1, (128, 64, 16, 1)),
        (base, (24, 64, 128, 1)),
        (base, (128, 32, 128, 1)),
        (base, (128, 80, 128, 8)),
        (base, (64, 80, 96, 8)),
        (base, (256, 64, 256, 8)),
        (base, (24, 32, 64, 1)),
        (base, (32, 128, 256, 2)),
    ]:
        b = -(-(2**27) // (4 * h * p * n))
        floor = 2 * 4 * b * h * p * n / COPY_BYTES_PER_US
        name = _label("deployed" if row.tied_heads else "untied", f"{h}x{p}x{n}", f"g{g}")
        sizes = dict(b=b, t=1, h=h, p=p, n=n, g=g)
        yield replace(row, name=name, sizes=sizes, floor=floor, target=floor / 0.85)


def _chunked() -> Iterator[Row]:
    sizes = dict(b=8, t=4096, h=32)
    yield Row(
        "mimo/8x4096x32",
        "mimo_forward",
        sizes | dict(p=64, n=128, g=1, r=4, m=32),
        375,
        800,
        BF16,
        present=("mimo_o", "z", "mimo_z", "D"),
        unwanted=("h_last", "k_last"),
    )
    yield Row("chunk_decay/8x4096x32", "chunk_decay", sizes, 26, 35, options={"chunk": 16})


ROWS = [*_scans(), *_decode(), *_chunked()]
