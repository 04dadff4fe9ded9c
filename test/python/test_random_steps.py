"""Random steps of scalar states, traced, against the same Python in a loop over tensors."""

import random
from typing import Annotated

import pytest
import torch

from loops import error
from ssm_kernels import language as sl

Signal = Annotated[sl.Value, "b t c"]
STEPS = 6
# Each takes something of the states, something more, and an input. A step keeps to one list,
# since most of what the front end does is for steps that are linear.
LINEAR = [
    lambda lib, a, b, x: a * x,
    lambda lib, a, b, x: 0.5 * a - b,
    lambda lib, a, b, x: x + a / (2 + x * x),
    lambda lib, a, b, x: -a,
    lambda lib, a, b, x: lib.where(x > 0, a, b),
    lambda lib, a, b, x: lib.where(x > 0, 0.0, a + x),
    lambda lib, a, b, x: a + a,
]
TROPICAL = [
    lambda lib, a, b, x: lib.maximum(a + x, b),
    lambda lib, a, b, x: a - x,
    lambda lib, a, b, x: lib.where(x > 0, a, x),
]
OTHERS = [
    lambda lib, a, b, x: (a * b).tanh(),
    lambda lib, a, b, x: lib.logaddexp(a, x) - lib.minimum(b, x),
    lambda lib, a, b, x: x - a,
    lambda lib, a, b, x: x * x,
]


def step(lib, seed, states, inputs):
    """A result and the next states."""
    chance = random.Random(seed)
    forms = chance.choice([LINEAR, LINEAR, TROPICAL, LINEAR + TROPICAL + OTHERS])
    values, nexts = list(states), []
    for value in states:
        for _ in range(chance.randint(1, 3)):
            first = chance.choice([value, value, *values])
            value = chance.choice(forms)(lib, first, chance.choice(values + inputs), inputs[0])
            values.append(value)
        nexts.append(value + inputs[1] if chance.random() < 0.8 else inputs[1] * 2)
    return sum(nexts) + chance.choice(values + nexts) * inputs[1], nexts


@pytest.mark.parametrize("seed", range(40))
def test_every_walk_gives_the_loops_values(seed):
    count, reverse = 1 + seed % 3, seed % 5 == 0

    @sl.kernel(arch="interpreter")
    def kernel(x: Signal, y: Signal):
        states = [sl.state("c", along="t", init=i / 2, reverse=reverse) for i in range(count)]
        result, nexts = step(sl, seed, [each.clone() for each in states], [x, y])
        for state, value in zip(states, nexts, strict=True):
            state[...] = value
        return result, *map(sl.last, states)

    x, y = torch.randn(2, 2, STEPS, 3)
    states, wanted = [torch.full((2, 3), i / 2) for i in range(count)], torch.empty_like(x)
    for t in sorted(range(STEPS), reverse=reverse):
        wanted[:, t], states = step(torch, seed, states, [x[:, t], y[:, t]])
    for found, expected in zip(kernel(x, y), [wanted, *states], strict=True):
        assert error(found, expected) < 1e-5
    if not reverse:
        _, pools = kernel.prefill(x[:, :2], y[:, :2])
        _, pools = kernel.prefill(x[:, 2:3], y[:, 2:3], states=pools)
        assert error(kernel.step(pools, x[:, 3:5], y[:, 3:5])[0], wanted[:, 3:5]) < 1e-5
        assert error(kernel.step(pools, x[:, 5], y[:, 5])[0], wanted[:, 5]) < 1e-5
