"""The parameters that the functions of `static.nn` make for themselves."""

from __future__ import annotations

import copy
from typing import Any

from oarlock.paddle._core.arguments import Name, axis_of, shape_of
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._param_attr import ParamAttr, make_parameter
from oarlock.paddle.nn.functional._arguments import is_channels_last
from oarlock.paddle.nn.initializer import Constant, Initializer
from oarlock.paddle.nn.initializer._first_values import initialize
from oarlock.paddle.nn.layer.activation import activation_named
from oarlock.paddle.tensor.linalg import vector_norm
from oarlock.paddle.utils import unique_name


class WeightNormParamAttr:
    """Makes a weight of `static.nn` out of a direction, `_v`, and a length, `_g`, for each slice along `dim`.

    It is no `ParamAttr`, so that a layer, which needs `nn.utils.weight_norm`, refuses it.
    """

    def __init__(
        self, dim: int | None = None, name: Name = None, initializer: Initializer | None = None,
        learning_rate: float = 1.0, regularizer: Any = None, trainable: bool = True,
        do_model_average: bool = False, need_clip: bool = True,
    ) -> None:  # fmt: skip
        self.dim = dim
        self._attr = ParamAttr(
            name, initializer, learning_rate, regularizer, trainable, do_model_average, need_clip
        )

    def _norm(self, x: Tensor) -> Any:
        kept = None if self.dim is None else axis_of("WeightNormParamAttr", x, self.dim)
        others = [axis for axis in range(x.ndim) if axis != kept]
        return vector_norm(x, 2, others, keepdim=True) if others else x.abs()

    def _weight(self, scope: str, shape: Any, dtype: DTypeLike, default: Initializer | None) -> Any:
        stem = self._attr.name or unique_name.generate(f"{scope}.w")
        direction, length = copy.copy(self._attr), copy.copy(self._attr)
        direction.name, length.name = f"{stem}_v", f"{stem}_g"
        v = make_parameter(scope, shape, direction, dtype, False, default)
        length.initializer, norm = Constant(), self._norm(v)
        g = make_parameter(scope, norm.shape, length, dtype, False, None)
        initialize(lambda lengths, directions: lengths.set_value(self._norm(directions)), g, v)
        return v * (g / norm)


class Maker:
    """Makes one call's parameters."""

    def __init__(self, kind: str, name: Name, dtype: DTypeLike) -> None:
        self._scope, self._dtype = name or unique_name.generate(kind), dtype

    def weight(self, shape: Any, attr: Any, default: Initializer | None = None) -> Any:
        if isinstance(attr, WeightNormParamAttr):
            return attr._weight(self._scope, shape, self._dtype, default)
        return make_parameter(self._scope, shape, attr, self._dtype, False, default)

    def bias(self, shape: Any, attr: Any) -> Any:
        return make_parameter(self._scope, shape, attr, self._dtype, True, None)


def activated(x: Tensor, activation: Name) -> Any:
    """Older programs write `hardswish` as `hard_swish`."""
    return x if activation is None else activation_named("static.nn", activation.replace("hard_", "hard"))(x)


def channels_of(name: str, x: Tensor, data_format: str) -> int:
    return int(shape_of(name, x)[-1 if is_channels_last(name, data_format) else 1])
