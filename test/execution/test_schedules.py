"""Each schedule of a scan, pinned, meets the same bounds."""

import pytest

import problems
from harness import BF16, F32, SCHEDULES, typical

pytestmark = [pytest.mark.schedule, pytest.mark.parametrize("schedule", SCHEDULES)]
gpu = pytest.mark.gpu


def shapes(harness):
    longest = [dict(b=3, t=5001, c=36)] if harness.on_gpu else []
    return [dict(t=0), dict(b=2, t=3), dict(b=2, t=128, c=32), dict(b=1, t=1100, c=6), *longest]


def case(kernel, dtype, axis, *marks, **options):
    name = "-".join([kernel, str(dtype).removeprefix("torch."), axis, *options])
    return pytest.param(kernel, dtype, axis, options, marks=marks, id=name)


@pytest.mark.parametrize(
    ("kernel", "dtype", "axis", "options"),
    [
        case("linear_scan", F32, "c"),
        case("linear_scan", F32, "t", reverse=True),
        case("linear_scan", BF16, "c", gpu, reverse=True),
        case("linear_scan", F32, "t", gpu),
        case("selective_states", F32, "c"),
        case("selective_scan", F32, "c"),
        case("selective_scan", BF16, "t"),
    ],
)
def test_forward(harness, schedule, kernel, dtype, axis, options):
    for sizes in shapes(harness):
        arguments = problems.with_contiguous(kernel, typical(kernel, dtype, **sizes), axis)
        harness.check(kernel, arguments | options, schedule)


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("kernel", "dtype", "axis", "options"),
    [
        case("linear_scan", F32, "c"),
        case("linear_scan", F32, "t", gpu, reverse=True),
        case("selective_states", F32, "c", gpu),
        case("selective_scan", F32, "c"),
        case("selective_scan", BF16, "t", gpu),
    ],
)
def test_gradients(harness, schedule, kernel, dtype, axis, options):
    for sizes in shapes(harness):
        arguments = problems.with_contiguous(kernel, typical(kernel, dtype, **sizes), axis)
        harness.check_gradients(kernel, arguments | options, schedule=schedule)


@pytest.mark.compiled
def test_plan_names_the_pinned_schedule(harness, schedule):
    arguments = problems.with_contiguous("linear_scan", typical("linear_scan"), "c")
    assert (
        harness.load("linear_scan", schedule).plan(**harness.place(arguments)).schedule == schedule
    )
