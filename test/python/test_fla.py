"""The drop-ins for flash-linear-attention, and the functions that they share their kernels with."""

import pytest
import torch

import problems
import reference
import ssm_kernels
from harness import BF16, SIZES, floats
from ssm_kernels.compat import fla

# A family's kernel, and FLA's leading arguments by our names.
FAMILIES = {
    "gated_delta_rule": ("delta_rule", "q k v log_decay beta"),
    "delta_rule": ("delta_rule", "q k v beta"),
    "kda": ("delta_rule", "q k v key_log_decay beta"),
    "gla": ("linear_attention", "q k v key_log_decay"),
    "simple_gla": ("linear_attention", "q k v log_decay"),
    "rwkv7": ("rwkv7", "q key_log_decay k v read write"),
}


def problem(family, **sizes):
    kernel, names = FAMILIES[family]
    sizes = dict(b=2, t=20, h=2, g=2, n=32, p=16) | sizes
    return problems.make(kernel, sizes, BF16, [*names.split(), "h0"])


def call(form, family, arguments, **keywords):
    leading = [arguments[name] for name in FAMILIES[family][1].split()]
    if (form, family) == ("fused_recurrent", "gated_delta_rule"):
        keywords["beta"] = leading.pop()
    keywords = dict(initial_state=arguments["h0"].mT, output_final_state=True) | keywords
    return getattr(fla, f"{form}_{family}")(*leading, **keywords)


def assert_near(actual, expected, limit=1e-2):
    assert actual.shape == expected.shape
    assert reference.error(actual.detach().cpu(), expected) <= limit


@pytest.mark.parametrize("family", list(FAMILIES))
@pytest.mark.parametrize(("form", "t"), [("chunk", 20), ("fused_recurrent", 1)])
def test_values_and_default_scale(harness, family, form, t):
    arguments = problem(family, t=t)
    scale = 1 if (form, family) == ("chunk", "rwkv7") else 32**-0.5
    expected = reference.forward(FAMILIES[family][0], arguments | {"scale": scale})
    placed = harness.place(arguments)
    y, state = call(form, family, placed)
    assert_near(y, expected["y"])
    assert_near(state.mT, expected["h_last"])
    assert state.is_contiguous()
    assert torch.equal(placed["h0"].cpu(), arguments["h0"])


@pytest.mark.gradient
def test_training_on_a_packed_batch(harness):
    arguments = problem("gated_delta_rule", b=1, Q=3)
    arguments["cu_seqlens"] = problems.cu_seqlens([7, 1, 12]).long()
    placed, d_y = harness.place(arguments), torch.randn_like(arguments["v"])
    leaves = {name: each.requires_grad_() for name, each in floats(placed).items()}
    keywords = dict(cu_seqlens=placed["cu_seqlens"], use_qk_l2norm_in_kernel=True, scale=0.5)
    y, state = call("chunk", "gated_delta_rule", placed, output_final_state=False, **keywords)
    assert state is None
    y.backward(d_y.to(harness.device))
    settings = dict(l2_norm=True, scale=0.5)
    expected = reference.backward("delta_rule", arguments | settings, {"d_y": d_y})
    for name, leaf in leaves.items():
        assert_near(leaf.grad, expected[f"d_{name}"], 2e-2)


def test_values_first_and_raw_gates(harness):
    arguments = problem("gated_delta_rule", t=1) | dict(A_log=torch.rand(2), dt_bias=torch.rand(2))
    expected = reference.forward("delta_rule", arguments | dict(beta_sigmoid=True, scale=1))
    placed = harness.place(arguments)
    gates = dict(use_gate_in_kernel=True, A_log=placed["A_log"], dt_bias=placed["dt_bias"])
    keywords = dict(initial_state=placed["h0"], state_v_first=True, scale=1, **gates)
    y, state = call(
        "fused_recurrent", "gated_delta_rule", placed, use_beta_sigmoid_in_kernel=True, **keywords
    )
    assert_near(y, expected["y"])
    assert_near(state, expected["h_last"])


@pytest.mark.parametrize("lengths", [(), (7, 0, 13)])
def test_reverse(harness, lengths):
    arguments = problem("simple_gla", **dict(b=1, Q=3) if lengths else {})
    order = [*range(7)][::-1] + [*range(7, 20)][::-1] if lengths else [*range(20)][::-1]
    packing = {"cu_seqlens": problems.cu_seqlens(lengths)} if lengths else {}
    flipped = problems.part("linear_attention", arguments, t=order)
    expected = reference.forward("linear_attention", flipped | packing)
    keywords = dict(reverse=True, scale=1, **harness.place(packing))
    y, state = call("fused_recurrent", "simple_gla", harness.place(arguments), **keywords)
    assert_near(y, expected["y"][:, order])
    assert_near(state.mT, expected["h_last"])


@pytest.mark.parametrize("packed", [False, True])
def test_intermediate_states(harness, packed):
    arguments = problem("gated_delta_rule", **dict(b=1, Q=2, t=23) if packed else {})
    packing = {"cu_seqlens": problems.cu_seqlens([20, 3])} if packed else {}
    keywords = dict(return_intermediate_states=True, chunk_size=16, **harness.place(packing))
    _, _, states = call("chunk", "gated_delta_rule", harness.place(arguments), **keywords)
    first = problems.part("delta_rule", arguments, t=slice(16), Q=slice(len(states)))
    expected = [first["h0"], reference.forward("delta_rule", first)["h_last"]]
    expected += [arguments["h0"][1:]] if packed else []
    assert states.dtype == BF16
    assert_near(states.mT, torch.stack(expected, 1))


@pytest.mark.parametrize("v_first", [False, True])
@pytest.mark.parametrize(("family", "n", "p"), [("gla", 272, 288), ("kda", 16, 1040)])
def test_heads_wider_than_the_kernels(harness, family, n, p, v_first):
    arguments = problem(family, b=1, t=2, h=1, g=1, n=n, p=p)
    expected = reference.forward(FAMILIES[family][0], arguments | {"scale": n**-0.5})
    placed = harness.place(arguments)
    layout = dict(state_v_first=True, initial_state=placed["h0"]) if v_first else {}
    y, state = call("fused_recurrent", family, placed, **layout)
    assert_near(y, expected["y"])
    assert_near(state if v_first else state.mT, expected["h_last"])


def test_raw_gate_beside_a_decay_of_keys(harness):
    arguments = problem("kda", t=1)
    g, A_log = torch.randn(2, 1, 2), torch.rand(2)
    log_decay = -A_log.exp() * torch.nn.functional.softplus(g)
    expected = reference.forward("delta_rule", arguments | {"log_decay": log_decay})
    placed = harness.place(arguments | dict(log_decay=g, A_log=A_log))
    gates = dict(use_gate_in_kernel=True, A_log=placed["A_log"], gk=placed["key_log_decay"])
    y, _ = call("fused_recurrent", "gated_delta_rule", placed, scale=1, **gates)
    assert_near(y, expected["y"])


@pytest.mark.parametrize(
    ("form", "family", "name", "value"),
    [
        ("chunk", "simple_gla", "head_first", True),
        ("fused_recurrent", "gla", "gv", torch.zeros(1)),
        ("fused_recurrent", "gated_delta_rule", "gv", torch.zeros(1)),
    ],
)
def test_unsupported_argument_is_named(form, family, name, value):
    with pytest.raises((NotImplementedError, TypeError), match=f"'{name}'"):
        call(form, family, problem(family), **{name: value})


def test_flas_own_warning_and_refusal(harness):
    placed = harness.place(problem("kda", t=1))
    swapped = dict(initial_state=placed["h0"], transpose_state_layout=True)
    with pytest.warns(DeprecationWarning, match="state_v_first"):
        _, state = call("fused_recurrent", "kda", placed, **swapped)
    assert_near(state.mT, call("fused_recurrent", "kda", placed)[1].cpu())
    with pytest.raises(ValueError, match="chunk_size"):
        call("chunk", "kda", placed, chunk_size=16)


@pytest.mark.parametrize("kernel", list(problems.MATRIX_STATES))
def test_functions_take_the_kernels_names(harness, kernel):
    arguments = problems.make(kernel, SIZES[kernel], BF16, problems.optionals(kernel))
    expected = reference.forward(kernel, arguments | {"scale": 0.5})
    placed = harness.place(arguments)
    y, h_last = getattr(ssm_kernels, kernel)(**placed, scale=0.5)
    assert_near(y, expected["y"])
    assert_near(h_last, expected["h_last"])

    pool = placed.pop("h0")
    assert_near(getattr(ssm_kernels, f"{kernel}_step")(pool, **placed, scale=0.5), expected["y"])
    assert_near(pool, expected["h_last"])
