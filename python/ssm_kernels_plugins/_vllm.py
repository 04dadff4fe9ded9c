"""Subclasses of vLLM's layers, whose cores work straight on its pools and output buffers."""

from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.forward_context import get_forward_context
from vllm.model_executor.custom_op import op_registry_oot
from vllm.model_executor.layers.mamba.gdn.qwen_gdn_linear_attn import QwenGatedDeltaNetAttention
from vllm.model_executor.layers.mamba.mamba_mixer2 import MambaMixer2
from vllm.model_executor.layers.mamba.mamba_utils import is_conv_state_dim_first

import ssm_kernels
from ssm_kernels.compat import vllm as drop_ins
from ssm_kernels.compat._engines import draw_seed, is_silu

_NULL = drop_ins.NULL_BLOCK_ID


def _find_metadata(layer: Any) -> Any:
    """None in a profiling run, and under ReplaySSM, whose rings only vLLM's kernels keep."""
    by_layer = get_forward_context().attn_metadata
    return None if by_layer is None or layer.use_replayssm else by_layer.get(layer.prefix)


def _conv_parts(layer: Any) -> tuple[Tensor, Tensor, Tensor | None, str | None]:
    """The pool as [slot, c, held], the weight, the bias and the activation."""
    pool = layer.kv_cache[0] if is_conv_state_dim_first() else layer.kv_cache[0].mT
    return pool, layer.conv1d.weight.squeeze(1), layer.conv1d.bias, layer.activation


def _prefill_rows(
    slots: Tensor, bounds: Tensor, has_initial: Tensor | None, checkpoint: Any
) -> dict[str, Any]:
    """What both kernels of a prefill take. The checkpoint may list decoding rows first."""
    if has_initial is None:
        has_initial = torch.zeros_like(slots, dtype=torch.bool)
    rows = dict(slots=slots, cu_seqlens=bounds, has_initial=has_initial, pad_slot=_NULL)
    if checkpoint is not None:
        places = checkpoint.state_indices[-len(slots) :]
        offsets = checkpoint.checkpoint_offsets[-len(slots) :]
    elif ssm_kernels.is_batch_invariant():
        # Whether a neighbour wants a snapshot must not decide which code runs.
        places = offsets = torch.zeros_like(slots, dtype=torch.int32)
    else:
        return rows
    return {**rows, "snapshot_slots": places, "snapshot_offsets": offsets}


def _convolve_prefill(layer: Any, x: Tensor, rows: dict[str, Any]) -> Tensor:
    pool, weight, bias, activation = _conv_parts(layer)
    window = pool[..., : weight.shape[1] - 1]
    silu = is_silu(activation)
    return ssm_kernels.causal_conv_prefill(window, x[None], weight, bias, silu=silu, **rows)[0]


def _convolve_decode(
    layer: Any, x: Tensor, slots: Tensor, bounds: Tensor | None, accepted: Tensor | None
) -> Tensor:
    pool, weight, bias, activation = _conv_parts(layer)
    return drop_ins.causal_conv1d_update(x, pool, weight, bias, activation, slots, accepted, bounds)


class SsmMambaMixer2(MambaMixer2):  # type: ignore[misc]
    def conv_ssm_forward(self, projected_states: Tensor, output: Tensor) -> None:
        metadata = _find_metadata(self)
        if metadata is None:
            super().conv_ssm_forward(projected_states, output)
            return
        widths = [self.tped_conv_size, self.tped_dt_size]
        mixed, dt = torch.split(projected_states[..., -sum(widths) :], widths, -1)
        y = torch.unflatten(output, -1, (-1, self.head_dim))
        middle = metadata.num_decode_tokens
        if metadata.num_prefills:
            tokens = slice(middle, middle + metadata.num_prefill_tokens)
            self._prefill(mixed[tokens], dt[tokens], y[tokens], metadata)
        if metadata.num_decodes:
            self._decode(mixed[:middle], dt[:middle], y[:middle], metadata)

    def _split(self, mixed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, B, C = self.split_hidden_states_B_C_fn(mixed)
        groups = (-1, self.ssm_state_size)
        return (
            x.unflatten(-1, (-1, self.head_dim)),
            B.unflatten(-1, groups),
            C.unflatten(-1, groups),
        )

    def _scales(self) -> Tensor | None:
        return (
            self.ssm_state_scale.view(self.kv_cache[1].shape[:3])
            if self.ssm_state_quantized
            else None
        )

    def _prefill(self, mixed: Tensor, dt: Tensor, y: Tensor, metadata: Any) -> None:
        slots, bounds = metadata.state_indices_tensor_p, metadata.query_start_loc_p
        rows = _prefill_rows(slots, bounds, metadata.has_initial_states_p, metadata.checkpoint_meta)
        x, B, C = self._split(_convolve_prefill(self, mixed, rows)[None])
        D = self.D[:, None].expand(-1, self.head_dim)
        tensors = self.kv_cache[1], x, dt[None], self.A, B, C, D, None, self.dt_bias
        ssm_kernels.ssd_prefill(
            *tensors, dt_softplus=True, state_scale=self._scales(), out=y[None], **rows
        )

    def _decode(self, mixed: Tensor, dt: Tensor, y: Tensor, metadata: Any) -> None:
        slots, bounds = metadata.state_indices_tensor_d, metadata.query_start_loc_d
        accepted, state = metadata.num_accepted_tokens, self.kv_cache[1]
        axis = 1 if bounds is None else 0
        x, B, C = self._split(
            _convolve_decode(self, mixed, slots, bounds, accepted).unsqueeze(axis)
        )
        heads = state.shape[1:3]
        A = self.A[:, None, None].expand(state.shape[1:])
        D, bias = self.D[:, None].expand(heads), self.dt_bias[:, None].expand(heads)
        steps = dt.unsqueeze(axis)[..., None].expand(x.shape)
        ssm_kernels.ssd_decode(
            *(state, x, steps, A, B, C, D, None, bias),
            slots=slots[: len(x) if bounds is None else len(bounds) - 1],
            cu_seqlens=bounds,
            accepted=accepted,
            state_scale=self._scales(),
            seed=draw_seed(state) if self.mamba_config.enable_stochastic_rounding else None,
            dt_softplus=True,
            pad_slot=_NULL,
            out=y.unsqueeze(axis),
        )


class SsmGatedDeltaNetAttention(QwenGatedDeltaNetAttention):  # type: ignore[misc]
    def _can_use_fused_gdn_mtp_decode(self, attn_metadata: Any) -> bool:
        """That path would go round `_forward_core`."""
        return False

    def _forward_core(self, mixed_qkv: Tensor, b: Tensor, a: Tensor, core_attn_out: Tensor) -> None:
        metadata = _find_metadata(self)
        if metadata is None:
            super()._forward_core(mixed_qkv=mixed_qkv, b=b, a=a, core_attn_out=core_attn_out)
            return
        tensors = mixed_qkv, b, a, core_attn_out
        mixed, b, a, y = (each[: metadata.num_actual_tokens] for each in tensors)
        if metadata.spec_sequence_masks is None:
            self._advance(metadata, mixed, b, a, y)
        elif not metadata.num_prefills and not metadata.num_decodes:
            self._verify(metadata, mixed, b, a, y)
        else:
            # The two kinds of request are interleaved.
            for tokens, run in (
                (metadata.spec_token_indx, self._verify),
                (metadata.non_spec_token_indx, self._advance),
            ):
                part = y.new_empty(len(tokens), *y.shape[1:])
                run(metadata, mixed[tokens], b[tokens], a[tokens], part)
                y.index_copy_(0, tokens.long(), part)

    def _operands(
        self, convolved: Tensor, b: Tensor, a: Tensor, y: Tensor, axis: int
    ) -> dict[str, Any]:
        """The delta rule's arguments. `axis` is that of b and t which has one position."""
        tensors = (*self._split_conv_output(convolved), b, a, y)
        names = "q", "k", "v", "beta", "log_decay", "out"
        values: dict[str, Any] = {
            name: each.unsqueeze(axis) for name, each in zip(names, tensors, strict=True)
        }
        values.update(state=self.kv_cache[1], A_log=self.A_log, dt_bias=self.dt_bias)
        values.update(scale=self.head_k_dim**-0.5, beta_scale=self.beta_scale)
        return {**values, "l2_norm": True, "beta_sigmoid": True}

    def _verify(self, metadata: Any, mixed: Tensor, b: Tensor, a: Tensor, y: Tensor) -> None:
        count = metadata.num_spec_decodes
        slots = metadata.spec_state_indices_tensor[:count]
        bounds = metadata.spec_query_start_loc[: count + 1]
        accepted = metadata.num_accepted_tokens[:count]
        operands = self._operands(
            _convolve_decode(self, mixed, slots, bounds, accepted), b, a, y, 0
        )
        ssm_kernels.delta_rule_decode(
            **operands, slots=slots, cu_seqlens=bounds, accepted=accepted, pad_slot=_NULL
        )

    def _advance(self, metadata: Any, mixed: Tensor, b: Tensor, a: Tensor, y: Tensor) -> None:
        """The requests without drafts: single tokens, and then prompts."""
        middle = len(mixed)
        if metadata.num_prefills:
            middle = metadata.num_decode_tokens if metadata.spec_sequence_masks is None else 0
            slots, bounds = metadata.prefill_state_indices, metadata.prefill_query_start_loc
            rows = _prefill_rows(
                slots, bounds, metadata.prefill_has_initial_state, metadata.checkpoint
            )
            convolved = _convolve_prefill(self, mixed[middle:], rows)
            operands = self._operands(convolved, b[middle:], a[middle:], y[middle:], 0)
            grid = self.get_cache_checkpoint_alignment()
            aligned = grid is not None and grid % 64 == 0
            ssm_kernels.delta_rule_prefill(**operands, **rows, snapshot_aligned=aligned)
        if middle:
            slots = metadata.non_spec_state_indices_tensor[:middle]
            convolved = _convolve_decode(self, mixed[:middle], slots, None, None)
            operands = self._operands(convolved, b[:middle], a[:middle], y[:middle], 1)
            ssm_kernels.delta_rule_decode(**operands, slots=slots, pad_slot=_NULL)


def register() -> None:
    if envs.VLLM_BATCH_INVARIANT:
        ssm_kernels.set_batch_invariant(True)
    for layer in SsmMambaMixer2, SsmGatedDeltaNetAttention:
        (original,) = layer.__bases__
        # vLLM may load its plug-ins more than once.
        if op_registry_oot.get(original.__name__) is not layer:
            original.register_oot(layer)
