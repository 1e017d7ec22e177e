"""How a parameter is described and made."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from oarlock.graph import TensorType
from oarlock.paddle._core.arguments import integers
from oarlock.paddle._core.dtypes import DTypeLike, dtype_or_default
from oarlock.paddle._parameter import Parameter
from oarlock.paddle.nn import initializer as initializers
from oarlock.paddle.nn.initializer import Initializer
from oarlock.paddle.nn.initializer._first_values import initialize
from oarlock.paddle.utils import unique_name
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import filled


class ParamAttr:
    """How a layer makes a parameter. Pass it as `weight_attr` or `bias_attr`.

    - `name` is the parameter's `name`, by which optimizers keep its state. It is not its key in a layer's
      state dict.
    - `initializer` replaces the layer's default.
    - `learning_rate` multiplies the optimizer's rate.
    - `regularizer`, such as `L2Decay`, replaces the penalty that the optimizer's `weight_decay` adds to the
      gradient.
    - `trainable=False` freezes the parameter, and `need_clip=False` exempts it from `grad_clip`.

    A name, an initialiser or a regularizer may stand for a `ParamAttr` of just that. False means no
    parameter.

    >>> frozen = paddle.ParamAttr(initializer=nn.initializer.Constant(1.0), trainable=False)
    >>> linear = nn.Linear(2, 1, weight_attr=frozen, bias_attr=False)
    >>> linear.weight.stop_gradient, linear.bias
    (True, None)
    """

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if name == "":
            raise ValueError("ParamAttr: the name is empty")
        if not (initializer is None or callable(initializer)):
            raise TypeError(
                f"ParamAttr: initializer must be an Initializer, not {type(initializer).__name__}"
            )
        self.name, self.initializer = name, initializer
        self.learning_rate, self.regularizer = learning_rate, regularizer
        self.trainable, self.do_model_average, self.need_clip = trainable, do_model_average, need_clip

    def _to_kwargs(self, with_initializer: bool = False) -> dict[str, Any]:
        """The keywords with which a program's block makes the parameter."""
        names = "name", "regularizer", "trainable", "do_model_average", "need_clip"
        keywords = {name: getattr(self, name) for name in (*names, *["initializer"] * with_initializer)}
        return keywords | {"optimize_attr": {"learning_rate": self.learning_rate}}

    @staticmethod
    def _to_attr(attr: Any) -> Any:
        """A `ParamAttr` from any of its short forms, or False for no parameter."""
        if attr is None or attr is True:
            return ParamAttr()
        if attr is False or isinstance(attr, ParamAttr):
            return attr
        if isinstance(attr, str):
            return ParamAttr(name=attr)
        if isinstance(attr, Initializer):
            return ParamAttr(initializer=attr)
        if hasattr(attr, "_coeff"):
            return ParamAttr(regularizer=attr)
        raise TypeError(f"a ParamAttr, a name, an Initializer or a bool is needed, not {type(attr).__name__}")


class LazyGuard(contextlib.nullcontext[None]):
    """Asks that parameters made in the block draw their first values later, as all parameters do here."""


def make_parameter(
    scope: str, shape: Sequence[int], attr: Any, dtype: DTypeLike, is_bias: bool, default: Initializer | None
) -> Any:
    """A parameter named under `scope`, or None if `attr` is False."""
    attr = ParamAttr._to_attr(attr)
    if attr is False:
        return None
    type = TensorType(dtype_or_default(dtype), integers("create_parameter", "shape", list(shape)))
    if min(type.shape, default=0) < 0:
        raise ValueError(f"create_parameter: shape {list(type.shape)} has a negative size")
    if default is None:
        zeros = is_bias or type.dtype.kind != "float"
        default = initializers.Constant(0) if zeros else initializers.XavierUniform()
    initializer = attr.initializer or initializers._global["bias" if is_bias else "weight"] or default
    name = attr.name or unique_name.generate(f"{scope}.{'b' if is_bias else 'w'}")
    with state.isolated(pace="never"), state.grad_mode(False):
        zero: Any = filled(0, type)
        parameter = Parameter(
            zero, attr.trainable, name=name, learning_rate=attr.learning_rate, regularizer=attr.regularizer,
            need_clip=attr.need_clip,
        )  # fmt: skip
    initialize(initializer, parameter)
    if (program := state.current_program()) is not None:
        program.local(parameter)  # it belongs to the program even if nothing uses it
    return parameter


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Any:
    """A parameter that belongs to no layer yet. By default weights are Xavier uniform, and biases zero."""
    attr = ParamAttr(name=name) if attr is None else attr
    scope = name or unique_name.generate("create_parameter")
    return make_parameter(scope, shape, attr, dtype, is_bias, default_initializer)
