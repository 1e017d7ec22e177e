"""Sends tokens to the experts that they chose, and combines what those give back.

An expert takes at most `capacity` tokens: all first choices in order, then all second ones, and so on.
A choice that finds no room is dropped, and gets a weight and a row of 0.
"""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import as_constant, converted, widened
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import arange, full, to_tensor, zeros_like
from oarlock.runtime.tensor.placement import follows_inputs


@follows_inputs
def moe_gate_dispatch_partial_nosoftmaxtopk(
    x: Tensor, combine_weights: Tensor, expert_id: Tensor, k: int, capacity: int, num_experts: int,
    use_pad: bool, expert_start_index: int, expert_end_index: int, reverse_token_drop: bool,
    name: Name = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """The rows of `x` for the experts in that range, one expert after another. Choices are `[tokens, k]`.

    Also gives the weights, each choice's row as `[k, tokens]`, each row's token, and how many tokens each
    expert was chosen by and has taken. `use_pad` gives each expert `capacity` rows, of which the spare ones
    are zeros, with a token of -1. `reverse_token_drop` keeps the last choices, not the first.
    """
    tokens, _ = shape_of("moe_gate_dispatch", x, 2)
    experts = arange(num_experts)
    chosen = converted(expert_id, dtypes.int64).t().reshape([k * tokens, 1])
    marks = converted(chosen == experts, dtypes.int64)
    wanted = marks.sum(0)
    is_own = (experts >= expert_start_index) & (experts < expert_end_index)
    taken = wanted.clip(max=capacity) * converted(is_own, dtypes.int64)
    skipped = wanted - taken if reverse_token_drop else 0
    place = ((marks.cumsum(0) - 1 - skipped) * marks).sum(1)
    kept = (place >= 0) & (place < (marks * taken).sum(1))
    starts = (experts - expert_start_index) * capacity if use_pad else taken.cumsum(0) - taken
    row = (marks * starts).sum(1) + place
    count = (expert_end_index - expert_start_index) * capacity if use_pad else int(taken.sum())
    # Dropped choices all land in one more row, which is cut off.
    landing = kept.where(row, full([], count, dtypes.int64))
    source = full([count + 1], -1, dtypes.int64).scatter(landing, arange(tokens).tile([k]))[:count]
    rows = x.index_select(source.clip(min=0))
    return (
        (source >= 0).unsqueeze(1).where(rows, zeros_like(rows)),
        kept.reshape([k, tokens]).t().where(combine_weights, zeros_like(combine_weights)),
        converted(kept.where(row, zeros_like(row)), dtypes.int32).reshape([k, tokens]),
        converted(source, dtypes.int32),
        wanted,
        taken,
    )


def moe_gate_dispatch(
    x: Tensor, gate_logits: Tensor, corr_bias: Tensor | None, k: int, capacity: int, use_pad: bool,
    name: Name = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """Sends each token to its `k` experts of highest `gate_logits + corr_bias`, weighted by `gate_logits`.

    Gives the experts' rows, the weights, each choice's row as `[k, tokens]`, the running sum of the experts'
    counts of tokens, and the choices.
    """
    count = int(shape_of("moe_gate_dispatch", gate_logits, 2)[1])
    _, choices = as_constant(gate_logits if corr_bias is None else gate_logits + corr_bias).topk(k)
    rows, weights, positions, _, wanted, _ = moe_gate_dispatch_partial_nosoftmaxtopk(
        x, gate_logits.take_along_axis(choices, 1), choices, k, capacity, count, use_pad, 0, count, False
    )
    return rows, weights, positions, wanted.cumsum(0), converted(choices, dtypes.int32)


def _chosen_rows(x: Tensor, scatter_index: Tensor) -> Tensor:
    rows: Tensor = widened(x).index_select(scatter_index.reshape([-1]))
    return rows.reshape([*scatter_index.shape, x.shape[1]])  # type: ignore[no-any-return]


def moe_combine(x: Tensor, combine_weights: Tensor, scatter_index: Tensor, name: Name = None) -> Tensor:
    """`y[t] = sum(combine_weights[t, j] * x[scatter_index[t, j]] for j in range(k))`."""
    shape_of("moe_combine", x, 2)
    return converted((_chosen_rows(x, scatter_index) * widened(combine_weights).unsqueeze(2)).sum(1), x.dtype)


def moe_combine_grad(
    x: Tensor, combine_weights: Tensor, scatter_index: Tensor, grad_y: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradient of `x`, and that of the weights before it is summed over a last axis."""
    gradient = widened(grad_y).unsqueeze(1)
    shares = (gradient * widened(combine_weights).unsqueeze(2)).reshape([-1, x.shape[1]])
    summed = zeros_like(x, shares.dtype).index_add(scatter_index.reshape([-1]), 0, shares)
    return converted(summed, x.dtype), converted(gradient * _chosen_rows(x, scatter_index), x.dtype)


@follows_inputs
def int_bincount(x: Tensor, low: int, high: int, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """How often each integer in `range(low, high)` occurs."""
    counts: Tensor = (x.reshape([-1, 1]) == arange(low, high, dtype=x.dtype)).sum(0).astype(dtype or x.dtype)
    return counts


@follows_inputs
def expand_modality_expert_id(
    expert_id: Tensor, num_expert_per_modality: int, group_size: int, modality_offset: int,
    is_group_expert: bool, name: Name = None,
) -> Tensor:  # fmt: skip
    """Numbers among all experts for `[tokens, k]` choices among those of one modality.

    With `is_group_expert`, choice `j` counts from the start of group `j`. Two modalities take turns in runs
    of `num_expert_per_modality` experts, unless that is 0.
    """
    _, k = shape_of("expand_modality_expert_id", expert_id, 2)
    ids: Tensor = expert_id + (arange(k, dtype=expert_id.dtype) * group_size if is_group_expert else 0)
    if (run := num_expert_per_modality) > 0:
        ids = (ids // run * 2 + modality_offset) * run + ids % run
    return ids


@follows_inputs
def build_src_rank_and_local_expert_id(
    expert_num_global_tensor: Tensor,
    expert_num_global: Sequence[int],
    num_local_experts: int,
    name: Name = None,
) -> tuple[Tensor, Tensor]:
    """For each row of all the experts, which have those counts: its expert's rank, and its number there."""
    experts = to_tensor([n for n, count in enumerate(expert_num_global) for _ in range(count)], dtypes.int32)
    return experts // num_local_experts, experts % num_local_experts
