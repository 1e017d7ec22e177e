"""Hooks that pack what the tape saves, and unpack it for the backward pass."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from oarlock.paddle._tensor import Tensor
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of

_Pack = Callable[[Any], Any]
_Unpack = Callable[[Any], Tensor]


def _packing(pack_hook: _Pack, unpack_hook: _Unpack, value: Lazy) -> Callable[[], Lazy]:
    with state.saved_tensor_hook(None), state.grad_mode(False):
        packed, type = pack_hook(wrap(value)), value.type

    def restore() -> Lazy:
        found = unpack_hook(packed)
        if not isinstance(found, Tensor) or found._type is not type:
            raise ValueError(f"saved_tensors_hooks: unpack_hook must give back a {type} tensor")
        return value_of(found)

    return restore


def register_saved_tensors_hooks(pack_hook: _Pack, unpack_hook: _Unpack) -> None:
    """`saved_tensors_hooks`, until `reset_saved_tensors_hooks`."""
    state.thread.dispatch.saved_tensor_hook = functools.partial(_packing, pack_hook, unpack_hook)


def reset_saved_tensors_hooks() -> None:
    """Lets the tape save values itself again."""
    state.thread.dispatch.saved_tensor_hook = None


def saved_tensors_hooks(pack_hook: _Pack, unpack_hook: _Unpack) -> contextlib.AbstractContextManager[None]:
    """In the block, the tape saves `pack_hook(tensor)`. `unpack_hook` makes that the tensor again."""
    return state.saved_tensor_hook(functools.partial(_packing, pack_hook, unpack_hook))
