"""Operators on lists of tensors, which Paddle calls tensor arrays, and those that go with legacy branches."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import integers
from oarlock.paddle._core.checks import checked
from oarlock.paddle._opset import control
from oarlock.paddle._opset.schema import f32, i32, legacy_only, operator, plain
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import known_tensor

Items = list[Any]  # `None` is a place that was passed over

_LONGEST_GAP = 1 << 20

plain(1, assign_array=control.copy_of)


def _position(given: Any) -> int:
    return int(integers("a list of tensors", "a position", given)[0])


def _item(items: Items, position: int) -> Any:
    if not -len(items) <= position < len(items) or items[position] is None:
        raise IndexError(f"the list of {len(items)} tensors has none at {position}")
    return items[position].clone()


@operator()
def create_array() -> Any:
    return []


@operator()
def create_array_like(items: Items, *, val: f32 = 0.0) -> Any:
    return [paddle.full_like(x, val) for x in items]


@operator()
def array_length(items: Items) -> Any:
    return known_tensor([len(items)], dtypes.int64)


@operator("slice_array_dense")
def array_read(items: Items, position: Any) -> Any:
    return _item(items, _position(position))


@operator()
def array_write(items: Items, x: Tensor, position: Any) -> Any:
    control.require_changeable()
    if not 0 <= (n := _position(position)) <= len(items) + _LONGEST_GAP:
        raise IndexError(f"the list of {len(items)} tensors has no place {n}")
    items += [None] * (n + 1 - len(items))
    items[n] = x.clone()
    return items


@operator()
def array_pop(items: Items, *, index: i32 = -1) -> Any:
    control.require_changeable()
    item = _item(items, index)
    del items[index]
    return items, item


@operator()
def slice_array(items: Items, starts: Any, ends: Any) -> Any:
    return items[_position(starts) : _position(ends)]


@operator()
def array_to_tensor(items: Items, *, axis: i32 = 0, use_stack: bool = False) -> Any:
    """The second result has each tensor's size along the axis."""
    parts = [_item(items, n) for n in range(len(items))]
    joined = (paddle.stack if use_stack else paddle.concat)(parts, axis)
    return joined, lambda: known_tensor([x._shape[axis] for x in parts], dtypes.int32)


@legacy_only
def select_input(choices: list[Any], mask: Tensor) -> Any:
    """The branches that were not taken may have left their choices without values."""
    if len(choices) != 2:
        return control.copy_of(choices[_position(mask)])
    first, second = map(control.copy_of, choices)
    return control.branch(mask, lambda: [second], lambda: [first])[0]


@operator("assert", named=False)
def require(condition: Tensor, _: Any = None) -> Any:
    checked(condition.astype(dtypes.int32), condition, 0, "an assertion of the model does not hold")
    return ()
