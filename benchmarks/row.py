"""One call that is timed, with its floor and target in µs on an H100 80GB HBM3."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch

import problems

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
COPY_BYTES_PER_US = 3.05e6
DRAFT_TREE = [-1, 0, 0, 1, 1, 2]


@dataclass(frozen=True)
class Row:
    name: str
    kernel: str
    sizes: dict[str, int]
    floor: float
    target: float | None
    dtype: torch.dtype = F32
    present: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    unwanted: tuple[str, ...] = ()
    contiguous: str | None = None
    """The axis of stride 1, where it is not the last."""
    tied: dict[str, str] = field(default_factory=dict)
    """The axes of stride 0."""
    state_dtype: torch.dtype = F32
    narrow: tuple[str, ...] = ()
    """Gates that are stored like the activations, and not in f32."""
    lengths: tuple[int, ...] = ()
    """Those of a packed batch's sequences."""
    backward: bool = False
    summed: bool = False
    """The loss is the outputs' sum, so their gradients have stride 0."""
    has_rivals: bool = True
    example: str | None = None
    """The gallery's function that runs in the kernel's place. It has only the first output."""
    speedup: float | None = None
    """A target: how many times as fast as the fastest rival."""
    baseline: tuple[str, float] | None = None
    """A target: an earlier row, and how many times its time."""
    allowance: float = 0
    """µs that are added to that target."""
    memory_target: float | None = None
    """MB at the peak of forward and backward, beyond the inputs."""
    host_target: float | None = None

    def limits(self) -> dict[str, Any]:
        names = "floor target speedup baseline allowance memory_target host_target"
        return {name: getattr(self, name) for name in names.split()}

    def omitted(self) -> dict[str, None]:
        """The arguments that leave out the unwanted outputs."""
        return {} if self.example else dict.fromkeys(self.unwanted)

    def variant(self) -> str:
        """Rows for which this is equal are expected to share their forward's compiled code."""
        static = {axis: size for axis, size in self.sizes.items() if axis not in "btchg"}
        layout = self.contiguous, self.tied, bool(self.lengths)
        buffers = self.dtype, self.state_dtype, self.narrow, self.present, self.unwanted
        return repr((self.kernel, self.example, static, layout, buffers, self.options))

    def draw(self, device: str) -> dict[str, torch.Tensor]:
        """A fresh random set of dense inputs."""
        made = problems.make(
            self.kernel, self.sizes, self.dtype, self.present, device, **self.options
        )
        for name in made.keys() & {"state", "cache"}:
            made[name] = made[name].to(self.state_dtype)
        made |= {name: made[name].to(self.dtype) for name in self.narrow}
        return {name: each for name, each in made.items() if name not in self.options}

    def arrange(self, drawn: dict[str, torch.Tensor]) -> problems.Arguments:
        """A call's arguments: those inputs in the row's layout, its indices and its options."""
        made = problems.with_broadcast(self.kernel, drawn, **self.tied)
        device, rows = str(next(iter(drawn.values())).device), self.sizes["b"]
        if "cache" in made or self.kernel == "gdn_decode":
            made["slots"] = torch.arange(rows, dtype=torch.int32, device=device)
        if "cache" in made:
            made["parents"] = torch.tensor([DRAFT_TREE] * rows, dtype=torch.int32, device=device)
        if self.lengths:
            made["cu_seqlens"] = problems.cu_seqlens(self.lengths, device)
        if self.contiguous:
            sequences = {k: v for k, v in made.items() if "t" in problems.axes(self.kernel, k)}
            made |= problems.with_contiguous(self.kernel, sequences, self.contiguous)
        return made | self.options

    def seed(self, output: torch.Tensor) -> torch.Tensor:
        """A gradient for that output."""
        return output.new_ones(()).expand_as(output) if self.summed else torch.randn_like(output)

    def shrunk(self) -> "Row":
        """The same variant, small enough for the emulator. An odd length stays odd."""
        steps = 48 - self.sizes.get("t", 0) % 2
        most = {"b": 2, "t": steps, "c": 16, "h": 2 * self.sizes.get("g", 1)}
        sizes = {k: min(v, most.get(k, v)) for k, v in self.sizes.items()}
        return replace(self, sizes=sizes, lengths=(7, steps - 18, 11) if self.lengths else ())


def both_ways(
    row: Row, floor: float, target: float | None, memory: float | None = None
) -> list[Row]:
    """A forward row, and its forward + backward with these limits. A baseline follows suit."""
    both = replace(row, name=f"{row.name}/fb", floor=floor, target=target, backward=True)
    baseline = (f"{row.baseline[0]}/fb", row.baseline[1]) if row.baseline else None
    return [row, replace(both, baseline=baseline, memory_target=memory)]
