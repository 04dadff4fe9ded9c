"""The `forward` of each family's mixer in transformers, on our layer cores.

The projections are still called as modules, so adapters, hooks and quantisation apply to them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _cores, _parts
from ._cores import Context, Conv, Norm
from ._tracing import constant_in_graphs

Mixer = Callable[[Any, Tensor, Context], Tensor]
SILU = ("silu", "swish")


def _conv(layer: Any) -> Conv:
    return Conv(layer.conv1d.weight.squeeze(1), layer.conv1d.bias)


def _rates(layer: Any) -> Tensor:
    rates: Tensor = -layer.A_log.float().exp()
    return rates


def mamba1(layer: Any, hidden: Tensor, context: Context) -> Tensor:
    def select(u: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        group = 1, layer.ssm_state_size
        low, B, C = _cores.split_channels(layer.x_proj(u), [layer.time_step_rank], group, group)
        if hasattr(layer, "dt_layernorm"):
            low, B, C = layer.dt_layernorm(low), layer.b_layernorm(B), layer.c_layernorm(C)
        return torch.nn.functional.linear(low, layer.dt_proj.weight), B, C

    weights = _rates(layer), layer.D, layer.dt_proj.bias
    y = _cores.mamba1(layer.in_proj(hidden), _conv(layer), select, *weights, context)
    return layer.out_proj(y)  # type: ignore[no-any-return]


def _mamba2_norm(norm: Any) -> Norm:
    width = norm.weight.shape[0]
    size = getattr(norm, "group_size", width // getattr(norm, "n_groups", 1))
    gate_first = not getattr(norm, "norm_before_gate", False)
    return Norm(norm.weight.view(-1, size), norm.variance_epsilon, gate_first)


def _mamba2(layer: Any, projected: Tensor, context: Context, has_norm: bool = True) -> Tensor:
    weights = _conv(layer), _rates(layer), layer.D, layer.dt_bias
    norm = _mamba2_norm(layer.norm) if has_norm else None
    sizes = layer.head_dim, layer.n_groups, layer.ssm_state_size
    y = _cores.mamba2(projected, *weights, norm, context, sizes, layer.time_step_limit)
    return layer.out_proj(y)  # type: ignore[no-any-return]


def mamba2(layer: Any, hidden: Tensor, context: Context) -> Tensor:
    return _mamba2(layer, layer.in_proj(hidden), context)


def falcon_h1(layer: Any, hidden: Tensor, context: Context) -> Tensor:
    projected = layer.in_proj(hidden * layer.ssm_in_multiplier)
    scaled = projected * layer.mup_vector.to(projected.dtype)
    return _mamba2(layer, scaled, context, layer.mamba_rms_norm)


def _delta_net(
    layer: Any,
    norm: Any,
    qkv: Sequence[Tensor],
    z: Tensor,
    gates: dict[str, Any],
    context: Context,
) -> Tensor:
    """Takes z as [b, t, h p], or already in the norm's shape."""
    p = norm.weight.shape[0]
    z = z.view(1, -1, 1, p) if z.dim() == 3 else z
    weight = norm.weight.expand(z.shape[2], p)
    ours = Norm(weight, norm.variance_epsilon, False, norm.activation == "sigmoid")
    n = getattr(layer, "head_k_dim", p)
    return _cores.delta_net(qkv, z, gates, _conv(layer), ours, context, n)


def _head_gates(layer: Any, beta: Tensor, decay: Tensor) -> dict[str, Any]:
    raw = dict(log_decay=decay, A_log=layer.A_log, dt_bias=layer.dt_bias)
    if getattr(layer, "allow_neg_eigval", False):
        return dict(raw, beta=2 * beta.sigmoid(), beta_sigmoid=False)
    return dict(raw, beta=beta, beta_sigmoid=True)


def qwen3_next(layer: Any, hidden: Tensor, context: Context) -> Tensor:
    """Its projections hold all that belongs to one group of heads, then the next group."""
    g, n, p = layer.num_k_heads, layer.head_k_dim, layer.head_v_dim
    j = layer.num_v_heads // g

    def cut(whole: Tensor) -> list[Tensor]:
        *qkv, z = torch.unflatten(whole, 2, (g, -1)).split_with_sizes([n, n, j * p, j * p], 3)
        return [*qkv, z.view(1, -1, j, p)]

    *qkv, z = _parts.split(layer.in_proj_qkvz(hidden).contiguous(), cut)
    pairs = torch.unflatten(layer.in_proj_ba(hidden), 2, (g, 2, j))
    gates = _head_gates(layer, *pairs.movedim(3, 0).flatten(3).unbind())
    return layer.out_proj(_delta_net(layer, layer.norm, qkv, z, gates, context))  # type: ignore[no-any-return]


def qwen3_5(layer: Any, hidden: Tensor, context: Context) -> Tensor:
    widths = [layer.key_dim], [layer.key_dim], [layer.value_dim]
    qkv = _cores.split_channels(layer.in_proj_qkv(hidden), *widths)
    gates = _head_gates(layer, layer.in_proj_b(hidden), layer.in_proj_a(hidden))
    y = _delta_net(layer, layer.norm, qkv, layer.in_proj_z(hidden), gates, context)
    return layer.out_proj(y)  # type: ignore[no-any-return]


def _project_apart(layer: Any, hidden: Tensor) -> list[Tensor]:
    return [layer.q_proj(hidden), layer.k_proj(hidden), layer.v_proj(hidden)]


def olmo_hybrid(layer: Any, hidden: Tensor, context: Context) -> Tensor:
    gates = _head_gates(layer, layer.b_proj(hidden), layer.a_proj(hidden))
    qkv, z = _project_apart(layer, hidden), layer.g_proj(hidden)
    return layer.o_proj(_delta_net(layer, layer.o_norm, qkv, z, gates, context))  # type: ignore[no-any-return]


def kimi_linear(layer: Any, hidden: Tensor, context: Context) -> Tensor:
    forget, heads = layer.forget_gate, (layer.num_heads, layer.head_dim)
    decay = torch.unflatten(forget.f_b_proj(forget.f_a_proj(hidden)), 2, heads)
    gates = dict(beta=layer.b_proj(hidden), beta_sigmoid=True, key_log_decay=decay)
    gates.update(A_log=forget.A_log.view(-1), key_dt_bias=forget.dt_bias.view(heads))
    qkv, z = _project_apart(layer, hidden), layer.g_b_proj(layer.g_a_proj(hidden))
    return layer.o_proj(_delta_net(layer, layer.o_norm, qkv, z, gates, context))  # type: ignore[no-any-return]


_DELTA_NETS = (qwen3_next, qwen3_5, olmo_hybrid, kimi_linear)
_READ = dict(conv1d="weight", dt_proj="weight", norm="weight", o_norm="weight", forget_gate="A_log")
_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def can_run(layer: Any, hidden: Tensor, cache: Any) -> bool:
    """Whether `forward` can stand in for the layer's own code."""
    if layer.activation not in SILU or not 2 <= layer.conv_kernel_size <= 8:
        return False
    # A cache that can be rolled back keeps every input of the convolution.
    if cache is not None and cache.layers[layer.layer_idx].record_past:
        return False
    # We read these modules' weights, so those must not be offloaded or quantised.
    for module, name in _READ.items():
        weight = getattr(layer._modules.get(module), name, None)
        if weight is not None and (weight.device != hidden.device or weight.dtype not in _FLOATS):
            return False
    return True


@constant_in_graphs
def _allows_tf32() -> bool:
    """Whether PyTorch's own GEMMs may round to tf32. A compiled graph is guarded on this."""
    matmul = torch.backends.cuda.matmul
    # Since 2.9, the older flag raises once the newer setting has been used.
    precision = getattr(matmul, "fp32_precision", None)
    return bool(precision == "tf32" if precision else matmul.allow_tf32)


def forward(
    mixer: Mixer,
    layer: Any,
    hidden: Tensor,
    cache: Any,
    mask: Tensor | None,
    keywords: dict[str, Any],
) -> Tensor:
    """Runs `mixer` from the layer's cache, and updates that."""
    is_delta_net = mixer in _DELTA_NETS
    context = Context(wants_state=cache is not None, seq_idx=keywords.get("seq_idx"))
    context.exact = not _allows_tf32()
    if mask is not None:
        hidden = (hidden * mask[:, :, None]).to(hidden.dtype)
        if not is_delta_net:
            context.mask = mask if mask.dtype == torch.int64 else mask.int()
    resumes = cache is not None and cache.has_previous_state(layer.layer_idx)
    if resumes:
        held = cache.layers[layer.layer_idx]
        window, state = held.conv_states[0], held.recurrent_states[0]
        context.decodes = hidden.shape[1] == 1 and not torch.is_grad_enabled()
        if torch.is_grad_enabled():  # Autograd keeps them, and the cache is overwritten.
            window, state = window.clone(), state.clone()
        context.window, context.state = window, state.mT if is_delta_net else state
    bounds = keywords.get("cu_seq_lens_q") if hidden.shape[0] == 1 and not resumes else None
    # Mamba's cache has one state a row, which `seq_idx` keeps to.
    if bounds is not None and (is_delta_net or cache is None):
        context.cu_seqlens, context.seq_idx = bounds, None

    output = mixer(layer, hidden, context)
    if cache is None or context.state is None:
        return output
    uncounted = hidden.shape[1]
    if not context.decodes:
        width = layer.conv_kernel_size
        latest = torch.cat([each[:, -width:].flatten(2) for each in context.conv_inputs], 2)
        cache.update_conv_state(latest.mT, layer.layer_idx, conv_kernel_size=width)
        last = context.state.mT if is_delta_net else context.state
        cache.update_recurrent_state(last, layer.layer_idx)
        uncounted -= latest.shape[1]
    # Later versions count the tokens that the convolution's state is given.
    if hasattr(cache.layers[layer.layer_idx], "cumulative_length_linear"):
        cache.layers[layer.layer_idx].cumulative_length_linear.add_(uncounted)
    return output
