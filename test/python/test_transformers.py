"""Randomly initialised models give the same results with our kernels as with their own."""

import sys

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
    ssm_kernels.patch_transformers()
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
    ssm_kernels.patch_transformers()
    assert max(map(reference.error, gradients(), expected)) <= 2 * bound(family)
    assert len(launches) == 2 * LAYERS[family]
