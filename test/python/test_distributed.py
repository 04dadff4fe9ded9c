"""`ssm_kernels.distributed` on 2 to 4 processes, against the whole row in float64."""

import itertools
import math

import pytest
import torch

import problems
import ranks
import reference
import ssm_kernels
from harness import BF16, F32, OPTIONS, without
from ssm_kernels.distributed import _built_in

pytestmark = pytest.mark.gradient

SMALL = dict(h=2, g=1, n=16, p=16)
# On slices of 9, 0, 6 and 12 steps: a sequence inside a slice, one through three ranks, empty ones
# inside a slice and between two, and a sequence that starts with its slice.
LENGTHS, BOUNDS = (9, 0, 6, 12), [(3, 0, 15, 9), (9, 0, 0, 6, 1, 11)]


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    processes = ranks.Ranks(4, tmp_path_factory.mktemp("ranks") / "store")
    yield processes
    processes.close()


def slices(kernel, arguments, lengths):
    bounds = itertools.pairwise([0, *itertools.accumulate(lengths)])
    parts = []
    for steps in itertools.starmap(slice, bounds):
        resets = {"resets": arguments["resets"][:, steps]} if "resets" in arguments else {}
        parts.append(problems.part(kernel, arguments, t=steps) | resets)
    return parts


def expect(kernel, arguments, seeded):
    expected = reference.forward(kernel, arguments)
    seeds = {k: torch.randn(v.shape).bfloat16().float() for k, v in expected.items() if k in seeded}
    if seeds:
        expected |= reference.backward(kernel, arguments, {f"d_{k}": v for k, v in seeds.items()})
    return expected, {name: seeds.get(name) for name in expected if not name.startswith("d_")}


def run(group, harness, kernel, arguments, lengths, seeds, settings=None, starts=False):
    """Joins the ranks' results: along time, or else as their sum."""
    first, *_ = seeds
    calls = []
    for rank, part in enumerate(slices(kernel, arguments, lengths)):
        start = sum(lengths[:rank])
        own = seeds.copy()
        if own[first] is not None:
            own[first] = own[first][:, start : start + lengths[rank]]
        part |= {"start": start} if starts else {}
        calls.append((kernel, settings, len(lengths), harness.device, part, own))
    results = group.run(ranks.on_slice, calls)

    def join(name):
        parts = [each[name] for each in results]
        has_time = name == first or "t" in problems.axes(kernel, name.removeprefix("d_"))
        return torch.cat(parts, 1) if has_time else sum(parts)

    return {name: join(name) for name in results[0]}


def assert_right(kernel, arguments, actual, expected):
    assert actual.keys() == expected.keys()
    for name, each in expected.items():
        assert actual[name].shape == each.shape, name
        limit = reference.bound(kernel, arguments, gradient=name.startswith("d_"))
        assert reference.error(actual[name], each) <= limit, name


def check(
    group, harness, kernel, arguments, lengths, seeded=("h", "y", "h_last", "x_last"), **rest
):
    expected, seeds = expect(kernel, arguments, seeded)
    actual = run(group, harness, kernel, arguments, lengths, seeds, **rest)
    assert_right(kernel, arguments, actual, expected)


def lasting(kernel, dtype=BF16, packed=(), **sizes):
    """Arguments that decay slowly, so that the first rank still matters on the last."""
    sizes = SMALL | dict(b=2, t=sum(LENGTHS), c=8, w=4) | sizes
    sizes |= dict(b=1, Q=len(packed)) if packed else {}
    options = OPTIONS.get(kernel, {})
    arguments = problems.make(kernel, sizes, dtype, problems.optionals(kernel), **options)
    for name in arguments.keys() & {"A", "log_decay", "key_log_decay"}:
        arguments[name] = arguments[name] / 10
    return arguments | ({"cu_seqlens": problems.cu_seqlens(packed)} if packed else {})


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("lengths", [(27,), (20, 7), (0, 1, 26), LENGTHS])
def test_linear_scan(group, harness, reverse, lengths):
    check(
        group, harness, "linear_scan", lasting("linear_scan", F32) | {"reverse": reverse}, lengths
    )


def test_selective_scan(group, harness):
    check(group, harness, "selective_scan", lasting("selective_scan", F32, n=4), (9, 6, 12))


@pytest.mark.parametrize("packed", [(), *BOUNDS])
def test_selective_scan_in_reverse(group, harness, packed):
    kernel = "selective_scan_packed"
    arguments = lasting(kernel, F32, packed, n=4) | {"reverse": True}
    if not packed:
        arguments["resets"] = (torch.arange(27) == torch.tensor([[12], [20]])).int()
    check(group, harness, kernel, arguments, LENGTHS, seeded=["y"] * harness.on_gpu)


@pytest.mark.parametrize("packed", [(), *BOUNDS])
def test_convolution_over_slices_shorter_than_its_window(group, harness, packed):
    arguments = lasting("causal_conv", F32, packed) | {"silu": True}
    check(group, harness, "causal_conv", arguments, (9, 1, 1, 16))


@pytest.mark.parametrize("packed", BOUNDS)
@pytest.mark.parametrize("starts", [False, True])
def test_packed_ssd(group, harness, packed, starts):
    check(group, harness, "ssd", lasting("ssd", packed=packed), LENGTHS, starts=starts)


def test_packed_delta_rule(group, harness):
    arguments = without(lasting("delta_rule", packed=BOUNDS[0]), "key_log_decay")
    check(group, harness, "delta_rule", arguments, LENGTHS)


@pytest.mark.parametrize("packed", [(), (5, 785)])
def test_delta_rule_sums_up_a_long_slice_in_segments(group, harness, packed):
    arguments = lasting("delta_rule", packed=packed, t=790, h=1)
    arguments = without(arguments, "key_log_decay") | {"beta": arguments["beta"] / 30}
    arguments["log_decay"] /= 30
    check(group, harness, "delta_rule", arguments, (3, 777, 10), seeded=())


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("count", [1, 7, 12])
def test_many_summaries_fold_in_order(count, descending):
    transitions, offsets = torch.randn(count, 1, 2, 4, 4) / 2, torch.randn(count, 1, 2, 3, 4)
    passes, expected = torch.arange(count) != 4, torch.zeros(1, 2, 3, 4)
    for rank in sorted(range(count), reverse=descending):
        expected = expected @ transitions[rank] * passes[rank] + offsets[rank]
    _, actual = _built_in.DELTA_RULE.fold(transitions, offsets, passes, descending)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("kernel", ["linear_attention", "rwkv7"])
def test_decays_of_keys(group, harness, kernel):
    check(group, harness, kernel, lasting(kernel), (9, 6, 12), seeded=["y"] * harness.on_gpu)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["ssd", "linear_attention", "delta_rule"])
def test_long_slices_without_a_first_state(group, harness, kernel):
    arguments = without(lasting(kernel, b=1, t=700, n=128, p=64), "h0 key_log_decay")
    check(group, harness, kernel, arguments, (300, 129, 271), seeded=["y"])


def test_a_nan_stays_in_its_sequence(group, harness):
    arguments = lasting("ssd", packed=(11, 16))
    expected, seeds = expect("ssd", arguments, ["y", "h_last"])
    arguments["x"][0, 2] = math.nan
    actual = run(group, harness, "ssd", arguments, (9, 6, 12), seeds)
    assert actual["y"][:, 9:11].isnan().all()
    for name in ("y", "d_x", "d_dt"):
        assert reference.error(actual[name][:, 11:], expected[name][:, 11:]) <= 2e-2


def test_a_rank_may_list_only_its_own_sequences(group, harness):
    arguments = lasting("ssd", packed=(3, 4, 15, 5))
    calls = []
    for part, (first, end) in zip(slices("ssd", arguments, (9, 18)), [(0, 3), (2, 4)], strict=True):
        part |= dict(h0=part["h0"][first:end], cu_seqlens=part["cu_seqlens"][first : end + 1])
        calls.append(("ssd", None, 2, harness.device, part, {"y": None, "h_last": None}))
    left, right = group.run(ranks.on_slice, calls)
    actual = dict(y=torch.cat([left["y"], right["y"]], 1))
    actual["h_last"] = torch.cat([left["h_last"][:2], right["h_last"]])
    assert_right("ssd", arguments, actual, reference.forward("ssd", arguments))


def test_a_users_kernel(group, harness):
    arguments = problems.make("gated_rnn", dict(b=2, t=12, c=8), F32, ["h0"])
    arguments["forget"] += 3
    check(group, harness, "gated_rnn", arguments, (5, 3, 4), settings={})


def test_a_users_kernel_that_mixes_its_state(group, harness):
    arguments = without(lasting("delta_rule", n=32), "key_log_decay")
    settings = dict(keys="n", values="p")
    check(group, harness, "delta_rule", arguments, (9, 6, 12), seeded=(), settings=settings)
    with pytest.raises(ValueError, match="delta_rule cannot be split"):
        check(group, harness, "delta_rule", arguments, (13, 14), seeded=(), settings={})


@pytest.mark.parametrize(
    ("kernel", "settings", "message"),
    [
        ("state_update", {}, "updates 'state' in place"),
        ("linear_scan", {}, "no output 'h_last'"),
        ("ssd", dict(state=("A", "h_last")), r"no input 'A'\[seq, h, p, n\]"),
        ("ssd", dict(keys="t"), "'t' is not an axis of 'h_last'"),
        ("ssd", dict(values="p"), "needs another axis as 'keys'"),
    ],
)
def test_wrong_names_are_refused(kernel, settings, message):
    with pytest.raises(ValueError, match=message):
        ssm_kernels.distributed.distribute(ssm_kernels.load(kernel), **settings)


@pytest.mark.parametrize(
    ("shape", "axes", "placements"),
    [
        ((4,), "t", "(Shard(dim=1),)"),
        ((2, 2), "ct", "(Shard(dim=2), Shard(dim=1))"),
        ((2, 2), "bc", "(Shard(dim=0), Shard(dim=2))"),
    ],
)
@pytest.mark.parametrize("groups", [1, 2])
def test_dtensors(group, shape, axes, placements, groups):
    arguments = lasting("selective_scan", F32, n=4, g=groups)
    expected, seeds = expect("selective_scan", arguments, ["y", "h_last"])
    call = "selective_scan", shape, axes, arguments, seeds
    for actual, found in group.run(ranks.on_mesh, [call] * 4):
        assert_right("selective_scan", arguments, actual, expected)
        assert found == placements


def test_a_sharding_that_cuts_a_sum_is_refused(group):
    call = "ssd", (4,), "n", lasting("ssd"), {}
    with pytest.raises(ValueError, match="'B' is sharded along 'n'"):
        group.run(ranks.on_mesh, [call] * 4)


def test_flas_context(group, harness):
    arguments = without(lasting("delta_rule", packed=(4, 14, 9)), "key_log_decay h0")
    parts = slices("delta_rule", arguments, (9, 9, 9))
    contexts = [([0, 4, 9], True, False), ([0, 9], False, True), ([0, 9], True, True)]
    calls = [(3, harness.device, x, *y) for x, y in zip(parts, contexts, strict=True)]
    y = torch.cat(group.run(ranks.as_fla, calls), 1)
    assert reference.error(y, reference.forward("delta_rule", arguments)["y"]) <= 1e-2
