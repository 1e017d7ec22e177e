"""Operators on lists of tensors, which Paddle calls tensor arrays, and those that go with legacy branches."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.ops.control import assert_
from oarlock.paddle._core.arguments import integers
from oarlock.paddle._core.call import call_sizing
from oarlock.paddle._opset import control
from oarlock.paddle._opset.schema import dtype, f32, i32, i64, legacy_only, operator, plain
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import item_sizes
from oarlock.runtime.capture.lists import TensorList

plain(1, assign_array=control.copy_of)


def _position(given: Any) -> Any:
    return integers("a list of tensors", "a position", given)[0]


def _place(given: Any) -> Any:
    return given if isinstance(given, Tensor) else _position(given)


@operator()
def create_array(*, dtype: dtype = None) -> Any:
    return TensorList()


@operator()
def create_array_like(items: TensorList, *, val: f32 = 0.0) -> Any:
    return TensorList(paddle.full_like(x, val) for x in items)


@operator()
def array_length(items: TensorList) -> Any:
    return items.length_tensor().reshape([1])


@operator("slice_array_dense")
def array_read(items: TensorList, position: Any) -> Any:
    return items[_place(position)].clone()


@operator()
def array_write(items: TensorList, x: Tensor, position: Any) -> Any:
    items[_place(position)] = x.clone()
    return items


@operator()
def array_pop(items: TensorList, *, index: i32 = -1) -> Any:
    return items, items.pop(index)


@operator()
def slice_array(items: TensorList, starts: Any, ends: Any) -> Any:
    return items[_position(starts) : _position(ends)]


@operator()
def array_to_tensor(items: TensorList, *, axis: i32 = 0, use_stack: bool = False) -> Any:
    """The second result has each tensor's size along the axis."""
    parts = [items[n] for n in range(len(items))] if items.is_plain else items
    joined = (paddle.stack if use_stack else paddle.concat)(parts, axis)
    return joined, lambda: item_sizes(parts, axis)


@legacy_only
def select_input(choices: list[Any], mask: Tensor) -> Any:
    """The branches that were not taken may have left their choices without values."""
    if len(choices) != 2:
        return control.copy_of(choices[_position(mask)])
    first, second = map(control.copy_of, choices)
    return control.branch(mask, lambda: [second], lambda: [first])[0]


@operator("assert", named=False)
def require(condition: Tensor, _: Any = None, *, summarize: i64 = 20) -> Any:
    call_sizing(assert_, condition, message="an assertion of the model does not hold")
    return ()
