"""Mamba-2's scan."""

import pytest
import torch

import problems
import reference
from harness import BF16, F16, F32, SIZES, typical, without

KERNEL = "ssd"
gpu = pytest.mark.gpu


def as_deployed(dtype, **sizes):
    arguments = without(typical(KERNEL, dtype, **sizes), "z h0")
    return problems.with_broadcast(KERNEL, arguments, D="p")


@pytest.mark.parametrize(
    ("p", "n", "dtype"),
    [
        (64, 128, BF16),
        (80, 96, BF16),
        (3, 5, F32),
        *(pytest.param(*sizes, BF16, marks=gpu) for sizes in [(32, 128), (32, 64), (80, 128)]),
        *(pytest.param(p, 256, BF16, marks=gpu) for p in (64, 128, 256)),
        pytest.param(64, 128, F16, marks=gpu),
        pytest.param(64, 128, F32, marks=gpu),
    ],
    ids=lambda value: str(value).removeprefix("torch."),
)
def test_shapes(harness, p, n, dtype):
    b, t, h = (2, 331, 4) if harness.on_gpu else (1, 140, 2)
    harness.check(KERNEL, as_deployed(dtype, b=b, t=t, h=h, p=p, n=n))


@pytest.mark.compiled
def test_a_tile_refilled_within_its_iteration(harness):
    """An A100's shared memory has room for only one chunk of C."""
    arguments = as_deployed(BF16, b=1, t=203, h=2, p=64, n=128)
    harness.check(KERNEL, arguments, schedule="serial", arch="sm_80")


@pytest.mark.parametrize(
    ("p", "n", "g"), [(64, 96, 8), (80, 256, 8), (32, 256, 2), (64, 64, 1), (128, 64, 2)]
)
def test_shapes_of_nemotron_and_falcon(harness, p, n, g):
    harness.check(KERNEL, as_deployed(BF16, b=1, t=70, h=8, g=g, p=p, n=n))


def test_no_optionals(harness):
    arguments = problems.make(KERNEL, SIZES[KERNEL], BF16)
    harness.check(KERNEL, arguments, outputs={"h_last": None})


def test_groups(harness):
    for h, g in [(6, 2), (3, 3), (5, 1), (16, 8)]:
        harness.check(KERNEL, typical(KERNEL, BF16, b=2, t=20, h=h, g=g))


def test_step_is_clamped(harness):
    harness.check(KERNEL, typical(KERNEL, BF16) | dict(dt_min=0.01, dt_max=0.03))


def test_one_long_sequence_with_weak_decay(harness):
    """With no `D`, and little forgotten, a wrong carry shows."""
    arguments = typical(KERNEL, BF16, b=1, h=2, t=9001 if harness.on_gpu else 700)
    arguments["D"].zero_()
    arguments["A"] /= 300
    harness.check(KERNEL, arguments)


@gpu
def test_more_heads_than_processors(harness):
    harness.check(KERNEL, as_deployed(BF16, b=9, t=70, h=32, g=1, p=64, n=128))


def with_resets(arguments):
    return arguments | {"resets": (torch.rand(arguments["x"].shape[:2]) < 0.1).int()}


def test_resets(harness):
    harness.check(KERNEL, with_resets(typical(KERNEL, BF16, t=150)))


def test_decoding_continues_a_prefill(harness):
    whole = problems.make(KERNEL, SIZES[KERNEL])
    prefill, rest = (problems.part(KERNEL, whole, t=each) for each in (slice(34), slice(34, None)))
    rest["dt"] = rest["dt"][..., None].expand_as(rest["x"])
    rest["state"] = harness.run(harness.load(KERNEL), prefill)["h_last"]
    rest["A"] = rest["A"][:, None, None].expand(rest["state"].shape[1:])
    results = harness.run(harness.load("state_update"), rest)
    expected = reference.forward(KERNEL, whole)
    assert reference.error(results["y"], expected["y"][:, 34:]) <= 2e-3
    assert reference.error(results["state"], expected["h_last"]) <= 2e-3


@pytest.mark.gradient
class TestGradients:
    @pytest.mark.parametrize(
        ("p", "n"), [(64, 128), *(pytest.param(*each, marks=gpu) for each in [(80, 96), (64, 256)])]
    )
    def test_shapes(self, harness, p, n):
        b, t, h = (2, 331, 4) if harness.on_gpu else (1, 140, 2)
        harness.check_gradients(KERNEL, as_deployed(BF16, b=b, t=t, h=h, p=p, n=n), seeded=["y"])

    def test_clamped_step(self, harness):
        harness.check_gradients(KERNEL, typical(KERNEL, BF16) | dict(dt_min=0.01, dt_max=0.03))

    def test_resets(self, harness):
        harness.check_gradients(KERNEL, with_resets(typical(KERNEL, BF16, t=150)))

    def test_strong_decay(self, harness):
        arguments = typical(KERNEL, BF16, t=150)
        arguments["dt"][:, ::9] = 30
        harness.check_gradients(KERNEL, arguments)

    @gpu
    def test_65536_steps(self, harness):
        """One period repeats, so the reference needs only three.

        Nothing outlasts a period, so each one between adds to `d_A` what the second does.
        """
        period, count = 512, 128
        one = without(typical(KERNEL, BF16, b=1, t=period, h=2), "h0")
        one["A"].clamp_(max=-2)
        one["d_y"] = torch.randn_like(one["x"])

        def repeated(times):
            steps = {k: v for k, v in one.items() if "t" in problems.axes(KERNEL, k) or k == "d_y"}
            return one | {name: torch.cat([each] * times, 1) for name, each in steps.items()}

        def right(times):
            arguments = repeated(times)
            seeds = {"d_y": arguments.pop("d_y")}
            return reference.backward(KERNEL, arguments, seeds)

        two, three = right(2), right(3)
        actual = harness.run(harness.load(KERNEL).backward, repeated(count))
        for name in ("d_A", "d_dt_bias"):
            expected = two[name] + (count - 2) * (three[name] - two[name])
            assert reference.error(actual[name], expected) <= 2e-2, name
        for name in ("d_dt", "d_x", "d_B", "d_C"):
            first, middle, last = three[name].split(period, 1)
            expected = torch.cat([first, *[middle] * (count - 2), last], 1)
            assert reference.error(actual[name], expected) <= 2e-2, name


@pytest.mark.parametrize("kernel", ["ssd", "delta_rule"])
def test_exact_gemms_have_the_accuracy_of_f32(harness, kernel):
    arguments = typical(kernel, F32, b=1, t=70, h=2, p=64)
    expected = reference.forward(kernel, arguments)
    for name, actual in harness.run(harness.load(kernel, "exact"), arguments).items():
        assert reference.error(actual, expected[name]) <= 2e-5
