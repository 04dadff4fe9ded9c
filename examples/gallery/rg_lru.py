"""Griffin's real-gated linear recurrent unit."""

from typing import Annotated

from ssm_kernels import language as sl

Signal = Annotated[sl.Value, "b t c"]


@sl.kernel
def rg_lru(x: Signal, recurrence_gate: Signal, input_gate: Signal, rate: Annotated[sl.Value, "c"]):
    log_a = -8 * sl.softplus(rate) * sl.sigmoid(recurrence_gate)
    gain = sl.sqrt(-sl.expm1(2 * log_a))
    return sl.recurrence(sl.exp(log_a), gain * sl.sigmoid(input_gate) * x, along="t")
