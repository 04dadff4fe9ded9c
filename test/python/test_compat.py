"""The drop-ins, in their callers' layouts, against the float64 references."""

import inspect

import pytest
import torch

import problems
import reference
from harness import BF16, F16, F32, packed, same_bits, typical, without
from ssm_kernels import _transpose, compat


def assert_right(actual, expected, bound=2e-5):
    assert actual.shape == expected.shape
    assert reference.error(actual.cpu(), expected) <= bound


@pytest.mark.parametrize(
    ("B_form", "C_form"), [("bnt", "bnt"), ("bgnt", "bgnt"), ("cn", "bgnt"), ("bnt", "cn")]
)
def test_selective_scan_fn(harness, B_form, C_form):
    ours = typical("selective_scan", b=2, t=9, c=6, g=6)
    del ours["h0"]
    theirs = {}
    for name, form in (("B", B_form), ("C", C_form)):
        whole = ours[name]
        if form == "cn":
            theirs[name], ours[name] = whole[0, 0].clone(), whole[:1, :1].expand_as(whole)
        else:
            groups = whole[:, :, : 2 if form == "bgnt" else 1]
            theirs[name] = groups.permute(0, 2, 3, 1).squeeze(1).contiguous()
            ours[name] = groups.repeat_interleave(6 // groups.shape[2], 2)
    theirs |= dict(A=ours["A"], D=ours["D"], delta_bias=ours["dt_bias"], delta_softplus=True)
    theirs |= {k: ours[v].mT.contiguous() for k, v in dict(u="u", delta="dt", z="z").items()}
    out, last = compat.selective_scan_fn(**harness.place(theirs), return_last_state=True)
    expected = reference.forward("selective_scan", ours)
    assert_right(out, expected["y"].mT)
    assert_right(last, expected["h_last"])
    assert out.is_contiguous()
    assert torch.equal(compat.selective_scan_fn(**harness.place(theirs)), out)


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("u_order", ["bct", "btc"])
@pytest.mark.parametrize(
    ("order", "strides"), [("bct", (20, 5, 1)), ("btc", (20, 5, 1)), ("cbt", (5, 10, 1))]
)
def test_selective_scan_fn_has_upstreams_layout(harness, gated, u_order, order, strides):
    def ones(order):
        dims = ["bct".index(axis) for axis in order]
        return torch.empty_permuted((2, 4, 5), dims, device=harness.device).fill_(1)

    A, B = torch.zeros(4, 1, device=harness.device), torch.ones(2, 1, 5, device=harness.device)
    delta, z = (ones("cbt"), ones(order)) if gated else (ones(order), None)
    y = compat.selective_scan_fn(ones(u_order), delta, A, B, B, z=z)
    assert y.stride() == strides
    gate = torch.sigmoid(torch.tensor(1.0)) if gated else 1
    assert_right(y, torch.arange(1.0, 6).expand(2, 4, 5) * gate)


def test_complex_decay_is_refused():
    u, B = torch.ones(1, 2, 3), torch.ones(1, 4, 6)
    with pytest.raises(NotImplementedError, match="complex 'A'"):
        compat.selective_scan_fn(u, u, torch.ones(2, 4, dtype=torch.complex64), B, B)


def test_bad_shapes_are_named_in_the_callers_terms():
    u, A, B = torch.ones(1, 128, 3), torch.ones(128, 4), torch.ones(1, 4, 3)
    with pytest.raises(ValueError, match=r"'delta' has rank 2; expected \[b, c, t\]"):
        compat.selective_scan_fn(u, u[0], A, B, B)
    with pytest.raises(ValueError, match=r"'C' has rank 1; expected \[c, n\] or \[b, n, t\]"):
        compat.selective_scan_fn(u, u, A, B, B[0, 0])
    with pytest.raises(TypeError, match="'B' must be a tensor"):
        compat.selective_scan_fn(u, u, A, None, B)
    with pytest.raises(ValueError, match=r"'x' is \[1, 65\], but 'state' has 128 channels"):
        compat.selective_state_update(A[None], u[:, :65, 0], u[..., 0], A, B[..., 0], B[..., 0])
    with pytest.raises(ValueError, match="'seq_idx' has rank 1"):
        compat.mamba_chunk_scan_combined(u, u, A, B, B, 64, seq_idx=torch.zeros(3))


@pytest.mark.parametrize("channels", [48, 320, 257])
def test_state_update_without_heads(harness, channels):
    sizes = dict(b=2, t=1, h=1, p=channels, n=16)
    ours = problems.make("state_update", sizes, present=["D", "z", "dt_bias"], dt_softplus=True)
    theirs = harness.place(ours | {k: v.squeeze() for k, v in ours.items() if k != "dt_softplus"})
    theirs["D"].requires_grad_()
    expected = reference.forward("state_update", ours)
    assert_right(compat.selective_state_update(**theirs), expected["y"].squeeze())
    assert_right(theirs["state"], expected["state"].squeeze())


def test_state_update_with_heads_and_slots(harness):
    sizes = dict(b=3, t=1, h=4, g=2, p=16, n=32, S=5)
    ours = problems.with_tied_heads(problems.make("state_update", sizes, present=["D"]))
    theirs = ours | {name: ours[name][:, 0] for name in ("x", "dt", "B", "C")}
    theirs["x"] = theirs["x"].permute(2, 1, 0).contiguous().permute(2, 1, 0)
    slots = torch.tensor([4, -3, 1], dtype=torch.int32)
    theirs = harness.place(theirs | {"state_batch_indices": slots})
    expected = reference.forward("state_update", ours | {"slots": slots})
    assert_right(compat.selective_state_update(**theirs).view(3, 64), expected["y"].view(3, 64))
    assert_right(theirs["state"], expected["state"])


@pytest.mark.parametrize("flat", [False, True])
def test_speculative_state_update(harness, flat):
    ours = typical("state_update", S=4, T=4)
    slots, cache_slots = torch.tensor([3, 0, 1]), torch.tensor([1, 2, 0])
    parents = torch.tensor([[-1, 0, 0]] * 3)
    cache = ours.pop("cache")
    extra = dict(
        state_batch_indices=slots,
        pad_slot_id=0,
        out=torch.empty_like(ours["x"]),
        disable_state_update=True,
        intermediate_states_buffer=cache.flatten() if flat else cache,
        cache_steps=4,
        retrieve_parent_token=parents,
        intermediate_state_indices=cache_slots,
    )
    theirs = harness.place(ours | extra)
    assert compat.selective_state_update(**theirs) is theirs["out"]
    ours |= dict(slots=slots, cache=cache, cache_slots=cache_slots, parents=parents)
    expected = reference.forward("state_update", ours | dict(pad_slot=0, write_state=False))
    assert_right(theirs["out"], expected["y"])
    assert_right(theirs["intermediate_states_buffer"].view(cache.shape), expected["cache"])
    assert_right(theirs["state"], ours["state"], 0)


def draft_two_tokens(harness, state_shape, buffer, cache_steps):
    """Requests 1 and 2 each count from their own number, so they draft it + 1 and + 2."""
    h, p, n = (1, *state_shape)[-3:]
    state = torch.arange(4.0).repeat_interleave(h * p * n).view(4, *state_shape)
    x, B, rows = torch.ones(2, 2, h, p), torch.ones(2, 2, 1, n), torch.tensor([1, 2])
    theirs = dict(state=state, x=x, dt=x, A=torch.zeros(h, p, n), B=B, C=B)
    theirs |= dict(state_batch_indices=rows, intermediate_states_buffer=buffer)
    theirs = harness.place(theirs)
    compat.selective_state_update(**theirs, cache_steps=cache_steps)
    return theirs["intermediate_states_buffer"].cpu()


@pytest.mark.parametrize(
    ("state_shape", "buffer"),
    [
        ((2, 8, 16), torch.zeros(4, 4, 2, 8, 16)),
        ((2, 8, 16), torch.zeros(4, 3, 2, 8, 16)),
        ((2, 8, 16), torch.zeros(4, 4, 4, 8, 16)[:, :, :2]),
        ((2, 8, 16), torch.zeros(4, 4, 256)),
        ((2, 8, 16), torch.zeros(4, 4 * 256)),
        ((128, 16), torch.zeros(4, 4, 128, 16)),
        ((128, 16), torch.zeros(4, 4, 1, 128, 16)),
    ],
    ids=lambda each: "x".join(map(str, getattr(each, "shape", each))),
)
def test_drafts_stay_in_their_requests_row(harness, state_shape, buffer):
    states = draft_two_tokens(harness, state_shape, buffer, 2).reshape(4, -1, *state_shape)
    expected = torch.zeros(states.shape[:2])
    expected[1:3, :2] = torch.tensor([[2, 3], [3, 4]])
    assert torch.equal(states.flatten(2), expected[..., None].expand_as(states.flatten(2)))


def test_buffer_without_rows_is_cut_by_cache_steps(harness):
    states = draft_two_tokens(harness, (2, 8, 16), torch.zeros(12, 2, 8, 16), 3)
    assert states[:, 0, 0, 0].tolist() == [0, 0, 0, 2, 3, 0, 3, 4, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("shape", "cache_steps"),
    [
        ((8, 2, 2, 8, 16), 4),
        ((4, 4, 2, 8, 16), 1),
        ((4, 4, 2, 8, 16), 0),
        ((4, 4, 1, 8, 16), 2),
        ((2, 4, 4, 2, 8, 16), 4),
        ((1000,), 2),
    ],
    ids=str,
)
def test_cache_steps_that_do_not_fit_are_refused(harness, shape, cache_steps):
    with pytest.raises(ValueError, match="'cache_steps'"):
        draft_two_tokens(harness, (2, 8, 16), torch.zeros(shape), cache_steps)


def test_scans_over_heads(harness):
    ours = problems.make("linear_scan", dict(b=2, t=9, c=24))
    expected = reference.forward("linear_scan", ours)["h"].view(2, 9, 3, 8)
    a, x = (each.view(2, 9, 3, 8) for each in harness.place(ours).values())
    assert_right(compat.pscan(a, x), expected)
    assert_right(compat.triton_ssm_scan(a, x, 9), expected)
    with pytest.raises(ValueError, match="'T_s' is 8"):
        compat.triton_ssm_scan(a, x, 8)
    with pytest.raises(ValueError, match="gates"):
        compat.pscan(a, x.view(2, 9, 8, 3))


def test_fused_ssm_scan(harness):
    ours = typical("selective_states")
    actual = compat.fused_ssm_scan(*harness.place(ours).values(), 37)
    assert_right(actual, reference.forward("selective_states", ours)["h"])


def test_mimo_from_precomputed_sums(harness):
    ours = typical("mimo_forward")
    theirs = harness.place(ours)
    sums = compat.compute_dacs_segsum_triton(theirs.pop("adt"), 16)
    theirs |= dict(zip(["dA_cs", "dA_cs_rev", "segsum"], sums, strict=True))
    theirs |= dict(chunk_size=16, rotary_dim_divisor=4, dtype=torch.float32)
    results = compat.mamba_mimo_forward(**theirs, return_state=True)
    expected = reference.forward("mimo_forward", ours)
    for actual, right in zip(results, expected.values(), strict=True):
        assert_right(actual, right, 2e-3)
    assert compat.mamba_mimo_forward(**theirs)[1:] == (None, None)
    with pytest.raises(ValueError, match="'dtype'"):
        compat.mamba_mimo_forward(**theirs | {"dtype": "bfloat16"})


def test_mimo_from_precomputed_sums_with_a_norm(harness):
    ours = typical("mimo_forward", b=1, t=20)
    weight = torch.rand(2, 32) + 0.5
    ranks = reference.forward("mimo_forward", without(ours, "z mimo_z mimo_o"))["y_ranks"]
    gate = torch.einsum("bthp,hrp->btrhp", ours["z"], ours["mimo_z"])
    gated = ranks * (ranks.square().mean(-1, True) + 0.5) ** -0.5 * gate * gate.sigmoid()
    unweighted = torch.einsum("btrhp,hrp->bthp", gated, ours["mimo_o"].double())

    theirs = harness.place(ours)
    sums = compat.compute_dacs_segsum_triton(theirs.pop("adt"), 16)
    theirs |= dict(zip(["dA_cs", "dA_cs_rev", "segsum"], sums, strict=True))
    order = list(inspect.signature(compat.mamba_mimo_forward).parameters)[:16]
    theirs = *map(theirs.get, order), 16, 4, F32, False
    y, _, _ = compat.mamba_mimo_forward(*theirs, True, weight.flatten().to(harness.device), 0.5)
    assert_right(y, unweighted * weight, 2e-3)
    assert_right(compat.mamba_mimo_forward(*theirs, True, None, 0.5)[0], unweighted, 2e-3)
    # Before the norm's arguments, these two were `threads` and `num_stages`.
    y, _, _ = compat.mamba_mimo_forward(*theirs, 128, 0)
    assert_right(y, reference.forward("mimo_forward", ours)["y"], 2e-3)


def test_repeated_state_updates_follow_their_arguments(harness):
    """A repeated call skips the work of the first, so each of these differs in one respect."""
    for b, present in [(2, "D"), (2, "D"), (3, "D"), (2, "dt_bias")]:
        sizes = dict(b=b, t=1, h=4, g=2, p=16, n=32)
        ours = problems.make("state_update", sizes, present=[present], dt_softplus=True)
        for change in ({}, {"dt_softplus": False, "dt": ours["dt"].abs() / 100}):
            theirs = harness.place(problems.part("state_update", ours | change, t=0))
            expected = reference.forward("state_update", ours | change)
            assert_right(compat.selective_state_update(**theirs), expected["y"][:, 0])
            assert_right(theirs["state"], expected["state"])


def chunk_scan(harness, ours, **extra):
    theirs = without(ours, "h0 cu_seqlens") | {"initial_states": ours.get("h0")} | extra
    return compat.mamba_chunk_scan_combined(**harness.place(theirs), chunk_size=256)


def test_chunk_scan(harness):
    ours = problems.with_broadcast("ssd", typical("ssd", BF16), D="p")
    transposed = problems.with_contiguous("ssd", {name: ours[name] for name in "xBC"}, "t")
    y, last = chunk_scan(harness, ours | transposed, D=ours["D"][:, 0], return_final_states=True)
    expected = reference.forward("ssd", ours)
    assert_right(y, expected["y"], 1e-2)
    assert_right(last, expected["h_last"], 1e-2)
    assert y.is_contiguous()


def convolved(harness, t, dtype=BF16, history=0):
    """A convolution's output [b, c, t], and a function that scans it as transformers does."""
    ours = harness.place(without(typical("ssd", dtype, b=2, t=t, h=3, g=1), "x B C z h0"))
    wide = torch.randn(2, 160, history + t, dtype=dtype, device=harness.device)[..., history:]

    def scan(wide):
        x, B, C = (each.unflatten(2, (-1, 32)) for each in wide.mT.split([96, 32, 32], 2))
        return compat.mamba_chunk_scan_combined(x=x, B=B, C=C, chunk_size=256, **ours)

    return wide, scan


@pytest.mark.parametrize("dtype", [F32, F16, BF16], ids=str)
@pytest.mark.parametrize(("t", "history"), [(2, 0), (72, 0), (72, 4), (131, 0)])
def test_transpose_keeps_every_bit(harness, monkeypatch, dtype, t, history):
    wide = torch.randn(2, 200, history + t, dtype=dtype)
    wide[0, 8:11, -1] = torch.tensor([-0.0, torch.inf, torch.finfo(dtype).tiny / 4])
    x = harness.place({"x": wide[:, 8:168, history:].mT.unflatten(2, (2, 80))})["x"]
    expected = x.contiguous()
    monkeypatch.setattr(torch.Tensor, "contiguous", None)
    actual = _transpose.rows_contiguous(x)
    assert actual.is_contiguous()
    assert same_bits(actual, expected)


@pytest.mark.gradient
@pytest.mark.parametrize("compiled", [False, True])
def test_chunk_scan_of_a_convolution(harness, compiled):
    wide, scan = convolved(harness, 40, history=4)
    backend = "inductor" if harness.on_gpu else "aot_eager"
    tested = torch.compile(scan, backend=backend, fullgraph=True) if compiled else scan
    results = []
    for function, leaf in [(tested, wide), (scan, wide.mT.contiguous().mT)]:
        y = function(leaf.requires_grad_())
        results.append([y, *torch.autograd.grad(y, leaf, y)])
    assert all(map(torch.equal, *results))


@pytest.mark.gpu
def test_chunk_scan_of_a_convolution_in_a_cuda_graph(harness):
    wide, scan = convolved(harness, 300)
    scan(wide)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = scan(wide)
    wide.normal_()
    graph.replay()
    assert torch.equal(y, scan(wide.mT.contiguous().mT))


def test_chunk_scan_clamps_a_negative_step(harness):
    ours = typical("ssd", BF16) | {"dt": torch.randn(3, 37, 4).to(BF16) / 10, "dt_softplus": False}
    expected = reference.forward("ssd", ours | {"dt_min": 0})
    assert_right(chunk_scan(harness, ours), expected["y"], 1e-2)


def indexed_sequences():
    """A packed batch, of which only the first sequence has an initial state, and its seq_idx."""
    lengths = [5, 70, 1, 9]
    ours = packed("ssd", lengths, BF16)
    ours["h0"][1:] = 0
    return ours, torch.arange(4).repeat_interleave(torch.tensor(lengths))[None].int()


def test_chunk_scan_with_seq_idx(harness):
    ours, seq_idx = indexed_sequences()
    extra = dict(seq_idx=seq_idx, cu_seqlens=ours["cu_seqlens"], initial_states=ours["h0"][:1])
    wanted = dict(return_final_states=True, return_varlen_states=True)
    y, last, each_last = chunk_scan(harness, ours, **extra, **wanted)
    expected = reference.forward("ssd", ours)
    assert_right(y, expected["y"], 1e-2)
    assert_right(last, expected["h_last"][-1:], 1e-2)
    assert_right(each_last, expected["h_last"], 1e-2)
    assert each_last.dtype == BF16
    _, last, each_last = chunk_scan(harness, ours, **extra, **wanted, state_dtype=F32)
    assert (last.dtype, each_last.dtype) == (F32, F32)
    assert_right(each_last, expected["h_last"], 1e-2)
    with pytest.raises(ValueError, match="cu_seqlens"):
        chunk_scan(harness, ours, **wanted)


@pytest.mark.gradient
def test_chunk_scan_gradients_with_seq_idx(harness):
    ours, seq_idx = indexed_sequences()
    seed = torch.randn_like(ours["x"])
    theirs = harness.place(without(ours, "h0 cu_seqlens") | {"seq_idx": seq_idx})
    leaves = {name: theirs[name].requires_grad_() for name in ("x", "dt", "A", "B")}
    compat.mamba_chunk_scan_combined(**theirs, chunk_size=64).backward(seed.to(harness.device))
    expected = reference.backward("ssd", without(ours, "h0"), {"d_y": seed})
    for name, leaf in leaves.items():
        assert_right(leaf.grad, expected[f"d_{name}"], 2e-2)


@pytest.mark.gpu
def test_seq_idx_needs_no_synchronisation(harness):
    ours, seq_idx = indexed_sequences()
    theirs = harness.place(without(ours, "h0 cu_seqlens") | {"seq_idx": seq_idx})
    expected = compat.mamba_chunk_scan_combined(**theirs, chunk_size=64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = compat.mamba_chunk_scan_combined(**theirs, chunk_size=64)
    graph.replay()
    assert torch.equal(y, expected)


def test_mamba3_siso_combined(harness):
    ours = without(packed("mamba3", [9, 30], BF16, r=1), "mimo_v mimo_o mimo_z")
    placed = harness.place(problems.part("mamba3", ours, r=0))
    order = "q k v adt dt trap q_bias k_bias angles D z"
    states = tuple(placed[name] for name in ("angle0", "h0", "k0", "v0"))
    theirs = *(placed[name] for name in order.split()), states, 64
    results = compat.mamba3_siso_combined(*theirs, True, placed["cu_seqlens"])
    expected = reference.forward("mamba3", ours | {"adjacent_pairs": True})
    expected |= {"y_ranks": expected["y_ranks"][:, :, 0], "k_last": expected["k_last"][:, 0]}
    for actual, right in zip(results, expected.values(), strict=True):
        assert_right(actual, right, 1e-2)
    alone = compat.mamba3_siso_combined(*theirs, False, placed["cu_seqlens"])
    assert_right(alone, expected["y_ranks"], 1e-2)


def test_mamba3_mimo(harness):
    ours = without(typical("mamba3", BF16), "angle0 h0 k0 v0")
    order = "q k v adt dt trap q_bias k_bias mimo_v mimo_z mimo_o angles D z"
    theirs = list(map(harness.place(ours).get, order.split()))
    results = compat.mamba3_mimo(*theirs, 16, 4, BF16, return_state=True)
    for actual, (name, right) in zip(
        results, reference.forward("mamba3", ours).items(), strict=True
    ):
        assert_right(actual, reference.unwrapped(name, actual.cpu(), right), 1e-2)
    with pytest.raises(ValueError, match="n / 2"):
        compat.mamba3_mimo(*theirs, 16, 2, BF16)


@pytest.mark.gradient
def test_mamba3_mimo_with_its_norm(harness):
    ours = without(typical("mamba3", BF16, b=1, t=20), "angle0 h0 k0 v0")
    order = "q k v adt dt trap q_bias k_bias mimo_v mimo_z mimo_o angles D z"
    theirs = *map(harness.place(ours).get, order.split()), 16, 4, BF16, False, None
    weight, seed = torch.rand(2, 32) + 0.5, torch.randn_like(ours["v"])
    leaf = weight.flatten().to(harness.device).clone().requires_grad_()
    assert_right(
        compat.mamba3_mimo(*theirs, False, leaf), reference.forward("mamba3", ours)["y"], 1e-2
    )
    y = compat.mamba3_mimo(*theirs, True, leaf, 0.5)
    y.backward(seed.to(harness.device))
    ours |= dict(rms_norm=True, norm_weight=weight, norm_eps=0.5)
    assert_right(y.detach(), reference.forward("mamba3", ours)["y"], 1e-2)
    expected = reference.backward("mamba3", ours, {"d_y": seed})["d_norm_weight"]
    assert_right(leaf.grad, expected.flatten(), 2e-2)
    with pytest.raises(ValueError, match=r"'outproj_norm_weight' is \[32, 2\]"):
        compat.mamba3_mimo(*theirs, True, leaf.view(32, 2))


def test_mamba3_mimo_gives_each_sequence_its_last_v(harness):
    ours = without(packed("mamba3", [9, 1, 30], BF16), "angle0 h0 k0 v0")
    placed = harness.place(ours)
    order = "q k v adt dt trap q_bias k_bias mimo_v mimo_z mimo_o angles D z"
    theirs = map(placed.get, order.split())
    y, *_, v_last = compat.mamba3_mimo(*theirs, 16, 4, BF16, True, placed["cu_seqlens"])
    assert torch.equal(v_last.cpu(), ours["v"][0, [8, 9, 39]])
    assert_right(y, reference.forward("mamba3", ours)["y"], 1e-2)


def test_chunk_scan_does_not_reset_at_cu_seqlens(harness):
    ours = without(packed("ssd", [5, 20], BF16), "h0")
    y, _ = chunk_scan(harness, ours, cu_seqlens=ours["cu_seqlens"], return_varlen_states=True)
    assert_right(y, reference.forward("ssd", without(ours, "cu_seqlens"))["y"], 1e-2)


def test_state_update_of_an_f32_state_from_bf16_slices(harness):
    sizes = dict(b=3, t=1, h=4, g=2, p=16, n=32)
    ours = problems.make("state_update", sizes, BF16, ["D", "dt_bias"], dt_softplus=True)
    ours = problems.with_tied_heads(ours)
    theirs = harness.place(problems.part("state_update", ours, t=0))
    projection = torch.cat([theirs[name].flatten(1) for name in "xBC"], 1)
    for name, columns in zip("xBC", projection.split(64, 1), strict=True):
        theirs[name] = columns.view_as(theirs[name])
    expected = reference.forward("state_update", ours)
    y = compat.selective_state_update(**theirs)
    assert y.dtype == BF16
    assert_right(y.view(3, 64), expected["y"].view(3, 64), 1e-2)
    assert_right(theirs["state"], expected["state"])


@pytest.mark.parametrize(
    ("function", "names"),
    [
        ("selective_scan_fn", "u delta A B C D z delta_bias delta_softplus return_last_state"),
        (
            "selective_state_update",
            "state x dt A B C D z dt_bias dt_softplus state_batch_indices pad_slot_id out"
            " disable_state_update intermediate_states_buffer cache_steps retrieve_parent_token"
            " intermediate_state_indices",
        ),
        (
            "mamba_chunk_scan_combined",
            "x dt A B C chunk_size D z dt_bias initial_states seq_idx cu_seqlens dt_softplus"
            " dt_limit return_final_states return_varlen_states state_dtype",
        ),
        (
            "mamba3_siso_combined",
            "Q K V ADT DT Trap Q_bias K_bias Angles D Z Input_States chunk_size"
            " return_final_states cu_seqlens",
        ),
        (
            "mamba3_mimo",
            "Q K V ADT DT Trap Q_bias K_bias MIMO_V MIMO_Z MIMO_Out Angles D Z chunk_size"
            " rotary_dim_divisor dtype return_state cu_seqlens fuse_pregate_headwise_rms_norm"
            " outproj_norm_weight outproj_norm_eps",
        ),
        (
            "mamba_mimo_forward",
            "q k v q_bias k_bias mimo_v mimo_o z D mimo_z angles dA_cs dA_cs_rev dt trap segsum"
            " chunk_size rotary_dim_divisor dtype return_state fuse_pregate_headwise_rms_norm"
            " outproj_norm_weight outproj_norm_eps threads num_stages",
        ),
    ],
    ids=["scan", "update", "chunks", "siso", "mimo", "mimo_forward"],
)
def test_parameters_are_spelled_as_upstream(function, names):
    """transformers drops each keyword that a function's signature does not name."""
    assert list(inspect.signature(getattr(compat, function)).parameters) == names.split()
