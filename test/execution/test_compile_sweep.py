"""Every built-in kernel compiles to PTX, within the limits of docs/kernels.md. It needs no GPU.

By default this takes each kernel's extreme and a seeded sample of the rest. SSM_SWEEP=full takes
every direction, size, float type and architecture together, which needs hours. A number in
SSM_SWEEP is the seed of another sample.
"""

import itertools
import os
import random
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

pytestmark = pytest.mark.compiled

FOLDER = Path(__file__).parents[2] / "kernels"
# The first has the least shared memory.
ARCHS = ("sm_86", "sm_80", "sm_89", "sm_90a", "sm_100", "sm_120")
TYPES = ("f32", "bf16", "f16")
# Each has its least, one that is no power of two, the usual ones and its limit.
WIDTHS = (1, 16, 37, 64, 128, 256)
MIMO_SIZES = dict(n=(2, 38, 64, 128, 256), p=(1, 37, 64, 256), r=(1, 3, 8), m=(1, 19, 32, 128))


@dataclass(frozen=True)
class Kernel:
    sizes: dict[str, tuple[int, ...]]
    typed: str
    """The buffers that take the swept float type."""
    optional: str = ""
    """The words that turn on its optional parts."""
    has_backward: bool = True


MIMO_PARTS = "z={type} mimo_z=f32 mimo_o=f32 D=f32 "
MAMBA3_PARTS = MIMO_PARTS + "mimo_v=f32 norm_weight=f32 rms_norm=true "
SCAN_PARTS = "z={type} D=f32 dt_bias=f32 dt_softplus=true "
CONV_PARTS = "bias=f32 cu_seqlens=i32 silu=true "
TAPS = (2, 3, 4, 8)
MATRIX = dict(n=WIDTHS, p=WIDTHS)
WIDE_MATRIX = dict(n=WIDTHS, p=(*WIDTHS, 1024))
PACKED = "h0=f32 cu_seqlens=i32"
DELTA_PARTS = "log_decay=f32 key_log_decay=f32 A_log=f32 l2_norm=true beta_sigmoid=true "
SNAPSHOTS = "slots=i32 cu_seqlens=i32 has_initial=bool snapshot_slots=i32 snapshot_offsets=i32"
DRAFTS = "slots=i32 cu_seqlens=i32 accepted=i32 state=e4m3 state_scale=f32 seed=i64"
KERNELS = {
    "linear_scan": Kernel({}, "a x", "h0=f32 reverse=true"),
    "selective_states": Kernel(dict(n=WIDTHS), "u dt B"),
    "selective_scan": Kernel(dict(n=WIDTHS), "u dt B C", SCAN_PARTS + "h0=f32"),
    "selective_scan_packed": Kernel(
        dict(n=WIDTHS), "u dt B C", SCAN_PARTS + "resets=i32 reverse=true " + PACKED
    ),
    "causal_conv": Kernel(dict(w=TAPS), "x", CONV_PARTS + "x0={type} seq_idx=i32 mask=i32"),
    "causal_conv_prefill": Kernel(
        dict(w=TAPS),
        "state x",
        CONV_PARTS + "slots=i32 has_initial=i32 snapshot_slots=i32 snapshot_offsets=i32",
        has_backward=False,
    ),
    "causal_conv_step": Kernel(
        dict(w=TAPS, held=(7, 16, 256)),
        "state x",
        CONV_PARTS + "slots=i32 accepted=i32 cache={type} parents=i32",
        has_backward=False,
    ),
    "gated_norm": Kernel(dict(c=(1, 37, 128, 5120, 32768)), "x", "z={type} bias=f32"),
    "state_update": Kernel(
        dict(n=WIDTHS, p=WIDTHS),
        "state x dt B C",
        SCAN_PARTS + "slots=i32 cache={type} cache_slots=i32 parents=i32",
        has_backward=False,
    ),
    "chunk_decay": Kernel(dict(chunk=WIDTHS), "adt"),
    "ssd": Kernel(
        dict(n=WIDTHS, p=WIDTHS), "x dt B C", SCAN_PARTS + "h0=f32 cu_seqlens=i32 resets=i32"
    ),
    "mimo_forward": Kernel(MIMO_SIZES, "q k v trap", MIMO_PARTS),
    "mamba3": Kernel(
        MIMO_SIZES,
        "q k v trap angles",
        MAMBA3_PARTS + "angle0=f32 h0=f32 k0={type} v0={type} cu_seqlens=i32",
    ),
    "mamba3_step": Kernel(
        MIMO_SIZES,
        "q k v trap angles k_state v_state",
        MAMBA3_PARTS + "slots=i32",
        has_backward=False,
    ),
    "linear_attention": Kernel(WIDE_MATRIX, "q k v", "key_log_decay=f32 " + PACKED),
    "delta_rule": Kernel(WIDE_MATRIX, "q k v beta", DELTA_PARTS + PACKED),
    "rwkv7": Kernel(MATRIX, "q k v key_log_decay read write", PACKED),
    "linear_attention_step": Kernel(
        WIDE_MATRIX, "state q k v", "key_log_decay=f32 slots=i32", False
    ),
    "delta_rule_step": Kernel(WIDE_MATRIX, "state q k v beta", DELTA_PARTS + "slots=i32", False),
    "ssd_prefill": Kernel(MATRIX, "x dt B C", SCAN_PARTS + SNAPSHOTS, False),
    "ssd_decode": Kernel(MATRIX, "state x dt B C", SCAN_PARTS + DRAFTS, False),
    "delta_rule_prefill": Kernel(WIDE_MATRIX, "q k v beta", DELTA_PARTS + SNAPSHOTS, False),
    "delta_rule_decode": Kernel(WIDE_MATRIX, "state q k v beta", DELTA_PARTS + DRAFTS, False),
    "rwkv7_step": Kernel(MATRIX, "state q k v key_log_decay read write", "slots=i32", False),
}


@dataclass(frozen=True)
class Variant:
    kernel: str
    backward: bool
    sizes: tuple[str, ...]
    type: str
    arch: str
    optional: bool

    def __str__(self) -> str:
        direction = "backward" if self.backward else "forward"
        parts = "all" if self.optional else "bare"
        return "-".join([self.kernel, direction, *self.sizes, self.type, self.arch, parts])

    def flags(self) -> list[str]:
        kernel = KERNELS[self.kernel]
        words = [*self.sizes, *(f"{name}={self.type}" for name in kernel.typed.split())]
        if self.optional:
            words += kernel.optional.format(type=self.type).split()
        direction = ["--backward"] if self.backward else []
        return [*(f"-D{word}" for word in words), *direction, "--arch", self.arch]


def list_sizes(kernel: Kernel) -> Iterator[tuple[str, ...]]:
    """The largest come last."""
    for extents in itertools.product(*kernel.sizes.values()):
        sizes = dict(zip(kernel.sizes, extents, strict=True))
        if "m" not in sizes or 2 * sizes["m"] <= sizes["n"]:
            yield tuple(f"{axis}={extent}" for axis, extent in sizes.items())


def list_passes() -> Iterator[tuple[str, bool]]:
    for name, kernel in KERNELS.items():
        yield name, False
        if kernel.has_backward:
            yield name, True


def list_all() -> Iterator[Variant]:
    for name, backward in list_passes():
        kernel = KERNELS[name]
        parts = (False, True) if kernel.optional else (False,)
        for rest in itertools.product(list_sizes(kernel), TYPES, ARCHS, parts):
            yield Variant(name, backward, *rest)


def list_sample(seed: int) -> Iterator[Variant]:
    """Each pass at its extreme and at a drawn size. Types and architectures take turns."""
    draw = random.Random(seed)
    types = itertools.cycle(draw.sample(TYPES[1:], len(TYPES) - 1))
    archs = itertools.cycle(draw.sample(ARCHS[1:], len(ARCHS) - 1))
    for name, backward in list_passes():
        *smaller, largest = list_sizes(KERNELS[name])
        yield Variant(name, backward, largest, TYPES[0], ARCHS[0], bool(KERNELS[name].optional))
        sizes = draw.choice(smaller or [largest])
        yield Variant(name, backward, sizes, next(types), next(archs), optional=False)


CHOICE = os.environ.get("SSM_SWEEP") or "0"
VARIANTS = list(list_all() if CHOICE == "full" else list_sample(int(CHOICE)))


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_variant_compiles(variant):
    tool = Path(os.environ["SSM_LIBRARY_DIR"], "..", "bin", "ssm-compile")
    command = [tool, FOLDER / f"{variant.kernel}.mlir", *variant.flags(), "--emit", "ptx"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, f"{' '.join(map(str, command))}\n{finished.stderr}"
    assert f".target {variant.arch}" in finished.stdout
    assert f".entry {variant.kernel}" in finished.stdout


def test_sweep_reaches_the_limits_of_every_kernel():
    texts = {file.stem: file.read_text() for file in FOLDER.glob("*.mlir")}
    del texts["prelude"]
    assert texts.keys() == KERNELS.keys()
    for name, text in texts.items():
        # An option that sets an axis stands for it.
        declared = re.findall(r"ssm\.axis (?:\w+ = %)?(\w+) max (\d+)", text)
        *_, largest = list_sizes(KERNELS[name])
        assert set(largest) == {f"{axis}={limit}" for axis, limit in declared}, name
        assert KERNELS[name].has_backward == ("inout " not in text), name
