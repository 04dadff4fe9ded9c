"""The drop-ins for a layer's other parts, and for whole layers, against float64 compositions."""

import functools

import pytest
import torch
from torch.nn.functional import linear, rms_norm, silu
from torch.utils.checkpoint import checkpoint

import layer_reference
import reference
from ssm_kernels import _cores, _parts, compat, gated_norm

pytestmark = pytest.mark.gradient


def compare(harness, ours, exact, inputs, bound=2e-5):
    """Both take the inputs by name, and return a tensor or a tuple."""
    found = []
    for function, dtype, device in [(ours, None, harness.device), (exact, torch.float64, "cpu")]:
        leaves = {k: v.detach().to(device, dtype).requires_grad_() for k, v in inputs.items()}
        outputs = function(**leaves)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        torch.manual_seed(1)
        seeds = [torch.randn(each.shape).to(each) for each in outputs]
        found.append([*outputs, *torch.autograd.grad(outputs, [*leaves.values()], seeds)])
    for index, (actual, expected) in enumerate(zip(*found, strict=True)):
        assert actual.shape == expected.shape
        limit = bound if index < len(outputs) else 2 * bound
        assert reference.error(actual.detach().cpu(), expected.detach()) <= limit, index


def randn(**shapes):
    return {name: torch.randn(shape) for name, shape in shapes.items()}


def test_causal_conv1d_fn_with_states(harness):
    def ours(**inputs):
        out = inputs["x"].new_empty(2, 6, 2)
        y, last = compat.causal_conv1d_fn(
            **inputs, return_final_states=True, final_states_out=out, activation="swish"
        )
        assert last is out
        assert y.is_contiguous()
        return y, last

    def exact(x, weight, bias, initial_states):
        y, last = layer_reference.causal_conv(
            x.mT, weight, bias, initial_states, silu=True
        ).values()
        return y.mT, last

    inputs = randn(x=(2, 6, 21), weight=(6, 3), bias=6, initial_states=(2, 6, 2))
    compare(harness, ours, exact, inputs)


def test_causal_conv1d_fn_with_sequence_numbers(harness):
    numbers = torch.tensor([[0, 0, 0, 0, 1, 2, 2, 2, -1, -1]], dtype=torch.int32)

    def exact(x, weight):
        y = layer_reference.causal_conv(x, weight, seq_idx=numbers, mask=numbers >= 0)["y"]
        return y.mT

    def ours(x, weight):
        return compat.causal_conv1d_fn(x.mT, weight, seq_idx=numbers.to(x.device))

    compare(harness, ours, exact, randn(x=(1, 10, 8), weight=(8, 4)))


@pytest.mark.parametrize("shape", [(2, 8), (2, 8, 3)])
def test_causal_conv1d_update(harness, shape):
    given = randn(x=shape, conv_state=(5, 8, 4), weight=(8, 4), bias=8)
    slots, x = torch.tensor([3, 1], dtype=torch.int32), given["x"].view(2, 8, -1)
    window = given["conv_state"][slots]
    y = layer_reference.causal_conv(
        x.mT, given["weight"], given["bias"], window[..., 1:], silu=True
    )
    state = given["conv_state"].clone()
    state[slots] = torch.cat([window, x], 2)[..., -4:]
    placed = harness.place(given | {"conv_state_indices": slots})
    actual = compat.causal_conv1d_update(**placed, activation="silu")
    assert reference.error(actual.cpu(), y["y"].mT.reshape(shape)) <= 2e-5
    assert torch.equal(placed["conv_state"].cpu(), state)


@pytest.mark.parametrize("before", [False, True])
def test_rmsnorm_fn(harness, before):
    def exact(x, weight, bias, z):
        def norm(u):
            return rms_norm(u.unflatten(-1, (3, 32)), [32], eps=1e-6).flatten(-2) * weight + bias

        return norm(x) * silu(z) if before else norm(x * silu(z))

    def ours(**inputs):
        return compat.rmsnorm_fn(**inputs, group_size=32, norm_before_gate=before)

    compare(harness, ours, exact, randn(x=(2, 5, 96), weight=96, bias=96, z=(2, 5, 96)))


@pytest.mark.parametrize("contiguous", ["t", "c"])
def test_mamba_inner_fn(harness, contiguous):
    c, n, rank = 16, 4, 3
    inputs = randn(conv1d_weight=(c, 1, 4), conv1d_bias=c, x_proj_weight=(rank + 2 * n, c), D=c)
    inputs |= randn(delta_proj_weight=(c, rank), out_proj_weight=(5, c), out_proj_bias=5)
    inputs |= randn(delta_bias=c, B_proj_bias=n, c_rms_weight=n)
    inputs = {name: each / 2 for name, each in inputs.items()} | {"A": -torch.rand(c, n)}
    # The first is mamba-ssm's layout, and the second that of transformers.
    order = (1, 0, 2) if contiguous == "t" else (0, 2, 1)
    inputs["xz"] = torch.randn(2, 2 * c, 12).permute(order).contiguous().permute(order)

    def exact(xz, A, D, delta_bias, **w):
        x, z = xz.mT.chunk(2, 2)
        u = layer_reference.causal_conv(x, w["conv1d_weight"][:, 0], w["conv1d_bias"], silu=True)
        low, B, C = linear(u["y"], w["x_proj_weight"])[:, :, None].split([rank, n, n], 3)
        B, C = B + w["B_proj_bias"], rms_norm(C, [n], w["c_rms_weight"], 1e-6)
        dt = linear(low[:, :, 0], w["delta_proj_weight"])
        y = reference.selective_scan(u["y"], dt, A, B, C, D, z, delta_bias, dt_softplus=True)
        return linear(y["y"], w["out_proj_weight"], w["out_proj_bias"])

    compare(harness, compat.mamba_inner_fn, exact, inputs)


@pytest.mark.parametrize(("mlp", "norm"), [(0, "after"), (8, "before"), (0, None)])
def test_mamba_split_conv1d_scan_combined(harness, mlp, norm):
    h, p, g, n = 4, 16, 2, 16
    widths = [mlp, mlp, h * p, h * p + 2 * g * n, h]
    inputs = randn(zxbcdt=(2, 21, sum(widths)), conv1d_weight=(widths[3], 4), conv1d_bias=widths[3])
    inputs |= randn(dt_bias=h, D=h, initial_states=(2, h, p, n), outproj_weight=(5, mlp + h * p))
    inputs |= {"A": -torch.rand(h)} | (randn(rmsnorm_weight=h * p) if norm else {})

    def exact(zxbcdt, A, D, dt_bias, initial_states, rmsnorm_weight=None, **w):
        gate, value, z, xBC, dt = zxbcdt.split(widths, 2)
        u = layer_reference.causal_conv(xBC, w["conv1d_weight"], w["conv1d_bias"], silu=True)["y"]
        x, B, C = (each.unflatten(2, (-1, 16)) for each in u.split([h * p, g * n, g * n], 2))
        scanned = reference.ssd(
            x, dt, A, B, C, D[:, None], dt_bias=dt_bias, h0=initial_states, dt_softplus=True
        )
        y, z = (each.reshape(2, 21, g, -1) for each in (scanned["y"], z))
        if norm:
            weight, first = rmsnorm_weight.view(g, -1), norm == "after"
            y = layer_reference.gated_norm(y, weight, z, eps=1e-6, gate_first=first)["y"]
        y = torch.cat([silu(gate) * value, (y if norm else y * silu(z)).flatten(2)], 2)
        return linear(y, w["outproj_weight"]), scanned["h_last"]

    def ours(**inputs):
        settings = dict(chunk_size=8, headdim=p, ngroups=g, norm_before_gate=norm == "before")
        return compat.mamba_split_conv1d_scan_combined(
            **inputs, **settings, return_final_states=True
        )

    compare(harness, ours, exact, inputs, 2e-3)


def test_a_compiled_layer_equals_the_eager_one(harness):
    def layer(zxbcdt, weights):
        return compat.mamba_split_conv1d_scan_combined(zxbcdt, **weights, chunk_size=8, headdim=16)

    weights = randn(conv1d_weight=(96, 4), conv1d_bias=96, dt_bias=4, D=4, rmsnorm_weight=64)
    weights = harness.place(weights | {"A": -torch.rand(4)})
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for t in (9, 20):
        zxbcdt = torch.randn(2, t, 164, device=harness.device, requires_grad=True)
        seed = torch.randn(2, t, 64, device=harness.device)
        actual, expected = (
            (y, *torch.autograd.grad(y, zxbcdt, seed))
            for y in (compiled(zxbcdt, weights), layer(zxbcdt, weights))
        )
        assert max(map(reference.error, actual, expected)) <= 2e-5


def test_a_repeated_call_has_the_same_gradients(harness):
    """Also where the backward pass finds its inputs recomputed, or its seed in another layout."""
    x, z = (torch.randn(1, 3, 1, 32, device=harness.device, requires_grad=True) for _ in "xz")
    weight = torch.randn(1, 32, device=harness.device)
    expected = torch.autograd.grad(layer_reference.gated_norm(x, weight, z)["y"].sum(), [x, z])
    again = functools.partial(checkpoint, gated_norm, use_reentrant=False)
    for function in (gated_norm, gated_norm, again):
        y = function(x, weight, z)
        for seed in (torch.ones_like(y), y.new_ones(()).expand_as(y)):
            actual = torch.autograd.grad(y, [x, z], seed, retain_graph=True)
            assert max(map(reference.error, actual, expected)) <= 4e-5
    assert gated_norm(x.detach(), weight, z.detach()).grad_fn is None


def test_a_part_may_be_used_twice_or_never(harness):
    def layer(split, norm, whole, weight):
        x, _, z = split(whole)
        return norm(x, weight, z) + norm(z, weight, x) + x

    def ours(**inputs):
        return layer(
            lambda whole: _cores.split_channels(whole, *[(1, 32)] * 3), gated_norm, **inputs
        )

    def exact(**inputs):
        def norm(*arguments):
            return layer_reference.gated_norm(*arguments)["y"]

        return layer(lambda whole: whole[:, :, None].chunk(3, 3), norm, **inputs)

    compare(harness, ours, exact, randn(whole=(2, 3, 96), weight=(1, 32)))


def test_a_second_derivative_through_parts_raises(harness):
    whole = torch.randn(1, 3, 1, 64, device=harness.device, requires_grad=True)
    x, z = _parts.split(whole, lambda tensor: tensor.chunk(2, 3))
    y = gated_norm(x, torch.ones(1, 32, device=harness.device), z)
    (gradient,) = torch.autograd.grad(y, whole, torch.ones_like(y), create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        (gradient.sum() + whole.sum()).backward()


def test_gradients_of_parts_outlast_a_later_pass(harness):
    whole = torch.randn(1, 3, 1, 64, device=harness.device, requires_grad=True)
    x, z = _parts.split(whole, lambda tensor: tensor.chunk(2, 3))
    y = gated_norm(x, torch.ones(1, 32, device=harness.device), z)
    seed = torch.randn_like(y)
    (first,) = torch.autograd.grad(y, x, seed, retain_graph=True)
    kept = first.clone()
    (second,) = torch.autograd.grad(y, whole, 2 * seed)
    assert torch.equal(first, kept)
    assert torch.equal(second[..., :32], 2 * kept)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: compat.causal_conv1d_fn(x, x[0], activation="relu"), "'activation' is 'relu'"),
        (lambda x: compat.causal_conv1d_fn(x[0], x[0]), "'x' has rank 2"),
        (lambda x: compat.rmsnorm_fn(x, x[0, 0], None, group_size=3), "not groups of 3"),
        (lambda x: compat.rmsnorm_fn(x, x[0, 0], None, z=x.mT), r"'z' is \[2, 4, 6\]"),
        (lambda x: compat.mamba_split_conv1d_scan_combined(x, x[0], *[x[0, 0]] * 4, 8), "headdim"),
    ],
)
def test_faults_are_named(harness, call, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        call(torch.randn(2, 6, 4, device=harness.device))
