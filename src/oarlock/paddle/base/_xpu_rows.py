"""Finds which rows of the XPU's tables really run, by running each on a card that may not fall back."""

from __future__ import annotations

import ast
import functools
from typing import Any, cast

import numpy as np

from oarlock.devices import Device, UnsupportedError
from oarlock.devices.xpu.table import published
from oarlock.graph import DType, dtypes
from oarlock.ops import legacy
from oarlock.paddle._core.nests import leaves
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.autograd import grad
from oarlock.runtime.tensor import generator, state


@functools.cache
def _samples() -> dict[str, tuple[str, ast.Call, bool]]:
    """For each row that has a sample: its function, the call, and whether the row is of its gradient."""
    calls = [(x, ast.parse(f"call({x.sample})", mode="eval").body) for x in legacy.table() if x.sample]
    return {
        x.name + suffix: (x.function, cast(ast.Call, call), bool(suffix))
        for x, call in calls
        for suffix in ("", "_grad")
    }


@functools.cache
def _strict_card(generation: int) -> Device:
    from oarlock.devices.xpu.device import Xpu

    card = Xpu(0, generation)
    card.name, card.falls_back = "xpu", False
    return card


def _made(argument: ast.expr, dtype: DType, tracked: bool = False) -> Any:
    match argument:
        case ast.Name(name):
            return dtype if name == "T" else dtypes.BY_NAME[name]
        case ast.Subscript(ast.Name(name), shape):
            tensor = tensor_from_array(np.ones(ast.literal_eval(shape), _made(argument.value, dtype).numpy))
            tensor.stop_gradient = not tracked or name != "T"
            return tensor
        case ast.List(items):
            return [_made(x, dtype, tracked) for x in items]
    return ast.literal_eval(argument)


def _runs(row: str, dtype: DType) -> bool:
    from oarlock.paddle._opset import (
        operators,  # noqa: F401
        schema,
    )

    if row not in _samples():
        return False
    function, call, backward = _samples()[row]
    if backward and not dtype.differentiable:
        return False
    given = [_made(x, dtype, backward) for x in call.args]
    attrs = {str(x.arg): _made(x.value, dtype) for x in call.keywords}
    try:
        results = schema.serving(function).function(*given, **attrs)
        if backward:
            outputs, inputs = (
                [x for x in leaves(nest) if isinstance(x, Tensor) and x._tracked] for nest in (results, given)
            )
            grad(outputs, inputs, allow_unused=True)
    except (UnsupportedError, TypeError):  # the card lacks a part of it, or Oarlock lacks the dtype
        return False
    return True


def names(generation: int) -> list[str]:
    return list(published(generation))


@functools.cache
def running(row: str, generation: int) -> list[DType]:
    kept = generator.default.state
    try:
        with state.isolated(), state.on(_strict_card(generation)), state.grad_mode(True):
            listed = [dtypes.BY_NAME[name] for name in published(generation).get(row, ())]
            return [dtype for dtype in listed if _runs(row, dtype)]
    finally:
        generator.default.state = kept
