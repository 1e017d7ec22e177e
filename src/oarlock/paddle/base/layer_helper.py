"""Calling an operator by its legacy name and slots, as older projects do when they export."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.dtypes import DTypeLike, get_default_dtype, set_default_dtype
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import listed
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._param_attr import ParamAttr, make_parameter
from oarlock.paddle.static._operations import Slots, call_legacy
from oarlock.paddle.static._program import data
from oarlock.paddle.tensor._storage import unset
from oarlock.paddle.utils import unique_name

__all__ = ["LayerHelper"]


class LayerHelper:
    """Made with the calling function's arguments as keywords."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs
        self.name = kwargs.get("name") or unique_name.generate(layer_type)

    @property
    def param_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("param_attr"))

    @property
    def bias_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("bias_attr"))

    get_default_dtype, set_default_dtype = staticmethod(get_default_dtype), staticmethod(set_default_dtype)

    def input_dtype(self, input_param_name: str = "input") -> Any:
        """The dtype of that argument, or of the first in its list."""
        return listed(self.kwargs[input_param_name])[0].dtype

    def create_parameter(
        self,
        attr: Any,
        shape: Any,
        dtype: DTypeLike = None,
        is_bias: bool = False,
        default_initializer: Any = None,
    ) -> Any:
        """A parameter named after this call."""
        return make_parameter(self.name, shape, attr, dtype, is_bias, default_initializer)

    def create_variable(
        self, shape: Any, dtype: DTypeLike = None, name: str | None = None, persistable: bool = False
    ) -> Tensor:
        """An input of the main program. No scope keeps its value, so each run must feed it."""
        return data(name or unique_name.generate(f"{self.name}.tmp"), shape, dtype)

    def create_variable_for_type_inference(self, dtype: DTypeLike, stop_gradient: bool = False) -> Tensor:
        """A tensor for `append_op` to fill."""
        return unset(dtype)

    def append_op(self, type: str, inputs: Slots = None, outputs: Slots = None, attrs: Slots = None) -> None:
        """Calls the operator. The tensors in `outputs` become its results."""
        call_legacy(type, inputs, outputs, attrs)


__getattr__ = attribute_reader(__name__)
