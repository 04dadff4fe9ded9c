"""Outputs with a row for each sequence, whose values do not depend on the sequence."""

import pytest
import torch

import problems
import ssm_kernels

FILL = """
ssm.kernel @fill(
    in %w[c], in %x[b, t, c], in %cu_seqlens[bounds] : int,
    out %rows[seq, c] : f32, out %twos[seq] : f32) {
  ssm.sequences seq in [b, t] at %cu_seqlens
  %weight = ssm.load %w
  ssm.store %weight, %rows
  %two = arith.constant 2.0 : f32
  ssm.store %two, %twos
}
"""
TOTAL = """
ssm.kernel @total(
    in %unused[seq, c], in %x[b, t, c], in %cu_seqlens[bounds] : int, out %sums[seq, c] : f32) {
  ssm.sequences seq in [b, t] at %cu_seqlens
  %step = ssm.load %x
  %sum = ssm.reduce add %step over [t]
  ssm.store %sum, %sums
}
"""
BATCH = {"x": torch.ones(1, 20, 3), "cu_seqlens": problems.cu_seqlens([3, 0, 6, 6, 5])}


def load(folder, source, schedule=None):
    path = folder / "kernel.mlir"
    path.write_text(source)
    return ssm_kernels.load(path, schedule=schedule)


@pytest.mark.parametrize("schedule", [None, "tile.seq=2"])
def test_every_row_is_written(harness, tmp_path, schedule):
    arguments = BATCH | {"w": torch.tensor([1.0, 2.0, 3.0])}
    outputs = {"rows": torch.empty(5, 3), "twos": torch.empty(5)}
    results = harness.run(load(tmp_path, FILL, schedule), arguments, outputs)
    assert results["rows"].tolist() == [[1, 2, 3]] * 5
    assert results["twos"].tolist() == [2] * 5


@pytest.mark.gradient
def test_an_unused_state_has_a_gradient_of_zero(harness, tmp_path):
    arguments = BATCH | {"unused": torch.ones(5, 3), "d_sums": torch.ones(5, 3)}
    backward = load(tmp_path, TOTAL).backward
    results = harness.run(backward, arguments, {"d_unused": torch.empty(5, 3)})
    assert results["d_unused"].tolist() == [[0, 0, 0]] * 5
