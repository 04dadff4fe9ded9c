"""The forward pass of the three scans, under the schedule that the compiler picks."""

import pytest
import torch

import problems
from harness import BF16, F32, SCANS, SIZES, typical


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("present", [(), ("h0",)], ids=["zero", "h0"])
def test_linear_scan_with_zero_and_negative_gates(harness, present, reverse):
    for b, t, c in [(2, 70, 5), (1, 300, 64), (2, 33, 516)]:
        sizes = dict(b=b, t=t, c=c)
        arguments = problems.make("linear_scan", sizes, F32, present, reverse=reverse)
        draw = torch.rand(b, t, c)
        arguments["a"] *= torch.where(draw < 0.02, 0, torch.where(draw < 0.5, -1, 1))
        harness.check("linear_scan", arguments)


@pytest.mark.parametrize("present", ["", "D", "z dt_bias", "h0"])
def test_selective_scan_optionals(harness, present):
    arguments = problems.make("selective_scan", SIZES["selective_scan"], F32, present.split())
    harness.check("selective_scan", arguments)


def test_selective_scan_without_last_state(harness):
    harness.check("selective_scan", typical("selective_scan", BF16), outputs={"h_last": None})


def test_selective_scan_groups(harness):
    for c, g in [(2, 1), (7, 7), (15, 3), (264, 2), (256, 8)]:
        harness.check("selective_scan", typical("selective_scan", b=2, t=19, c=c, g=g))


@pytest.mark.parametrize("kernel", ["selective_states", "selective_scan"])
@pytest.mark.parametrize("n", [1, 5, 96, 256])
def test_state_sizes(harness, kernel, n):
    harness.check(kernel, typical(kernel, b=2, c=10, n=n))


def test_softplus_over_its_whole_range(harness):
    arguments = typical("selective_scan")
    arguments["dt"].uniform_(-30, 30)
    arguments["dt"][0, 3:5, 0] = torch.tensor([-200, 200])
    harness.check("selective_scan", arguments)


def test_gate_over_its_whole_range(harness):
    arguments = typical("selective_scan")
    arguments["z"].uniform_(-120, 120)
    harness.check("selective_scan", arguments)


@pytest.mark.parametrize("kernel", SCANS)
def test_one_long_sequence(harness, kernel):
    t = 9001 if harness.on_gpu else 2101
    harness.check(kernel, typical(kernel, b=1, t=t, c=4))


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", SCANS)
@pytest.mark.parametrize("axis", "ct")
def test_enough_channels_to_fill_the_card(harness, kernel, axis):
    arguments = typical(kernel, BF16, b=5, t=24, c=4104)
    harness.check(kernel, problems.with_contiguous(kernel, arguments, axis))
