"""The drop-ins for vLLM and SGLang against the float64 recurrences, and the plug-ins' switches."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import problems
import reference
from harness import F16, F32, same_bits
from serving_problems import Problem
from ssm_kernels.compat import sglang, vllm


@pytest.fixture
def on(harness):
    """Copies tensors, or lists of integers, to the device."""

    def move(*values):
        tensors = [
            each if isinstance(each, torch.Tensor) else torch.tensor(each) for each in values
        ]
        moved = [each.to(harness.device, copy=True) for each in tensors]
        return moved if len(moved) > 1 else moved[0]

    return move


def named(problem, names):
    return [problem.inputs[name] for name in names.split()]


def test_vllm_scan_gives_final_or_intermediate_states(on):
    problem = Problem("ssd", [21, 6])
    x, dt, B, C, z = (each[0] for each in on(*named(problem, "x dt B C z")))
    A, D, bias, first, out = on(*named(problem, "A D dt_bias"), problem.pool[:2], x)
    chunks = on(problem.bounds, [0, 5, 21, 27], [1, 2], [0, 0, 1])

    def scan(**rest):
        return vllm.mamba_chunk_scan_combined_varlen(
            x, dt, A, B, C, 16, *chunks, out, D, z, bias, first, True, state_dtype=F32, **rest
        )

    expected = [problem.expect(row, problem.pool[row]) for row in range(2)]
    last = torch.stack([state for _, state in expected])
    problem.check(scan(), last)
    problem.check(out, torch.cat([y for y, _ in expected]))
    early = problem.expect(0, problem.pool[0], 5)[1]
    problem.check(scan(return_intermediate_states=True), torch.cat([early[None], last]))
    pool = on(problem.pool)
    assert scan(final_states_out=pool, final_state_indices=on([6, 3])) is None
    problem.check(pool[[6, 3]], last)


def test_vllm_update_speculates_on_the_channels_of_mamba1(on):
    sizes = dict(b=1, t=3, c=96, n=16)
    given = problems.make("selective_scan", sizes, F32, ["D", "dt_bias"], dt_softplus=True)
    before = torch.randn(5, 96, 16)
    x, dt, B, C = (on(given[name][0].flatten(1)) for name in ("u", "dt", "B", "C"))
    pool, A, D, bias = on(before, given["A"], given["D"], given["dt_bias"])
    slots, accepted, bounds = on([[4, 1, 2], [0, 0, 0]], [2], [0, 3])
    y = vllm.selective_state_update(
        *(pool, x, dt, A, B, C, D, bias, None, True, slots),
        num_accepted_tokens=accepted,
        cu_seqlens=bounds,
    )
    expected = reference.forward("selective_scan", {**given, "h0": before[1:2]})
    assert reference.error(y.cpu(), expected["y"][0]) < 2e-5
    assert reference.error(pool[2].cpu(), expected["h_last"][0]) < 2e-5
    assert same_bits(pool[[0, 3]].cpu(), before[[0, 3]])


@pytest.mark.parametrize("engine", [vllm, sglang])
def test_convolution_prefills_and_then_decodes(on, engine):
    x, weight = torch.randn(9, 24), torch.randn(24, 4)
    expected = reference.forward("causal_conv", dict(x=x[None], weight=weight, silu=True))["y"][0]
    # The pool has spare columns, and its channels are contiguous.
    x, weight, pool = on(x, weight, torch.randn(3, 5, 24))
    slots, flags = on([2], [False])
    y = engine.causal_conv1d_fn(
        x[:7].T, weight, None, pool.mT, on([0, 7]), cache_indices=slots, has_initial_state=flags
    )
    steps = [
        engine.causal_conv1d_update(
            x[t, None], pool.mT, weight, None, "silu", conv_state_indices=slots
        )
        for t in (7, 8)
    ]
    assert reference.error(torch.cat([y.T, *steps]).cpu(), expected) < 2e-5
    assert same_bits(pool[2, :3], x[6:])


def test_vllm_delta_rule_keeps_checkpoints_on_its_grid(on):
    problem = Problem("gdn", [70, 64])
    problem.inputs = {name: problem.inputs[name] for name in ("q", "k", "v", "beta", "l2_norm")}
    problem.inputs |= dict(log_decay=-torch.rand(1, 134, 2) / 9, scale=32**-0.5)
    kept = on(torch.zeros_like(problem.pool[:2]))
    y, last = vllm.chunk_gated_delta_rule(
        *on(*named(problem, "q k v log_decay beta")),
        None,
        on(problem.pool[:2]),
        True,
        on(problem.bounds),
        use_qk_l2norm_in_kernel=True,
        checkpoint_state=kept,
        checkpoint_offsets=on([64, 64]),
    )
    expected = problem.expect(1, problem.pool[1])
    problem.check(y[0, 70:], expected[0])
    problem.check(last[1], expected[1])
    problem.check(kept[0], problem.expect(0, problem.pool[0], 64)[1])
    assert not kept[1].any()


@pytest.mark.parametrize("engine", [vllm, sglang])
def test_delta_rule_decodes_from_raw_gates(on, engine):
    problem = Problem("gdn", [1, 1], F32)
    q, k, v, a, b, A_log, bias = on(*named(problem, "q k v log_decay beta A_log dt_bias"))
    pools, slots = on(problem.pool, problem.pool), on([3, 5])
    shared = dict(
        A_log=A_log, a=a[0], b=b[0], dt_bias=bias, scale=0.5, use_qk_l2norm_in_kernel=True
    )
    own = dict(initial_state=pools[0], ssm_state_indices=slots)
    if engine is sglang:
        own = dict(
            initial_state_source=pools[0],
            initial_state_indices=slots,
            softplus_beta=1,
            softplus_threshold=20,
        )
    y = engine.fused_sigmoid_gating_delta_rule_update(
        q=q, k=k, v=v, cu_seqlens=on(problem.bounds), **shared, **own
    )
    mixed, out = (
        torch.cat([each[0].flatten(1) for each in (q, k, v)], 1),
        torch.empty_like(v[0, :, None]),
    )
    engine.fused_recurrent_gated_delta_rule_packed_decode(
        mixed, initial_state=pools[1], out=out, ssm_state_indices=slots, **shared
    )
    expected, last = problem.expect(1, problem.pool[5])
    for actual, pool in zip([(y if engine is sglang else y[0])[0, 1:], out[1]], pools, strict=True):
        problem.check(actual, expected, 2e-5)
        problem.check(pool[5], last, 2e-5)


def test_sglang_scan_gives_the_states_on_the_grid_and_at_tracked_tokens(on):
    problem = Problem("ssd", [70, 75])
    x, dt, A, B, C, *optional = on(*named(problem, "x dt A B C D z dt_bias"))
    grid, last, tracked = sglang.mamba_chunk_scan_combined(
        *(x, dt, A, B, C, 64, *optional, on(problem.pool[:2])),
        cu_seqlens=on(problem.bounds),
        dt_softplus=True,
        out=torch.empty_like(x),
        state_dtype=F32,
        return_varlen_states=True,
        return_track_states=True,
        track_seq_idx=on([1]),
        track_end_locs=on([134]),
    )

    def after(row, count=None):
        return problem.expect(row, problem.pool[row], count)[1]

    problem.check(grid[0], torch.stack([problem.pool[0], after(0, 64), after(1, 58)]))
    problem.check(last, torch.stack([after(0), after(1)]))
    problem.check(tracked[0, 0], after(1, 64))


def test_sglang_delta_rule_gives_the_state_before_each_chunk(on):
    problem = Problem("gdn", [64, 0, 70])
    problem.inputs = {name: problem.inputs[name] for name in ("q", "k", "v", "beta", "scale")}
    problem.inputs["log_decay"] = -torch.rand(1, 134, 2) / 9
    pool, tracked = on(problem.pool, torch.zeros_like(problem.pool[:3]))
    *_, states = sglang.chunk_gated_delta_rule(
        *on(*named(problem, "q k v log_decay beta")),
        0.5,
        pool,
        *on([4, 1, 2], problem.bounds),
        track_state=tracked,
        track_chunk_idx=on([-1, -1, 1]),
    )
    middle = problem.expect(2, problem.pool[2], 64)[1]
    problem.check(states[0, :3], torch.stack([problem.pool[4], problem.pool[2], middle]))
    problem.check(tracked, torch.stack([0 * middle, 0 * middle, middle]))
    problem.check(pool[2], problem.expect(2, problem.pool[2])[1])


def test_sglang_update_rounds_at_random_from_torchs_generator(on):
    inputs = Problem("ssd", [1], F32).for_decode()
    tensors = on(inputs["x"][0], inputs["dt"][0], inputs["A"], inputs["B"][0], inputs["C"][0])

    def update(seed):
        torch.manual_seed(seed)
        state = on(torch.ones(1, 2, 16, 32, dtype=F16))
        sglang.selective_state_update(
            state, *tensors, dt_softplus=True, enable_stochastic_rounding=True
        )
        return state

    assert same_bits(update(1), update(1))
    assert not same_bits(update(1), update(2))


def test_an_option_that_is_lacking_is_named():
    x = torch.zeros(1, 4)
    with pytest.raises(NotImplementedError, match="does not support 'retrieve_next_token'"):
        sglang.causal_conv1d_update(x, x, x, retrieve_next_token=x)
    shared = torch.zeros(1, 4, 5).unfold(2, 3, 1).transpose(1, 2)
    with pytest.raises(NotImplementedError, match="does not support 'windows that overlap'"):
        sglang.causal_conv1d_update(x, x, x, intermediate_conv_window=shared)


@pytest.mark.parametrize(
    ("switch", "error"), [("", ""), ("0", ""), ("yes", "expected 0 or 1"), ("1", "No module named")]
)
@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_plug_in_imports_nothing_until_it_is_switched_on(engine, switch, error):
    # Without site-packages, any import of the engine or of PyTorch fails.
    code = f"import ssm_kernels_plugins as p; p.{engine}()"
    variables = {f"SSM_{engine.upper()}": switch, "PYTHONPATH": str(Path(vllm.__file__).parents[2])}
    if "site-packages" in variables["PYTHONPATH"]:
        pytest.skip("the package is installed beside PyTorch")
    ran = subprocess.run(
        [sys.executable, "-S", "-c", code], env=variables, capture_output=True, text=True
    )
    assert (ran.returncode != 0) == bool(error)
    assert error in ran.stderr
