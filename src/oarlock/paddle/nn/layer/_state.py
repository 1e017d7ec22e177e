"""Loading values into a layer's tensors, changing their dtype, and gathering them from the ranks."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oarlock.graph import DType
from oarlock.ops import elementwise
from oarlock.paddle._core.call import call
from oarlock.paddle._core.host_arrays import tensor_of_array
from oarlock.paddle._parameter import Parameter
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._first_values import initialize
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of

# Paddle's words, since loaders filter the warning by them and take any other warning for an error.
_ABSENT = "is not found in the provided dict"


class Mismatches(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _as_tensor(key: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"set_state_dict: {key} must be a Tensor or an array, not {type(value).__name__}")
    return tensor_of_array("set_state_dict", np.asarray(value))


def load(targets: Mapping[str, Tensor], values: Mapping[str, Any], by_key: bool, strict: bool) -> Mismatches:
    """Copies the values that fit. If it raises, nothing has been changed."""
    missing, writes, used = [], [], set()
    for key, target in targets.items():
        name = key if by_key else target.name
        source = _as_tensor(name, values[name]) if name in values else None
        if source is None or source._shape != target._shape:
            missing.append(key)
            why = _ABSENT if source is None else f"has shape {source.shape}, not {target.shape}"
            if not strict:
                warnings.warn(f"set_state_dict: skipped {key}, which {why}", stacklevel=3)
        elif source.dtype is not target.dtype:
            raise AssertionError(f"set_state_dict: {key} is {target.dtype.name}, but got {source.dtype.name}")
        else:
            used.add(name)
            # A copy, in case this tensor is itself overwritten before its turn.
            writes.append((target, wrap(value_of(source))))
    found = Mismatches(missing, [name for name in values if name not in used])
    if strict and any(found):
        raise RuntimeError(f"load_state_dict: missing or misshapen: {found[0]}; unexpected: {found[1]}")
    for target, copy in writes:
        views.reset(target, copy, "set_state_dict")
    return found


def convert(tensor: Tensor, dtype: DType) -> None:
    """Gives the same tensor object, and its gradient, another dtype."""
    if tensor.dtype is dtype:
        return
    initialize(lambda x: views.become(x, call(elementwise.cast, x, dtype=dtype)), tensor)
    with state.isolated(), state.grad_mode(False):
        if isinstance(tensor._grad, Tensor):
            tensor._grad = call(elementwise.cast, tensor._grad, dtype=dtype)


def unsharded(tensor: Tensor) -> Tensor:
    """A tensor with all the elements, which is a plain one on the ranks of the mesh."""
    from oarlock.distributed.sharded import Sharded, resharded, whole_on

    if not isinstance(value := value_of(tensor), Sharded):
        return tensor
    whole: Any = resharded(tensor, whole_on(value.layout.mesh))
    if whole._cell.value.piece is not None:
        whole._cell = wrap(whole._cell.value.piece)._cell
    return tensor._with_contents(whole) if isinstance(tensor, Parameter) else whole
