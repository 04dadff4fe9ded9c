"""Randomly initialised models give the same results with our kernels as with their own."""

import importlib
import math
import sys
import warnings

import pytest
import torch
import transformers

import reference
import ssm_kernels
from ssm_kernels import _launcher

COMMON = dict(vocab_size=64, hidden_size=32, num_hidden_layers=2, pad_token_id=0, eos_token_id=1)
ATTENTION = dict(COMMON, num_attention_heads=2, num_key_value_heads=2, intermediate_size=32)
DELTA = dict(ATTENTION, layer_types=["linear_attention", "full_attention"])
HEADS = dict(linear_num_key_heads=2, linear_num_value_heads=4)
HEADS |= dict(linear_key_head_dim=16, linear_value_head_dim=32)
MAMBA2 = dict(mamba_n_heads=4, mamba_d_head=16, mamba_n_groups=2, mamba_d_state=32)
MAMBA2 |= dict(mamba_chunk_size=8)
# For each family: its configuration, and the kernels that one call of the model launches.
MODELS = {
    "mamba": (dict(COMMON, expand=4), 4),
    "falcon_mamba": (dict(COMMON, expand=4), 4),
    "mamba2": (dict(COMMON, num_heads=4, head_dim=16, n_groups=2, state_size=32, chunk_size=8), 6),
    "nemotron_h": (
        dict(ATTENTION, hybrid_override_pattern="M*", mamba_num_heads=4, mamba_head_dim=16)
        | dict(n_groups=2, ssm_state_size=32, chunk_size=8),
        3,
    ),
    "falcon_h1": (dict(ATTENTION, **MAMBA2, mamba_d_ssm=64, mamba_rms_norm=False), 4),
    "qwen3_next": (dict(DELTA, **HEADS, head_dim=16, mlp_only_layers=[0, 1]), 5),
    "qwen3_5_text": (dict(DELTA, **HEADS, head_dim=16), 5),
    "olmo_hybrid": (DELTA | HEADS | dict(linear_num_key_heads=8, linear_num_value_heads=8), 5),
    "kimi_linear": (
        dict(DELTA, linear_num_heads=2, linear_head_dim=16, mlp_layer_types=["dense"] * 2),
        5,
    ),
}


@pytest.fixture
def launches(monkeypatch):
    """Counts our launches, and undoes the patch after the test."""
    monkeypatch.setitem(sys.modules, "mamba_ssm", None)  # The models would prefer it to their own.
    seen = []
    run = _launcher.Call.run

    def counting(call, tensors):
        seen.append(call)
        return run(call, tensors)

    monkeypatch.setattr(_launcher.Call, "run", counting)
    monkeypatch.setattr(ssm_kernels._transformers, "setattr", monkeypatch.setattr, raising=False)
    return seen


def bound(family):
    """The GEMMs of chunked scans may use tf32."""
    return 2e-5 if family.endswith("mamba") else 2e-3


def build(family, device):
    config = transformers.AutoConfig.for_model(family, **MODELS[family][0])
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():  # As they start, most leave the mixers little say in the result.
        for name, weight in model.named_parameters():
            if "conv1d" in name or name.endswith("norm.weight"):
                weight.add_(torch.randn_like(weight) / 2)
            elif "A_log" in name:
                weight.uniform_(-3, 0)
    return model.to(device)


@pytest.mark.parametrize("family", list(MODELS))
def test_prefill_and_cached_decode(harness, launches, family):
    model = build(family, harness.device).eval()
    prompt = torch.randint(1, 64, (2, 11), device=harness.device)

    mask = torch.ones_like(prompt)
    mask[0, :3] = 0

    def logits():
        settings = dict(max_new_tokens=4, min_new_tokens=4, do_sample=False, output_logits=True)
        settings["attention_mask"] = mask
        return torch.stack(model.generate(prompt, **settings, return_dict_in_generate=True).logits)

    expected = logits()
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    assert reference.error(logits(), expected) <= bound(family)
    # A step convolves the queries, keys and values together.
    prefill = MODELS[family][1]
    assert len(launches) == prefill + 3 * (3 if prefill == 5 else prefill)


@pytest.mark.gradient
@pytest.mark.parametrize("family", list(MODELS))
def test_training_step(harness, launches, family):
    model = build(family, harness.device).train()
    tokens = torch.randint(64, (2, 19), device=harness.device)

    def gradients():
        loss = model(tokens, labels=tokens, use_cache=False).loss
        return torch.autograd.grad(loss, list(model.parameters()))

    expected = gradients()
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    assert max(map(reference.error, gradients(), expected)) <= 2 * bound(family)
    assert len(launches) == 2 * MODELS[family][1]


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["mamba2", "qwen3_next", "kimi_linear"])
@torch.no_grad()
def test_f32_scans_use_tf32_only_where_pytorch_may(harness, launches, family):
    mixer = first_mixer(build(family, harness.device).eval())
    hidden = torch.randn(2, 19, 32, device=harness.device)
    expected = mixer(hidden)
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    exact = reference.error(mixer(hidden), expected)
    assert exact <= 2e-5
    torch.set_float32_matmul_precision("high")
    try:
        assert 5 * exact < reference.error(mixer(hidden), expected) <= bound(family)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("family", ["mamba", "mamba2", "qwen3_next"])
def test_a_prompt_in_two_calls(harness, launches, family):
    model = build(family, harness.device).eval().requires_grad_(False)
    prompt = torch.randint(1, 64, (2, 11), device=harness.device)
    expected = model(prompt).logits[:, 2:]
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    first = model(prompt[:, :2], use_cache=True)
    cache = {name: first[name] for name in first.keys() - {"logits"}}
    actual = model(prompt[:, 2:], use_cache=True, **cache).logits
    assert reference.error(actual, expected) <= bound(family)


@pytest.mark.parametrize("family", ["mamba2", "qwen3_next"])
@torch.no_grad()
def test_a_mixer_compiles_as_one_graph(harness, launches, family):
    mixer = first_mixer(build(family, harness.device).eval())
    hidden = torch.randn(2, 11, 32, device=harness.device)
    expected = mixer(hidden)
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    actual = torch.compile(mixer, fullgraph=True, backend="aot_eager")(hidden)
    assert reference.error(actual, expected) <= bound(family)
    assert launches


def first_mixer(model):
    return next(each for each in model.modules() if hasattr(each, "conv1d"))


@pytest.mark.parametrize(
    ("family", "bounds"), [("mamba", False), ("mamba2", False), ("qwen3_next", True)]
)
@torch.no_grad()
def test_packed_sequences_stay_apart(harness, launches, family, bounds):
    mixer = first_mixer(build(family, harness.device).eval())
    hidden = torch.randn(1, 11, 32, device=harness.device)
    expected = torch.cat([mixer(each) for each in hidden.split([4, 7], 1)], 1)
    packing = {"seq_idx": [[0] * 4 + [1] * 7]} | ({"cu_seq_lens_q": [0, 4, 11]} if bounds else {})
    packing = {name: torch.tensor(each).int().to(harness.device) for name, each in packing.items()}
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    assert reference.error(mixer(hidden, **packing), expected) <= bound(family)


@pytest.mark.gradient
@pytest.mark.parametrize("family", ["mamba2", "qwen3_next"])
def test_no_activation_is_copied(harness, launches, family):
    mixer = first_mixer(build(family, harness.device).train())
    hidden = torch.randn(2, 40, 32, device=harness.device, requires_grad=True)
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    with torch.profiler.profile(record_shapes=True) as profile:
        mixer(hidden).backward(hidden.detach())
    copies = [each for each in profile.events() if each.name in ("aten::copy_", "aten::cat")]
    # The gates of Qwen3-Next, with 4 heads, are gathered.
    sizes = [math.prod(each.input_shapes[0]) for each in copies if 40 in each.input_shapes[0]]
    assert max(sizes, default=0) <= 2 * 40 * 8


@pytest.mark.parametrize("family", ["mamba2", "qwen3_next", "kimi_linear"])
def test_the_layers_own_code_calls_our_kernels_too(harness, launches, monkeypatch, family):
    model = build(family, harness.device).eval()
    prompt = torch.randint(1, 64, (2, 11), device=harness.device)
    settings = dict(max_new_tokens=2, min_new_tokens=2, do_sample=False, output_logits=True)
    expected = model.generate(prompt, **settings, return_dict_in_generate=True).logits
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    monkeypatch.setattr(ssm_kernels._mixers, "can_run", lambda *arguments: False)
    actual = model.generate(prompt, **settings, return_dict_in_generate=True).logits
    assert reference.error(torch.stack(actual), torch.stack(expected)) <= bound(family)
    assert len(launches) == (8 if family == "mamba2" else 4)


@pytest.mark.parametrize("family", ["mamba", "mamba2"])
@pytest.mark.parametrize("left", ["cpu", "float64"])
def test_cpu_and_float64_models_keep_their_own_code(harness, launches, family, left):
    model = build(family, "cpu") if left == "cpu" else build(family, harness.device).double()
    prompt = torch.randint(1, 64, (2, 5), device=model.device)

    def logits():
        settings = dict(max_new_tokens=2, min_new_tokens=2, do_sample=False, output_logits=True)
        decoded = model.eval().generate(prompt, **settings, return_dict_in_generate=True).logits
        return [*decoded, model.train()(prompt, use_cache=False).logits]

    expected = logits()
    ssm_kernels.patch_transformers(cpu=True)
    if left == "cpu":
        ssm_kernels.patch_transformers()  # The last call decides.
    assert all(map(torch.equal, logits(), expected))
    assert not launches


def test_every_scan_of_this_transformers_is_patched(launches):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        skipped = ssm_kernels.patch_transformers()
    assert all(name.endswith(".mamba_inner_fn") for name in skipped)
    assert not [each for each in caught if "lacks" in str(each.message)]


def test_what_is_missing_is_reported_and_the_rest_is_patched(harness, launches, monkeypatch):
    mamba = importlib.import_module("transformers.models.mamba.modeling_mamba")
    monkeypatch.delattr(mamba, "mamba_selective_scan")
    monkeypatch.setitem(sys.modules, "transformers.models.zamba.modeling_zamba", None)
    with pytest.warns(UserWarning, match=r"lacks mamba\.mamba_selective_scan, zamba\."):
        skipped = ssm_kernels.patch_transformers(cpu=True)
    assert {"mamba.mamba_selective_scan", "zamba.mamba_selective_state_update"} <= set(skipped)
    with torch.no_grad():
        build("mamba2", harness.device)(torch.ones(1, 3, dtype=torch.long, device=harness.device))
    assert len(launches) == MODELS["mamba2"][1]
