"""What trainers borrow from auto-parallel training."""

from __future__ import annotations

from collections.abc import Callable

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet._model_group import checked_group

_Step = Callable[..., None]


def _patch_grads_for_step(amp_master_grad: bool = False) -> Callable[[_Step], _Step]:
    """A decorator of `step`, for the gradients that other stages hold. One rank holds them all."""
    checked_group("_patch_grads_for_step", None)
    return lambda step: step


__getattr__ = attribute_reader(__name__)
