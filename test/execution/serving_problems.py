"""Packed calls of the serving kernels, and what a float64 recurrence makes of their tokens."""

import torch

import problems
import reference

SIZES = dict(h=2, g=1, p=16, n=32)
# For each kind of state: the kernel that defines it, and the optional inputs to give.
KINDS = {
    "ssd": ("ssd", ["D", "z", "dt_bias"]),
    "gdn": ("delta_rule", ["log_decay", "A_log", "dt_bias"]),
    "kda": ("delta_rule", ["key_log_decay"]),
}


class Problem:
    def __init__(self, kind, lengths, dtype=torch.bfloat16, slots=8, **sizes):
        self.kernel, present = KINDS[kind]
        self.sizes = {**SIZES, "b": 1, "t": sum(lengths), **sizes}
        options = dict(l2_norm=True, beta_sigmoid=True, scale=0.5) if kind == "gdn" else {}
        options = dict(dt_softplus=True) if kind == "ssd" else options
        self.inputs = problems.make(self.kernel, self.sizes, dtype, present, **options)
        self.bounds = problems.cu_seqlens(lengths)
        self.pool = torch.randn(slots, *(self.sizes[axis] for axis in "hpn"))
        self.limit = reference.bound(self.kernel, self.inputs)

    def tokens(self, sequence):
        return slice(*self.bounds[sequence : sequence + 2].tolist())

    def expect(self, sequence, start=None, count=None):
        """y [t, h, p] and the state after a sequence's first `count` tokens, from `start` or 0."""
        first, end = self.tokens(sequence).start, self.tokens(sequence).stop
        steps = slice(first, end if count is None else first + count)
        given = problems.part(self.kernel, self.inputs, t=steps)
        results = reference.forward(
            self.kernel, given if start is None else {**given, "h0": start[None]}
        )
        return results["y"][0], results["h_last"][0]

    def for_decode(self):
        """The inputs with the axes that decoding gives Mamba's."""
        if self.kernel != "ssd":
            return self.inputs
        h, p, n = self.pool.shape[1:]
        shapes = dict(dt=(*self.inputs["dt"].shape, p), dt_bias=(h, p))
        spread = {name: self.inputs[name][..., None].expand(each) for name, each in shapes.items()}
        return {**self.inputs, **spread, "A": self.inputs["A"][:, None, None].expand(h, p, n)}

    def check(self, actual, expected, limit=None):
        assert reference.error(actual.cpu(), expected) <= (limit or self.limit)
