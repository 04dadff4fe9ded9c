"""minGRU: a GRU whose gate does not see the state."""

from typing import Annotated

from ssm_kernels import language as sl

Signal = Annotated[sl.Value, "b t c"]


@sl.kernel
def min_gru(x: Signal, gate: Signal, h0: Annotated[sl.Value, "b c"] | None = None):
    h = sl.state("c", along="t", init=h0)
    h += sl.sigmoid(gate) * (x - h)
    return h, sl.last(h)
