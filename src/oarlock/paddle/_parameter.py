"""Parameters: tensors that belong to a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import TensorType
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.utils import unique_name
from oarlock.runtime.execute import histories
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.dispatch import filled, value_of


class Parameter(Tensor):
    """A tensor that a layer owns and an optimizer updates."""

    _is_parameter = True
    persistable = True
    do_model_average: bool | None = None
    is_distributed = False  # set by programs on the parameters that they cut across ranks themselves
    _keeps_main_grad = False  # its gradient then goes by that name, and `grad` is None

    def __init__(
        self,
        data: Tensor | None = None,
        requires_grad: bool = True,
        *,
        name: str | None = None,
        trainable: bool = True,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        need_clip: bool = True,
        shape: Sequence[int] = (0,),
        dtype: DTypeLike = "float32",
        optimize_attr: dict[str, Any] | None = None,
    ) -> None:
        """Without `data`, it holds zeros of that `shape` and `dtype`."""
        data = filled(0, TensorType(as_dtype(dtype), tuple(shape))) if data is None else data  # type: ignore[assignment]
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter: needs a Tensor, not {type(data).__name__}")
        histories.note_new_parameter()
        views.become(self, views.detach(data))
        self._tracked = trainable and requires_grad
        self.name = name or unique_name.generate("_eager_param_base")
        self.optimize_attr = optimize_attr or {"learning_rate": learning_rate}
        self.regularizer = regularizer
        self.need_clip = need_clip

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None, **settings: Any) -> Parameter:
        """A parameter that shares the tensor's memory."""
        known = {key: settings[key] for key in ("trainable", "regularizer", "need_clip") if key in settings}
        parameter = cls(tensor, name=name, **known)
        vars(parameter).update({key: x for key, x in settings.items() if key not in known})
        return parameter

    def _with_contents(self, contents: TensorBase) -> Parameter:
        """A new leaf with this one's name and settings."""
        twin = object.__new__(type(self))
        vars(twin).update(
            vars(self), _cell=contents._cell, _view=None, _edge=None, _grad=None, _sharding=None
        )
        return twin

    @property
    def grad(self) -> Tensor | None:
        """The accumulated gradient, or None if there has been none, or if it is kept as `main_grad`."""
        return None if self._keeps_main_grad else super().grad

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        vars(Tensor)["grad"].fset(self, gradient)

    @property
    def main_grad(self) -> Any:
        """The gradient of a parameter of a `MixPrecisionLayer`. Others have one only if a program sets it."""
        if self._keeps_main_grad:
            return super().grad
        if "main_grad" not in vars(self):
            raise AttributeError("this parameter has no main_grad: wrap its layer in a MixPrecisionLayer")
        return vars(self)["main_grad"]

    @main_grad.setter
    def main_grad(self, gradient: Any) -> None:
        if self._keeps_main_grad:
            self.grad = gradient
        else:
            vars(self)["main_grad"] = gradient

    def initialize(self) -> None:
        """Draws the first values now. Otherwise that waits for their first use."""
        value_of(self).computed()

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        if isinstance(trainable, str):  # even "False" would count as true
            raise ValueError(f"trainable must be True or False, not {trainable!r}")
        self.stop_gradient = not trainable
