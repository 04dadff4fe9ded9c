"""What `FlopCounterMode` counts for a call: the arithmetic of one step at a time."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from . import _forms, _tracing


def _count(form: str, read: Sequence[Tensor], *rest: Any, out_val: Any = None) -> int:
    *written, integers, floats = rest
    program, values, _ = _forms.decode(form, read, written[0] if written else (), integers + floats)
    results = [out_val] if isinstance(out_val, Tensor) else out_val or []
    tensors = dict(zip(program.signature.outputs, results, strict=False))
    tensors = {name: each for name, each in tensors.items() if each.is_floating_point()}
    tensors |= {name: each for name, each in values.items() if isinstance(each, Tensor)}
    extents = _tracing.example_extents(program, tensors)
    return round(
        sum(
            term["count"] * math.prod(extents.get(a, 1) ** n for a, n in term["powers"].items())
            for term in _tracing.describe(program, values)["flops"]
            if all(extents.get(axis, 1) for axis in term["powers"])
        )
    )


def register(operator: Any) -> None:
    register_flop_formula(operator, get_raw=True)(_count)
