"""What a mixture of experts is trained with."""

from __future__ import annotations

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import as_constant, converted, widened
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import full
from oarlock.runtime.tensor.placement import follows_inputs


@follows_inputs
def cal_aux_loss(
    gate_prob: Tensor, dispatch_mask: Tensor, tokens_mask: Tensor | None, dispatch_tokens_mask: Tensor | None,
    num_experts: int, use_group: bool, moe_k: int, clip_min: float, name: Name = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The load-balancing loss (Fedus et al., 2021), the count `n` of tokens, and each expert's `share`.

        share = dispatch_mask.sum(0) / n
        loss = num_experts * sum(share * gate_prob.sum(0) / n)

    `gate_prob` is `[tokens, experts]`, and `dispatch_mask` is that or `[experts]`. `use_group` divides the
    loss by `moe_k`. `n` is at least `clip_min`, and counts what `dispatch_tokens_mask` marks, or else
    `tokens_mask`, or else all. If the gate saw other rows than were dispatched, the loss is scaled by the
    ratio of the masks' counts, but its gradient is not.
    """
    rows, columns = shape_of("cal_aux_loss", gate_prob, 2)
    gates = widened(gate_prob)

    def total(mask: Tensor, axis: int | None = None) -> Tensor:
        summed: Tensor = converted(as_constant(mask), gates.dtype).sum(axis)
        return summed

    counted = tokens_mask if dispatch_tokens_mask is None else dispatch_tokens_mask
    count = full([], rows * columns, gates.dtype) / num_experts if counted is None else total(counted)
    count = count.clip(min=clip_min)
    shape_of("cal_aux_loss", dispatch_mask, 1, 2)
    share = total(dispatch_mask.reshape([-1, columns]), 0) / count
    loss = (share * gates.sum(0)).sum() / count * (num_experts / moe_k if use_group else num_experts)
    if (
        tokens_mask is not None
        and dispatch_tokens_mask is not None
        and not sizes.maybe_equal(dispatch_tokens_mask._shape[0], rows)
    ):
        ratio = total(dispatch_tokens_mask) / total(tokens_mask).clip(min=clip_min)
        loss = loss + as_constant(loss) * (ratio - 1)
    loss, count, share = (converted(x, gate_prob.dtype) for x in (loss, count, share))
    return loss, count, share
