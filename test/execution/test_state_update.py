"""Decode: slots, padding rows, the cache of states and draft trees."""

import pytest
import torch

import problems
import reference
from harness import BF16, F16, F32, SIZES, typical

KERNEL = "state_update"


def decode(dtype=F32, present="D dt_bias", state=F32, **sizes):
    sizes = {**SIZES[KERNEL], **sizes}
    arguments = problems.make(KERNEL, sizes, dtype, present.split(), dt_softplus=True)
    return arguments | {
        name: arguments[name].to(state) for name in {"state", "cache"} & {*arguments}
    }


def indices(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype)


@pytest.mark.parametrize(
    ("p", "n", "state"),
    [(64, 128, F32), (64, 128, BF16), (80, 96, F32), (128, 256, F16), (32, 64, F32), (3, 5, F32)],
    ids=lambda value: str(value).removeprefix("torch."),
)
def test_mamba2_shapes(harness, p, n, state):
    for t in (1, 3):
        arguments = decode(BF16, state=state, b=2, t=t, p=p, n=n)
        harness.check(KERNEL, problems.with_tied_heads(arguments))


@pytest.mark.parametrize(("h", "p"), [(200, 1), (1, 200), (24, 64)])
def test_mamba1_shapes(harness, h, p):
    harness.check(KERNEL, decode(BF16, "D z dt_bias", t=1, h=h, g=1, p=p, n=16))


def test_no_optionals(harness):
    harness.check(KERNEL, problems.make(KERNEL, SIZES[KERNEL]))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=["i32", "i64"])
def test_slots_and_padding_rows(harness, dtype):
    huge = torch.iinfo(dtype).max
    slots = [5, -1, 0, 7, -2, 2, huge, -huge - 1, -1, 6]
    if dtype is torch.int64:
        slots.append(2**32 + 1)
    arguments = decode(b=len(slots), S=7) | {"slots": indices(slots, dtype)}
    arguments["x"][1] = torch.nan
    for pad_slot in (-1, 0, 6):
        y = harness.check(KERNEL, arguments | {"pad_slot": pad_slot})["y"]
        padding = [slot == pad_slot or not 0 <= slot < 7 for slot in slots]
        assert not y[padding].any()


def test_more_rows_than_slots(harness):
    harness.check(KERNEL, decode(b=5, S=3))


def test_verification_leaves_the_state(harness):
    harness.check(KERNEL, decode() | {"write_state": False})


def test_cache_at_the_rows_slot(harness):
    arguments = decode(present="cache", b=4, S=6, K=5, T=4)
    harness.check(KERNEL, arguments | {"slots": indices([4, -1, 5, 1])})


@pytest.mark.parametrize(
    ("state", "write_state"), [(F32, False), (BF16, False), (F32, True)], ids=str
)
def test_draft_trees(harness, state, write_state):
    parents = [
        [-1, 0, 0, 1, 1, 2],
        [-1, 0, 1, 2, 3, 4],
        [3, 1, 5, -7, 2**31 - 1, 0],  # All but the last lie outside [0, t).
        [-1, 0, 0, 0, 0, 0],
        [-1, 0, 0, 1, 1, 2],
        [-1, 0, 0, 1, 1, 2],
    ]
    arguments = decode(F32, "D dt_bias cache", state, b=6, t=6, S=8, K=4, T=7, p=64, n=128, h=2)
    arguments |= {
        "slots": indices([7, 0, 3, 2, 5, 6]),
        "cache_slots": indices([2, 3, 0, 1, 4, -1]),
        "parents": indices(parents),
        "write_state": write_state,
    }
    harness.check(KERNEL, problems.with_tied_heads(arguments))


def test_decoding_continues_a_prefill(harness):
    whole = problems.make("selective_scan", dict(b=2, t=23, c=48, g=2, n=16))
    expected = reference.forward("selective_scan", whole)
    prefill = {name: each if name == "A" else each[:, :20] for name, each in whole.items()}
    state = harness.run(harness.load("selective_scan"), prefill)["h_last"].reshape(2, 4, 12, 16)
    for t in range(20, 23):
        token = {name: each[:, t : t + 1].clone() for name, each in whole.items() if name != "A"}
        heads = dict(x=token["u"].view(2, 1, 4, 12), dt=token["dt"].view(2, 1, 4, 12))
        rest = dict(A=whole["A"].view(4, 12, 16), B=token["B"], C=token["C"], state=state)
        results = harness.run(harness.load(KERNEL), heads | rest)
        state = results["state"].clone()
        assert reference.error(results["y"].view(2, 48), expected["y"][:, t]) <= 2e-5
    assert reference.error(state.view(2, 48, 16), expected["h_last"]) <= 2e-5


def test_parents_need_a_cache(harness):
    arguments = decode() | {"parents": torch.zeros(3, 3, dtype=torch.int32)}
    with pytest.raises(ValueError, match="cache"):
        harness.run(harness.load(KERNEL), arguments)


def test_more_tokens_than_steps_is_refused(harness):
    with pytest.raises(ValueError, match="steps"):
        harness.run(harness.load(KERNEL), typical(KERNEL, t=3, T=2))


@pytest.mark.gpu
def test_graph_replays_with_new_slots(harness):
    arguments = decode(b=4, t=1, S=7) | {"slots": indices([-1, -1, -1, -1])}
    kernel, placed = harness.load(KERNEL), harness.place(arguments)
    kernel(**placed)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = kernel(**placed)["y"]
    for slots in ([0, 1, 2, 3], [6, -1, 1, 99], [3, 2, 6, 5]):
        placed["slots"].copy_(indices(slots))
        graph.replay()
        expected = reference.forward(KERNEL, arguments | {"slots": indices(slots)})
        arguments["state"] = expected["state"]
        assert reference.error(y.cpu(), expected["y"]) <= 2e-5
        assert reference.error(placed["state"].cpu(), expected["state"]) <= 2e-5
