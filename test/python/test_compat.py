"""The drop-ins, in their callers' layouts, against the float64 references."""

import pytest
import torch

import problems
import reference
from harness import typical
from ssm_kernels import compat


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


def test_complex_decay_is_refused():
    u, B = torch.ones(1, 2, 3), torch.ones(1, 4, 6)
    with pytest.raises(NotImplementedError, match="complex 'A'"):
        compat.selective_scan_fn(u, u, torch.ones(2, 4, dtype=torch.complex64), B, B)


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
