"""Linear attention, the delta rule and RWKV-7: each model's form, and their hard cases."""

import math

import pytest
import torch
from torch.nn.functional import normalize

import problems
import reference
from harness import BF16, F16, F32, SIZES, same_bits

# A model's kernel, and the optional decay that it gives.
MODELS = {
    "retention": ("linear_attention", ["log_decay"]),
    "gla": ("linear_attention", ["key_log_decay"]),
    "deltanet": ("delta_rule", []),
    "gated_deltanet": ("delta_rule", ["log_decay"]),
    "kda": ("delta_rule", ["key_log_decay"]),
    "rwkv7": ("rwkv7", []),
}
every_model = pytest.mark.parametrize("model", list(MODELS))
decaying = pytest.mark.parametrize("model", [name for name in MODELS if name != "deltanet"])


def problem(model, dtype=BF16, present=("h0",), **sizes):
    kernel, decays = MODELS[model]
    sizes = SIZES[kernel] | dict(b=1, t=75) | sizes
    return kernel, problems.make(kernel, sizes, dtype, [*decays, *present])


def decay_of(arguments):
    return arguments.get("key_log_decay", arguments.get("log_decay"))


@every_model
def test_ragged_lengths(harness, model):
    for t in [0, 1, 17, 64, 150] + ([1025] if harness.on_gpu else []):
        harness.check(*problem(model, b=2, t=t))


@every_model
@pytest.mark.gradient
def test_gradients(harness, model):
    for t in [0, 1, 75] + ([1025] if harness.on_gpu else []):
        harness.check_gradients(*problem(model, t=t))


@pytest.mark.gradient
@pytest.mark.parametrize("dtype", [F16, F32], ids=["f16", "f32"])
@pytest.mark.parametrize("model", ["gla", "gated_deltanet", "kda", "rwkv7"])
def test_other_types(harness, model, dtype):
    kernel, arguments = problem(model, dtype, t=40, h=2, g=1)
    harness.check(kernel, arguments)
    harness.check_gradients(kernel, arguments)


@every_model
@pytest.mark.gpu
@pytest.mark.gradient
@pytest.mark.parametrize("arch", [None, "sm_80"])
def test_deployed_size(harness, model, arch):
    width = 64 if model == "rwkv7" else 128
    kernel, arguments = problem(model, b=2, t=300, n=width, p=width)
    harness.check(kernel, arguments, arch=arch)
    harness.check_gradients(kernel, arguments, arch=arch)


@pytest.mark.gradient
@pytest.mark.parametrize("model", ["gla", "gated_deltanet", "rwkv7"])
def test_packed(harness, model):
    lengths = [3, 0, 70, 16]
    kernel, arguments = problem(model, t=sum(lengths) + 5, Q=len(lengths), h=2, g=1)
    arguments["cu_seqlens"] = problems.cu_seqlens(lengths)
    harness.check(kernel, arguments)
    harness.check_gradients(kernel, arguments)


@every_model
@pytest.mark.schedule
def test_split_keeps_what_has_not_decayed(harness, model):
    kernel, arguments = problem(model, t=200, h=2, g=1)
    if (decay := decay_of(arguments)) is not None:
        decay *= 1e-3
    harness.check(kernel, arguments, "chunked chunk=16 segment=2")


@decaying
@pytest.mark.gradient
def test_decays_from_none_to_total(harness, model):
    kernel, arguments = problem(model)
    decay = decay_of(arguments)
    levels = torch.tensor([0, 0, 0, 0, -40, -math.inf])
    decay.copy_(levels[torch.randint(len(levels), decay.shape)])
    harness.check(kernel, arguments)
    harness.check_gradients(kernel, arguments)


@pytest.mark.parametrize("model", ["deltanet", "gated_deltanet", "kda"])
def test_a_repeated_key_holds_its_last_value(harness, model):
    kernel, arguments = problem(model)
    arguments["k"].zero_()[..., 0] = 1
    arguments["q"] = arguments["k"].clone()
    arguments["beta"].fill_(1)
    if (decay := decay_of(arguments)) is not None:
        decay.zero_()
    y = harness.run(harness.load(kernel), arguments)["y"]
    assert reference.error(y, arguments["v"].double()) <= reference.bound(kernel, arguments)


@pytest.mark.parametrize("model", ["deltanet", "gated_deltanet", "kda"])
def test_similar_keys_and_reflections(harness, model):
    """Cosines are about 0.9, and beta goes up to 2."""
    kernel, arguments = problem(model, t=150)
    shared = normalize(torch.randn(arguments["k"].shape[-1]), dim=0)
    arguments["k"] = normalize(3 * shared + arguments["k"], dim=-1).to(BF16)
    arguments["beta"] *= 2
    harness.check(kernel, arguments)


@pytest.mark.parametrize("model", ["retention", "gla"])
def test_state_outside_the_range_of_f16(harness, model):
    kernel, arguments = problem(model, F16, (), t=200, h=2, g=1)
    arguments["v"].fill_(32)
    arguments["k"].zero_()[..., 0] = 32
    arguments["q"].zero_()[..., 0] = 1 / 1024
    decay_of(arguments).zero_()
    y = harness.run(harness.load(kernel), arguments)["y"]
    assert torch.equal(y, torch.arange(1, 201, dtype=F16)[:, None, None].expand_as(y))


@pytest.mark.gradient
@pytest.mark.parametrize(("model", "bias"), [("gated_deltanet", "dt_bias"), ("kda", "key_dt_bias")])
def test_raw_gates_and_unnormalized_keys(harness, model, bias):
    kernel, arguments = problem(model, present=("A_log", bias), t=40)
    arguments["k"] *= 3
    arguments["beta"].normal_()
    decay_of(arguments).normal_()
    arguments |= dict(l2_norm=True, beta_sigmoid=True, scale=0.25)
    harness.check(kernel, arguments)
    harness.check_gradients(kernel, arguments)


@pytest.mark.parametrize("model", ["gated_deltanet", "kda"])
def test_keys_and_queries_of_any_length(harness, model):
    kernel, arguments = problem(model, present=(), b=1, t=70, h=2, g=1, n=64, p=64)
    for name in "qk":
        arguments[name] *= 2.0 ** torch.randint(-12, 20, [1, 70, 1, 1])
        arguments[name][:, 5::9] = 0
    harness.check(kernel, arguments | dict(l2_norm=True))


@every_model
def test_decoding_continues_a_prefill(harness, model):
    kernel, arguments = problem(model, b=2, t=23)
    expected = reference.forward(kernel, arguments)
    prompt = harness.run(harness.load(kernel), problems.part(kernel, arguments, t=slice(20)))
    rest = problems.part(kernel, arguments, t=slice(20, None))
    del rest["h0"]
    pool = torch.stack([prompt["h_last"][1], arguments["h0"][0], prompt["h_last"][0]])
    rest |= dict(state=pool, slots=torch.tensor([2, 0]))
    decoded = harness.run(harness.load(f"{kernel}_step"), rest)
    limit = reference.bound(kernel, arguments)
    assert reference.error(decoded["y"], expected["y"][:, 20:]) <= limit
    assert reference.error(decoded["state"][[2, 0]], expected["h_last"]) <= limit
    assert same_bits(decoded["state"][1], pool[1])


@pytest.mark.parametrize("kernel", [f"{name}_step" for name in problems.MATRIX_STATES])
def test_padding_rows(harness, kernel):
    arguments = problems.make(kernel, SIZES[kernel] | dict(b=4, S=3), BF16)
    results = harness.check(kernel, arguments | dict(slots=torch.tensor([2, 0, 3, -1]), pad_slot=0))
    assert not results["y"][1:].any()


@pytest.mark.gradient
@pytest.mark.parametrize("model", ["gated_deltanet", "gla"])
def test_the_widest_heads_in_use(harness, model):
    """These are the defaults of flash-linear-attention's layers."""
    kernel, arguments = problem(model, t=35, h=1, g=1, n=256, p=512)
    harness.check(kernel, arguments)
    harness.check_gradients(kernel, arguments)
