"""Buffers of one byte an element, the limits of a storage type, and rounding at random."""

import pytest
import torch

import ssm_kernels

I8, E4M3 = torch.int8, torch.float8_e4m3fn

SWAP = """
ssm.kernel @swap(inout %pool[b, c], in %x[b, c], out %old[b, c]) {
  %limits:3 = ssm.limits %pool
  %stored = ssm.load %pool
  ssm.store %stored, %old
  %given = ssm.load %x
  ssm.store %given, %pool
}
"""
DITHER = """
ssm.kernel @dither(inout %pool[b, c], in %x[c], scalar %seed : i64) {
  %largest, %epsilon, %smallest = ssm.limits %pool
  %row = ssm.index b
  %chance = ssm.call @uniform[](%seed, %row) : (i64, i64) -> f32
  %exact = ssm.load %x
  %rounded = ssm.call @round_randomly[](%exact, %chance, %epsilon, %smallest)
      : (f32, f32, f32, f32) -> f32
  ssm.store %rounded, %pool
}
"""
MASK = """
ssm.kernel @mask(in %x[b, c], in %keep[b, c] : int, out %y[b, c] like %x) {
  %flag = ssm.load %keep
  %factor = arith.sitofp %flag : i64 to f32
  %value = ssm.load %x
  %product = arith.mulf %value, %factor : f32
  ssm.store %product, %y
}
"""


def same(actual, expected):
    torch.testing.assert_close(
        actual.cpu().float(), expected.float(), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("dtype", [I8, E4M3], ids=str)
@pytest.mark.parametrize("width", [1024, 1023])
def test_every_byte_is_read_and_stores_round_and_saturate(harness, load_source, dtype, width):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    grid = codes.float().nan_to_num().sort().values
    ties = (grid[1:] + grid[:-1]) / 2
    edges = torch.tensor([torch.inf, -torch.inf, torch.nan, 1e9, 1e-30, -0.0])
    nearby = [ties.nextafter(torch.tensor(side)) for side in (-1e9, 1e9)]
    x = torch.cat([edges, ties, *nearby, grid])[None, :width]
    before = codes.repeat(4)[None, :width]
    pool = before.to(harness.device, copy=True)
    old = load_source(SWAP)(pool=pool, x=x.to(harness.device))["old"]
    same(old, before)
    rounded = x.nan_to_num(0).clamp(-127, 127).round() if dtype == I8 else x.clamp(-448, 448)
    same(pool, rounded.to(dtype))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, E4M3, I8], ids=str)
def test_random_rounding_picks_neighbours_and_has_no_bias(harness, load_source, dtype):
    x = torch.randn(56) * 2.0 ** torch.linspace(-26, 4, 56)
    exact = torch.tensor([0.0, 1.0, -1.0, 2.0, -64.0, 3.0, 96.0, -0.0])
    x, draws = torch.cat([exact, x]), 1024
    pool = torch.empty(draws, len(x), dtype=dtype, device=harness.device)
    load_source(DITHER)(pool=pool, x=x.to(harness.device), seed=7)
    gap = torch.ones_like(x)
    if dtype != I8:
        info = torch.finfo(dtype)
        gap = x.abs().clamp(min=info.smallest_normal).log2().floor().exp2() * info.eps
    errors = (pool.cpu().double() - x) / gap
    assert not errors[:, : len(exact)].any()
    assert errors.abs().max() <= 1
    # A draw's deviation is at most half a gap, and this allows four of the mean's.
    assert errors.mean(0).abs().max() < 2 / draws**0.5


@pytest.mark.parametrize("width", [256, 37])
def test_bool_is_an_integer_input(harness, load_source, width):
    x, keep = torch.randn(3, width), torch.rand(3, width) < 0.5
    same(harness.run(load_source(MASK), dict(x=x, keep=keep))["y"], x * keep)


def test_bytes_are_refused_elsewhere(load_source):
    x = torch.zeros(1, 4)
    with pytest.raises(ValueError, match=r"'x' has type i8; expected f32, f16 or bf16"):
        load_source(SWAP)(pool=x, x=x.to(I8))
    with pytest.raises(ValueError, match=r"'pool' has type bool; expected f32, f16, bf16, i8 or"):
        load_source(SWAP)(pool=x.bool(), x=x)
    unaware = load_source(SWAP.replace("%limits:3 = ssm.limits %pool", ""))
    with pytest.raises(ssm_kernels.CompileError, match="'pool' to be f32, f16 or bf16"):
        unaware(pool=x.to(I8), x=x)
