"""Values with a row for each sequence, beside those that do not depend on the sequence."""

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
OVER_STEPS = """
ssm.kernel @over_steps(
    in %w[], in %x[b, t, c], in %cu_seqlens[bounds] : int, out %y[seq, c] : f32) {
  ssm.sequences seq in [b, t] at %cu_seqlens
  %weight = ssm.load %w
  %step = ssm.load %x
  %sum = ssm.contract %weight, %step over [t]
  ssm.store %sum, %y
}
"""
INTO_STEPS = """
ssm.kernel @into_steps(
    in %w[c], in %row[seq, c], in %x[b, t, c], in %cu_seqlens[bounds] : int, out %y[b, t] : f32) {
  ssm.sequences seq in [b, t] at %cu_seqlens
  %weight = ssm.load %w
  %own = ssm.load %row
  %step = ssm.load %x
  %start = ssm.reduce add %step over [c]
  %sum = ssm.contract %weight, %own over [c] into %start
  ssm.store %sum, %y
}
"""
RUNNING = """
ssm.kernel @running(
    in %a[b, t, c], in %x[b, t, c], in %cu_seqlens[bounds] : int, out %y[b, t, c] : f32) {
  ssm.sequences seq in [b, t] at %cu_seqlens
  %decay = ssm.load %a
  %step = ssm.load %x
  %h, %last = ssm.recurrence along t (%decay, %step)
  %g, %first = ssm.recurrence along t reverse (%decay, %h)
  ssm.store %g, %y
}
"""
ENERGY = """
ssm.kernel @energy(
    in %k[b, t, n], in %v[b, t, p], in %cu_seqlens[bounds] : int, out %y[b, t] : f32) {
  ssm.axis n max 16
  ssm.axis p max 16
  ssm.sequences seq in [b, t] at %cu_seqlens
  %key = ssm.load %k
  %value = ssm.load %v
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %o, %S = ssm.mimo_chunk along t reverse keys [n] values [p] ranks [] (%key, %key, %value)
      log_decay(%zero) weight(%one) self_weight(%one) like %v
  %total = ssm.reduce add %S over [n, p]
  %step = ssm.reduce add %o over [p]
  %both = arith.addf %step, %total : f32
  ssm.store %both, %y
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


UNEVEN = [3, 0, 170, 16, 17, 1]


@pytest.mark.parametrize("schedule", ["chunked chunk=8 segment=2", "chunked chunk=4 waves=1"])
def test_scans_of_sequences_that_are_cut(harness, tmp_path, schedule):
    x = torch.randint(-2, 3, (1, sum(UNEVEN), 3)).float()
    arguments = {"a": torch.ones_like(x), "x": x, "cu_seqlens": problems.cu_seqlens(UNEVEN)}
    y = harness.run(load(tmp_path, RUNNING, schedule), arguments)["y"]
    sums = [each.cumsum(1).flip(1).cumsum(1).flip(1) for each in x.split(UNEVEN, 1)]
    assert torch.equal(y, torch.cat(sums, 1))


def test_every_segment_sees_the_last_state(harness, tmp_path):
    k, v = torch.randint(-1, 2, (2, 1, sum(UNEVEN), 16)).float()
    arguments = {"k": k, "v": v, "cu_seqlens": problems.cu_seqlens(UNEVEN)}
    y = harness.run(load(tmp_path, ENERGY, "chunked chunk=16 segment=2"), arguments)["y"]
    pieces = zip(k[0].split(UNEVEN), v[0].split(UNEVEN), strict=True)
    expected = [((k @ k.T).triu() @ v).sum(1) + (k.T @ v).sum() for k, v in pieces]
    assert torch.equal(y[0], torch.cat(expected))


@pytest.mark.gradient
def test_an_unused_state_has_a_gradient_of_zero(harness, tmp_path):
    arguments = BATCH | {"unused": torch.ones(5, 3), "d_sums": torch.ones(5, 3)}
    backward = load(tmp_path, TOTAL).backward
    results = harness.run(backward, arguments, {"d_unused": torch.empty(5, 3)})
    assert results["d_unused"].tolist() == [[0, 0, 0]] * 5


@pytest.mark.gradient
def test_a_weight_of_a_sum_over_steps_counts_each_step_once(harness, tmp_path):
    rows = torch.arange(15.0).view(5, 3)
    backward = load(tmp_path, OVER_STEPS).backward
    arguments = BATCH | {"w": torch.tensor(2.0), "d_y": rows}
    results = harness.run(backward, arguments, {"d_w": torch.empty(())})
    assert results["d_w"] == BATCH["cu_seqlens"].diff().float() @ rows.sum(1)


@pytest.mark.gradient
def test_a_weight_of_a_sum_into_steps_counts_each_step_once(harness, tmp_path):
    rows = torch.arange(15.0).view(5, 3)
    backward = load(tmp_path, INTO_STEPS).backward
    arguments = BATCH | {"w": torch.ones(3), "row": rows, "d_y": torch.ones(1, 20)}
    results = harness.run(backward, arguments, {"d_w": torch.empty(3)})
    assert results["d_w"].tolist() == (BATCH["cu_seqlens"].diff().float() @ rows).tolist()
