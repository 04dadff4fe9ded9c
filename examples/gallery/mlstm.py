"""xLSTM's matrix memory, with its normaliser and its stabiliser."""

from typing import Annotated

from ssm_kernels import language as sl

Keys, Values = Annotated[sl.Value, "b t h n"], Annotated[sl.Value, "b t h p"]
Gates = Annotated[sl.Value, "b t h"]


@sl.kernel
def mlstm(q: Keys, k: Keys, v: Values, i: Gates, f: Gates):
    m = sl.state(along="t")
    C = sl.state("n p", along="t")
    norm = sl.state("n", along="t")
    kept = m + sl.logsigmoid(f)
    m = sl.maximum(kept, i)
    forget, write = sl.exp(kept - m), sl.exp(i - m)
    C = forget * C + write * k * v
    norm = forget * norm + write * k
    q = q * sl.extent("n") ** -0.5
    return (q * C).sum("n") / sl.maximum((q * norm).sum("n").abs(), sl.exp(-m))
