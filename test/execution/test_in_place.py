"""Accesses to an `inout` buffer keep their order, or the kernel is refused at their line."""

import pytest
import torch

import problems
import ssm_kernels

pytestmark = pytest.mark.compiled

ROWS = """
ssm.kernel @rows(inout %state[b, k, c], in %order[k] : int) {{
  {declaration}
  %one = arith.constant 1 : i64
  %zero = arith.constant 0 : i64
  %k = ssm.index k
  %next = arith.addi %k, %one : i64
  %given = ssm.load %order
  %always = arith.cmpi sge, %given, %zero : i64
  %old = ssm.load %state{source}
  %new = arith.addf %old, %old : f32
  ssm.store %new, %state{target}
}}
"""
STATIC = "ssm.axis k max 256"
MOVES = {
    "shifted load": ("[k = %next]", ""),
    "shifted store": ("", "[k = %next]"),
    "gather": ("[k = %given]", ""),
    "scatter": ("", "[k = %given]"),
    "first row": ("[k = %zero]", ""),
    "first row, masked": ("[k = %zero] if %always", ""),
}
WALK = """
ssm.kernel @walk(inout %state[b, t, c], in optional %cu_seqlens[bounds] : int) {{
  ssm.sequences seq in [b, t] at %cu_seqlens
  %offset = arith.constant {offset} : i64
  %one = arith.constant 1.0 : f32
  %now = ssm.index t
  %at = arith.addi %now, %offset : i64
  %old = ssm.load %state[t = %at]
  %sums, %total = ssm.recurrence along t {direction} (%one, %old)
  ssm.store %sums, %state
}}
"""
POOL = """
ssm.kernel @pool(inout %state[slot, c], in %from[b] : int, in optional %to[b] : int) {
  %row = ssm.index b
  %source = ssm.load %from
  %target = ssm.load %to else %row
  %old = ssm.load %state[slot = %source]
  ssm.store %old, %state[slot = %target]
}
"""
PAIRS = """
ssm.kernel @pairs(inout %state[n], in %x[i]) {
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %i = ssm.index i
  %even = arith.muli %i, %two : i64
  %odd = arith.addi %even, %one : i64
  %first = ssm.load %state[n = %even]
  %second = ssm.load %state[n = %odd]
  ssm.store %second, %state[n = %even]
  ssm.store %first, %state[n = %odd]
}
"""
OVERLAP_ADD = """
ssm.kernel @overlap_add(inout %state[n], in %x[t, k]) {{
  {declaration}
  %v = ssm.load %x
  ssm.carry along t chunk 1 as i at %now inputs(%term = %v : f32) {{
    %k = ssm.index k
    %at = arith.addi %now, %k : i64
    %old = ssm.load %state[n = %at]
    %new = arith.addf %old, %term : f32
    ssm.store %new, %state[n = %at]
    ssm.yield
  }}
}}
"""
PREFILL = """
ssm.kernel @prefill(
    in %x[b, t, c], in %cu_seqlens[bounds] : int, in optional %slots[seq] : int,
    inout %state[slot, c], out %y[b, t, c]) {
  ssm.sequences seq in [b, t] at %cu_seqlens
  %one = arith.constant 1.0 : f32
  %row = ssm.index b
  %slot = ssm.load %slots else %row
  %step = ssm.load %x
  %start = ssm.load %state[slot = %slot]
  %sums, %total = ssm.recurrence along t (%one, %step) init(%start)
  ssm.store %sums, %y
  ssm.store %total, %state[slot = %slot]
}
"""
CHUNKED_PREFILL = PREFILL.replace(
    "ssm.recurrence along t (%one, %step)",
    """ssm.mimo_chunk along t keys [] values [c] ranks [] (%one, %one, %step)
      log_decay(%zero) weight(%one) self_weight(%one)""",
).replace("  %one =", "  %zero = arith.constant 0.0 : f32\n  %one =")
OUT_OF_ORDER = "an in-place buffer must be read and written in order"


def counts(*shape):
    return torch.randint(9, shape).float()


def rows(move, declaration=STATIC):
    source, target = MOVES[move]
    return ROWS.format(declaration=declaration, source=source, target=target)


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(("k", "schedule"), [(4, None), (200, None), (37, "tile.c=8 warps=8")])
def test_rows_move_along_a_static_axis(harness, load_source, move, k, schedule):
    state, order = counts(2, k, 70), torch.randperm(k)
    expected = state.clone()
    match move:
        case "shifted load":
            expected[:, :-1], expected[:, -1] = 2 * state[:, 1:], 0
        case "shifted store":
            expected[:, 1:] = 2 * state[:, :-1]
        case "gather":
            expected = 2 * state[:, order]
        case "scatter":
            expected[:, order] = 2 * state
        case _:
            expected[:] = 2 * state[:, :1]
    results = harness.run(load_source(rows(move), schedule), dict(state=state, order=order))
    assert torch.equal(results["state"], expected)


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(("declaration", "schedule"), [("", None), (STATIC, "tile.k=2")])
def test_rows_cannot_move_between_blocks(harness, load_source, move, declaration, schedule):
    kernel = load_source(rows(move, declaration), schedule)
    line = 10 if MOVES[move][0] else 12
    with pytest.raises(ssm_kernels.CompileError, match=f"mlir:{line}:.*{OUT_OF_ORDER}"):
        harness.run(kernel, dict(state=counts(2, 4, 70), order=torch.arange(4)))


@pytest.mark.parametrize("schedule", ["serial", "parallel"])
@pytest.mark.parametrize("lengths", [[300], [130, 0, 170]], ids=["dense", "packed"])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_walk_may_read_ahead(harness, load_source, schedule, lengths, reverse):
    source = WALK.format(offset=-3 if reverse else 3, direction="reverse" * reverse)
    arguments = dict(state=counts(1, 300, 5))
    if len(lengths) > 1:
        arguments["cu_seqlens"] = problems.cu_seqlens(lengths)
    flips = [1] * reverse
    expected = [
        torch.cat([part.flip(flips)[:, 3:], 0 * part[:, :3]], 1).cumsum(1).flip(flips)
        for part in arguments["state"].split(lengths, 1)
    ]
    results = harness.run(load_source(source, schedule), arguments)
    assert torch.equal(results["state"], torch.cat(expected, 1))


@pytest.mark.parametrize(("offset", "schedule"), [(-1, "serial"), (1, "lookback")])
def test_a_walk_cannot_read_what_it_has_overwritten(harness, load_source, offset, schedule):
    kernel = load_source(WALK.format(offset=offset, direction=""), schedule)
    with pytest.raises(ssm_kernels.CompileError, match=f"mlir:8:.*{OUT_OF_ORDER}"):
        harness.run(kernel, dict(state=counts(1, 300, 5)))


@pytest.mark.parametrize("targets", [[2, 0, 1], None])
def test_rows_pick_their_slots_from_a_pool(harness, load_source, targets):
    state, sources = counts(7, 40), torch.tensor([6, 3, 4])
    arguments = {"state": state, "from": sources, "to": targets and torch.tensor(targets)}
    expected = state.clone()
    expected[targets or [0, 1, 2]] = state[sources]
    assert torch.equal(harness.run(load_source(POOL), arguments)["state"], expected)


def test_rows_may_start_from_one_slot(harness, load_source):
    kernel = load_source(POOL.replace("%from[b]", "%from[]"))
    state = counts(7, 40)
    arguments = {"state": state, "from": torch.tensor(6), "to": torch.tensor([2, 0, 1])}
    assert torch.equal(harness.run(kernel, arguments)["state"], state[[6, 6, 6, 3, 4, 5, 6]])


def test_accesses_that_never_meet_need_no_order(harness, load_source):
    state = counts(5000, 2)
    results = harness.run(load_source(PAIRS), dict(state=state.flatten(), x=torch.ones(5000)))
    assert torch.equal(results["state"], state.flip(1).flatten())


def test_the_steps_of_a_carry_may_overlap(harness, load_source):
    arguments = dict(state=counts(220), x=counts(20, 200))
    expected = arguments["state"].clone()
    for now, terms in enumerate(arguments["x"]):
        expected[now : now + 200] += terms
    results = harness.run(load_source(OVERLAP_ADD.format(declaration=STATIC)), arguments)
    assert torch.equal(results["state"], expected)
    with pytest.raises(ssm_kernels.CompileError, match=OUT_OF_ORDER):
        harness.run(load_source(OVERLAP_ADD.format(declaration="")), arguments)


@pytest.mark.parametrize(
    ("source", "schedule"),
    [(PREFILL, None), (PREFILL, "parallel"), (CHUNKED_PREFILL, None)],
    ids=["scan", "parallel", "mimo_chunk"],
)
@pytest.mark.parametrize("slots", [None, [4, 1, 0, 5]])
def test_a_packed_batch_updates_its_states(harness, load_source, source, schedule, slots):
    bounds = [2, 7, 7, 90, 91]
    x, state = counts(1, 95, 6), counts(6, 6)
    y, expected = torch.zeros_like(x), state.clone()
    for slot, start, end in zip(slots or range(4), bounds, bounds[1:], strict=False):
        y[0, start:end] = state[slot] + x[0, start:end].cumsum(0)
        expected[slot] += x[0, start:end].sum(0)
    arguments = dict(x=x, state=state, cu_seqlens=torch.tensor(bounds))
    arguments["slots"] = slots and torch.tensor(slots)
    results = harness.run(load_source(source, schedule), arguments)
    assert torch.equal(results["y"], y)
    assert torch.equal(results["state"], expected)
