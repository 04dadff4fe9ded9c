"""The forms that serving engines call: pooled prefill, snapshots, speculation and narrow states."""

import pytest
import torch

import problems
import ssm_kernels
from harness import F16, F32, floats, same_bits, sliced
from serving_problems import KINDS, Problem

BOTH = ["ssd", "gdn"]


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def prefill(harness, problem, schedule=None, **rest):
    arguments = {"state": problem.pool, "cu_seqlens": problem.bounds, **problem.inputs, **rest}
    return harness.run(harness.load(f"{problem.kernel}_prefill", schedule), arguments)


def decode(harness, problem, **rest):
    arguments = {
        "state": problem.pool,
        "cu_seqlens": problem.bounds,
        **problem.for_decode(),
        **rest,
    }
    return harness.run(harness.load(f"{problem.kernel}_decode"), arguments)


def check_pool(problem, after, changed, limit=None):
    """`changed` has the new state of each slot that must have one. The others keep their bits."""
    for slot, state in enumerate(after):
        if slot in changed:
            problem.check(state, changed[slot], limit)
        else:
            assert same_bits(state, problem.pool[slot]), slot


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("schedule", ["serial", "chunked chunk=16 segment=2"])
def test_prefill_starts_from_the_pool_and_ends_in_it(harness, kind, schedule):
    problem = Problem(kind, [70, 0, 5, 20, 3])
    slots, flags = [5, 1, 3, 0, 99], [True, True, False, True, True]
    rows = dict(slots=ints(slots), has_initial=torch.tensor(flags), pad_slot=0)
    results = prefill(harness, problem, schedule, **rows)
    changed = {}
    for row, (slot, flag) in enumerate(zip(slots, flags, strict=True)):
        live = slot in (5, 1, 3)
        y, last = problem.expect(row, problem.pool[slot] if live and flag else None)
        problem.check(results["y"][0, problem.tokens(row)], y)
        changed |= {slot: last} if live else {}
    check_pool(problem, results["state"], changed)


@pytest.mark.parametrize("kind", KINDS)
def test_snapshots_are_the_states_at_their_offsets(harness, kind):
    # Inside a chunk, none, at a chunk's end, at the sequence's end, past it, and to the null slot.
    problem = Problem(kind, [70, 4, 66, 9, 3, 5], slots=13)
    offsets, places = [67, 0, 64, 9, 4, 2], [7, 8, 9, 10, 11, 0]
    rows = dict(
        slots=ints(range(1, 7)), snapshot_slots=ints(places), snapshot_offsets=ints(offsets)
    )
    results = prefill(harness, problem, pad_slot=0, **rows)
    changed = {}
    for row in range(6):
        y, changed[row + 1] = problem.expect(row, problem.pool[row + 1])
        problem.check(results["y"][0, problem.tokens(row)], y)
        if row in (0, 2, 3):
            _, changed[places[row]] = problem.expect(row, problem.pool[row + 1], offsets[row])
    check_pool(problem, results["state"], changed)


@pytest.mark.parametrize("kind", KINDS)
def test_aligned_snapshots_leave_out_other_offsets(harness, kind):
    problem = Problem(kind, [70, 16])
    rows = dict(snapshot_slots=ints([4, 5]), snapshot_offsets=ints([64, 16]))
    changed = {row: problem.expect(row, problem.pool[row])[1] for row in range(2)}
    changed[4] = problem.expect(0, problem.pool[0], 64)[1]
    check_pool(problem, prefill(harness, problem, snapshot_aligned=True, **rows)["state"], changed)


def test_snapshots_repeat_at_an_interval(harness):
    problem = Problem("ssd", [140, 64])
    rows = dict(snapshot_slots=ints([0, 4]), snapshot_offsets=ints([3, 64]), snapshot_interval=64)
    snapshots = prefill(harness, problem, snapshots=torch.zeros_like(problem.pool), **rows)[
        "snapshots"
    ]
    for place, row, count in (0, 0, 3), (1, 0, 67), (2, 0, 131), (4, 1, 64):
        problem.check(snapshots[place], problem.expect(row, problem.pool[row], count)[1])
    assert not snapshots[[3, 5, 6, 7]].any()


@pytest.mark.parametrize("kind", KINDS)
def test_speculation_keeps_each_token_in_its_own_slot(harness, kind):
    problem = Problem(kind, [3, 0, 2, 2], F32, slots=10)
    slots = ints([[1, 2, 3], [4, 5, 6], [7, 0, 8], [0, 9, 9]])
    results = decode(harness, problem, slots=slots, accepted=ints([2, 1, 3, 0]), pad_slot=0)
    starts = [problem.pool[2], None, problem.pool[8], None]
    for row, start in enumerate(starts):
        problem.check(results["y"][0, problem.tokens(row)], problem.expect(row, start)[0], 2e-5)
    kept = {1: (0, 1), 2: (0, 2), 3: (0, 3), 7: (2, 1)}
    changed = {
        slot: problem.expect(row, starts[row], count)[1] for slot, (row, count) in kept.items()
    }
    check_pool(problem, results["state"], changed, 2e-5)


@pytest.mark.parametrize("kind", BOTH)
def test_without_speculation_the_last_state_moves(harness, kind):
    problem = Problem(kind, [2, 0, 1], F32)
    results = decode(
        harness, problem, slots=ints([[0], [1], [2]]), dst_slots=ints([[5], [6], [-1]])
    )
    check_pool(problem, results["state"], {5: problem.expect(0, problem.pool[0])[1]}, 2e-5)


def test_a_draft_tree_of_the_delta_rule(harness):
    problem = Problem("gdn", [3], F32)
    cache, parents = torch.zeros(1, 3, *problem.pool.shape[1:]), ints([[-1, 0, 0]])
    results = decode(harness, problem, cache=cache, parents=parents, write_state=False)
    check_pool(problem, results["state"], {})
    problem.check(results["cache"][0, 1], problem.expect(0, problem.pool[0], 2)[1], 2e-5)
    # Token 2 follows token 0.
    problem.inputs = problems.part("delta_rule", problem.inputs, t=slice(0, 3, 2))
    y, last = problem.expect(0, problem.pool[0], 2)
    problem.check(results["y"][0, 2], y[1], 2e-5)
    problem.check(results["cache"][0, 2], last, 2e-5)


@pytest.mark.parametrize(
    ("kind", "run", "dtype", "largest", "seeded"),
    [
        ("ssd", decode, torch.int8, 127, False),
        ("gdn", decode, torch.float8_e4m3fn, 448, True),
        ("ssd", prefill, torch.float8_e4m3fn, 448, False),
        ("gdn", prefill, torch.int8, 127, True),
    ],
)
def test_scaled_states(harness, kind, run, dtype, largest, seeded):
    problem = Problem(kind, [2, 3], slots=3)
    scales = problem.pool.abs().amax(-1) / largest
    stored = problem.pool / scales[..., None]
    stored = (stored.round() if dtype == torch.int8 else stored).to(dtype)
    seed = dict(seed=torch.tensor([1])) if seeded else {}
    results = run(harness, problem, state=stored, state_scale=scales, **seed)
    for row in range(2):
        y, last = problem.expect(row, stored[row].float() * scales[row, ..., None])
        problem.check(results["y"][0, problem.tokens(row)], y)
        problem.check(results["state_scale"][row], last.abs().amax(-1) / largest)
        # Less than one gap: 1 for i8, and an eighth of the value for e4m3.
        exact = last / results["state_scale"][row, ..., None]
        gap = 1 if dtype == torch.int8 else exact.abs() / 8
        slack = 0.01 if run is decode else problem.limit * largest
        assert ((results["state"][row].float() - exact).abs() <= gap + slack).all()
    assert same_bits(results["state"][2], stored[2])
    assert same_bits(results["state_scale"][2], scales[2])


def test_random_rounding_keeps_what_is_too_small_to_round(harness):
    # Each step adds a sixteenth of f16's gap to a state of ones.
    kernel, shape = harness.load("ssd_decode"), (1, 1, 2, 16)
    ones = dict(x=torch.ones(shape), dt=torch.full(shape, 2.0**-14), A=torch.zeros(2, 16, 32))
    ones |= dict(B=torch.ones(1, 1, 1, 32), C=torch.ones(1, 1, 1, 32))

    def grow(seeds):
        state = torch.ones(1, 2, 16, 32, dtype=F16)
        for seed in seeds:
            state = harness.run(kernel, {**ones, "state": state, "seed": torch.tensor([seed])})[
                "state"
            ]
        return state

    state = grow(range(16))
    assert (state.double().mean() - 1) * 2**10 == pytest.approx(1, abs=0.15)
    assert same_bits(grow([3]), grow([3]))
    assert not same_bits(grow([3]), grow([4]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (dict(state=torch.zeros(8, 2, 16, 32, dtype=torch.int8)), "needs state_scale"),
        (dict(state_scale=torch.ones(8, 2, 16)), "no other takes it"),
        (dict(snapshot_slots=ints([1])), "come together"),
        (dict(snapshot_interval=16), "0 or at least 64"),
    ],
)
def test_refusals(harness, given, message):
    with pytest.raises((ValueError, ssm_kernels.CompileError), match=message):
        prefill(harness, Problem("ssd", [3]), **given)


@pytest.fixture
def invariant():
    ssm_kernels.set_batch_invariant(True)
    yield
    ssm_kernels.set_batch_invariant(False)


@pytest.mark.usefixtures("invariant")
@pytest.mark.parametrize("kind", BOTH)
def test_batch_invariance(harness, kind):
    # On a GPU, a long row alone would otherwise be split, and a crowd would not.
    length, crowd = (6000, 300) if harness.on_gpu else (70, 2)
    sizes = dict(h=8, p=64, n=128) if harness.on_gpu else {}
    problem = Problem(kind, [5, length, *[9] * crowd], slots=crowd + 2, **sizes)
    together = prefill(harness, problem)
    problem.inputs = problems.part(problem.kernel, problem.inputs, t=problem.tokens(1))
    alone = prefill(harness, problem, state=problem.pool[1:2], cu_seqlens=ints([0, length]))
    assert same_bits(alone["y"], together["y"][:, problem.tokens(1)])
    assert same_bits(alone["state"][0], together["state"][1])


@pytest.mark.compiled
def test_the_switch_reaches_calls_that_were_made_before(harness, invariant):
    # With the switch off, only the long row is split, which rounds differently.
    a, x = (torch.rand(1, 6000, 1, device=harness.device) for _ in range(2))

    def agree():
        crowd = ssm_kernels.linear_scan(a[:, :40], x[:, :40])
        return same_bits(ssm_kernels.linear_scan(a, x)[:, :40], crowd)

    kernel = ssm_kernels.load("linear_scan")
    pinned = ssm_kernels.linear_scan(a, x)
    schedule = kernel.plan(a=a, x=x).schedule
    assert agree()
    ssm_kernels.set_batch_invariant(False)
    assert kernel.plan(a=a, x=x).schedule != schedule
    assert not same_bits(ssm_kernels.linear_scan(a, x), pinned)
    ssm_kernels.set_batch_invariant(True)
    assert same_bits(ssm_kernels.linear_scan(a, x), pinned)


@pytest.mark.compiled
@pytest.mark.usefixtures("invariant")
def test_exact_leaves_the_switch_on(harness):
    a, x = (torch.rand(1, 6000, 1, device=harness.device) for _ in range(2))
    pinned = ssm_kernels.linear_scan(a, x)
    assert same_bits(ssm_kernels.linear_scan(a, x, schedule="exact"), pinned)


@pytest.mark.parametrize("run", [prefill, decode])
@pytest.mark.parametrize("kind", BOTH)
def test_odd_strides_and_empty_calls(harness, kind, run):
    problem = Problem(kind, [2, 3])
    problem.inputs |= {name: sliced(each, 3, 1) for name, each in floats(problem.inputs).items()}
    problem.pool = sliced(problem.pool, 5, 1)
    changed = {row: problem.expect(row, problem.pool[row])[1] for row in range(2)}
    check_pool(problem, run(harness, problem)["state"], changed)
    for lengths in [], [0, 0]:
        empty = Problem(kind, lengths)
        check_pool(empty, run(harness, empty)["state"], {})


def test_functions_compile_into_one_graph(harness):
    problem = Problem("gdn", [4, 1])
    given = harness.place({**problem.inputs, "cu_seqlens": problem.bounds, "slots": ints([3, 1])})

    def serve(state):
        first = ssm_kernels.delta_rule_prefill(state, **given)
        return first, ssm_kernels.delta_rule_decode(state, **given), state

    compiled = torch.compile(serve, fullgraph=True, backend="aot_eager")
    results = [run(problem.pool.to(harness.device, copy=True)) for run in (serve, compiled)]
    assert all(map(same_bits, *results))
    problem.check(results[0][0][0, :4], problem.expect(0, problem.pool[3])[0])
