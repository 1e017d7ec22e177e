"""What trainers borrow from auto-parallel training."""

from __future__ import annotations

from collections.abc import Callable

from oarlock.paddle._core.missing import attribute_reader

_Step = Callable[..., None]


def _patch_grads_for_step(amp_master_grad: bool = False) -> Callable[[_Step], _Step]:
    """A decorator of `step`, to stand in for other stages' gradients. Here every rank has those already."""
    return lambda step: step


__getattr__ = attribute_reader(__name__)
