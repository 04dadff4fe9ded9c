"""Randomly initialised models give the same results with our kernels as with their own."""

import importlib
import sys
import warnings

import pytest
import torch
import transformers

import reference
import ssm_kernels
from ssm_kernels import _launcher

COMMON = dict(vocab_size=64, hidden_size=32, num_hidden_layers=2)
LAYERS = {"mamba": 2, "mamba2": 2, "nemotron_h": 1}
CONFIGS = {
    "mamba": lambda: transformers.MambaConfig(**COMMON, expand=4),
    "mamba2": lambda: transformers.Mamba2Config(
        **COMMON, num_heads=4, head_dim=16, n_groups=2, state_size=32, chunk_size=8
    ),
    "nemotron_h": lambda: transformers.NemotronHConfig(
        **COMMON,
        hybrid_override_pattern="M*",
        num_attention_heads=2,
        num_key_value_heads=2,
        mamba_num_heads=4,
        mamba_head_dim=16,
        n_groups=2,
        ssm_state_size=32,
        chunk_size=8,
    ),
}


@pytest.fixture
def launches(monkeypatch):
    """Counts our scans' launches, and undoes the patch after the test."""
    monkeypatch.setitem(sys.modules, "mamba_ssm", None)  # The models would prefer it to their own.
    seen = []
    run = _launcher.Call.run

    def counting(call, tensors):
        if len(tensors) > 2:  # A transpose has two.
            seen.append(call)
        return run(call, tensors)

    monkeypatch.setattr(_launcher.Call, "run", counting)
    monkeypatch.setattr(ssm_kernels._transformers, "setattr", monkeypatch.setattr, raising=False)
    return seen


def bound(family):
    """Mamba-2's GEMMs use tf32."""
    return 2e-5 if family == "mamba" else 2e-3


def build(family, device):
    return transformers.AutoModelForCausalLM.from_config(CONFIGS[family]()).to(device)


@pytest.mark.parametrize("family", list(CONFIGS))
def test_prefill_and_cached_decode(harness, launches, family):
    model = build(family, harness.device).eval()
    prompt = torch.randint(1, 64, (2, 11), device=harness.device)

    def logits():
        settings = dict(max_new_tokens=4, min_new_tokens=4, do_sample=False, output_logits=True)
        return torch.stack(model.generate(prompt, **settings, return_dict_in_generate=True).logits)

    expected = logits()
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    assert reference.error(logits(), expected) <= bound(family)
    assert len(launches) == 4 * LAYERS[family]


@pytest.mark.gradient
@pytest.mark.parametrize("family", list(CONFIGS))
def test_training_step(harness, launches, family):
    model = build(family, harness.device).train()
    tokens = torch.randint(64, (2, 19), device=harness.device)

    def gradients():
        loss = model(tokens, labels=tokens, use_cache=False).loss
        return torch.autograd.grad(loss, list(model.parameters()))

    expected = gradients()
    ssm_kernels.patch_transformers(cpu=not harness.on_gpu)
    assert max(map(reference.error, gradients(), expected)) <= 2 * bound(family)
    assert len(launches) == 2 * LAYERS[family]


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
    assert len(launches) == LAYERS["mamba2"]
