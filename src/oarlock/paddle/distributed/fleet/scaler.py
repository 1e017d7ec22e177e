"""Loss scaling on several ranks."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.amp.grad_scaler import GradScaler
from oarlock.paddle.distributed.communication.group import _get_global_group


def _on_any_rank(overflowed: bool) -> bool:
    return any(_get_global_group()._peers.gathered_objects(overflowed, "the unscaling of gradients"))


def distributed_scaler(scaler: GradScaler) -> GradScaler:
    """The same scaler, which from now on skips a step on all ranks if any of them overflows."""
    scaler._on_any_rank = _on_any_rank
    return scaler


__getattr__ = attribute_reader(__name__)
