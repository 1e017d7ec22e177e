"""The Tensor class: its state, and its ways out to Python. The `tensor` package adds the rest."""

from __future__ import annotations

import itertools
import math
import weakref
from typing import TYPE_CHECKING, Any, SupportsIndex

from oarlock import settings
from oarlock.graph import Array, DType, TensorType, dtypes
from oarlock.paddle._place import Place, place_of
from oarlock.runtime.lazy.values import DistributedValue
from oarlock.runtime.tensor import placement, views
from oarlock.runtime.tensor.base import TensorBase, gradient_type, wrap
from oarlock.runtime.tensor.dispatch import copy_of, filled, from_array, value_of
from oarlock.runtime.tensor.tracing import give_name

_serials = itertools.count()


class Size(list[int]):
    """A shape: a list that also equals, and joins with, tuples."""

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> Size:  # type: ignore[override]
        return Size([*self, *other]) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Any) -> Size:
        return Size([*other, *self]) if isinstance(other, list | tuple) else NotImplemented

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        found = list.__getitem__(self, index)
        return Size(found) if isinstance(found, list) else found

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)


class _Count(int):
    """`x.size` is the number of elements, and `x.size()` the shape."""

    shape: Size

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Tensor(TensorBase):
    """An array with a dtype, which can carry gradients."""

    __array_priority__ = 100
    __hash__ = object.__hash__
    _name: str | None = None

    @property
    def _type(self) -> TensorType:
        return self._cell.value.type

    @property
    def _shape(self) -> tuple[Any, ...]:
        """Integers, or while a program is traced also `Dim`s."""
        return self._cell.value.type.shape

    @property
    def shape(self) -> Size:
        return Size(self._cell.value.type.shape)  # type: ignore[arg-type]

    @property
    def dtype(self) -> DType:
        return self._cell.value.type.dtype

    @property
    def ndim(self) -> int:
        return len(self._cell.value.type.shape)

    @property
    def size(self) -> Any:
        """The number of elements. Called, it gives the shape or one of its sizes."""
        if not isinstance(self._type.size, int):
            return self._type.size
        count = _Count(self._type.size)
        count.shape = self.shape
        return count

    @property
    def name(self) -> str:
        if self._name is None:
            self.name = f"generated_tensor_{next(_serials)}"
        return self._name  # type: ignore[return-value]

    @name.setter
    def name(self, name: str) -> None:
        self._name = name
        give_name(self, name)

    @property
    def place(self) -> Place:
        """Where the elements are. As in Paddle, it is a plain `Place`."""
        place = Place()
        place.set_place(place_of(placement.device_of(self)))
        return place

    @property
    def is_cuda(self) -> bool:
        return self.place.is_gpu_place()

    def is_dist(self) -> bool:
        """Whether the elements are spread over a mesh of ranks."""
        return isinstance(value := value_of(self), DistributedValue) and value.is_visible

    @property
    def stop_gradient(self) -> bool:
        value_of(self)
        return not self._tracked

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        views.set_tracked(self, not stop)

    @property
    def requires_grad(self) -> bool:
        return not self.stop_gradient

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        self.stop_gradient = not required

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded step leads to this tensor."""
        value_of(self)
        return self._edge is None

    @property
    def grad(self) -> Tensor | None:
        """The accumulated gradient, or None if there has been none."""
        if self._grad_cleared:
            self._grad, self._grad_cleared = filled(0, gradient_type(self), self), False
        return self._grad  # type: ignore[return-value]

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None and getattr(gradient, "_type", None) is not gradient_type(self):
            raise ValueError(f"grad: the gradient of this tensor must be a {gradient_type(self)} tensor")
        own = None if gradient is None else placement.moved(copy_of(gradient), placement.device_of(self))
        self._grad, self._grad_cleared = own, False

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Sets an existing gradient to zeros, or else to None."""
        self._grad_cleared = set_to_zero and (self._grad is not None or self._grad_cleared)
        former, self._grad = None if self._grad is None else weakref.ref(self._grad), None
        # Zeros are made only if the program still holds the gradient, and so would see them.
        if set_to_zero and former is not None and (held := former()) is not None:
            views.reset(held, filled(0, gradient_type(self), self), "clear_grad")

    clear_gradient = clear_grad

    def numpy(self, may_add_axis: bool = True, /) -> Array:
        """A copy of the elements. As in Paddle, bfloat16 gives its bits in uint16, and float8 in int8.

        Under `FLAGS_set_to_1d`, a 0-d tensor gives a vector, unless the argument is false.
        """
        array = dtypes.to_bits(value_of(self).to_numpy())
        adds_axis = not array.ndim and may_add_axis and settings.flag("FLAGS_set_to_1d", False)
        return array[None] if adds_axis else array

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return value_of(self).to_numpy().tolist()

    def item(self, *index: int) -> Any:
        """The only element, or the one at a flat or full index, as a Python number."""
        if not index and self._type.size != 1:
            raise ValueError(f"item: needs a tensor with one element, not {self._type}")
        return value_of(self).to_numpy().item(*index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(
                "a tensor's elements reach NumPy only as a copy; use np.from_dlpack to share them"
            )
        array = value_of(self).to_numpy()
        return dtypes.to_bits(array) if dtype is None else array.astype(dtype, copy=False)

    def __bool__(self) -> bool:
        if self._type.size != 1:
            raise BadTypeError(f"only a tensor with one element is true or false, not {self._type}")
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in ("int", "bool") or self._type.size != 1:
            raise TypeError(f"only a tensor of one integer can be an index, not {self._type}")
        return int(self.item())

    def __len__(self) -> int:
        if not self._shape:
            raise BadTypeError("a 0-d tensor has no length")
        return int(self._shape[0])

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if not self._shape or (spec and self.size == 1) else str(self)

    def __getstate__(self) -> dict[str, Any]:
        """The elements and the program's own attributes, without history."""
        own = {key: item for key, item in vars(self).items() if key not in TensorBase.__annotations__}
        return own | {"_array": value_of(self).to_numpy(), "_tracked": self._tracked}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._cell = from_array(saved.pop("_array"))._cell
        vars(self).update(saved)

    def __copy__(self) -> Tensor:
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        twin = object.__new__(type(self))
        vars(twin).update({key: x for key, x in vars(self).items() if key not in TensorBase.__annotations__})
        twin._cell, twin._tracked = wrap(value_of(self))._cell, self._tracked
        twin._name = f"{self.name}_deepcopy_{next(_serials)}"
        return twin

    if TYPE_CHECKING:

        def __init__(self, value: Any = (), *more: Any, **options: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Tensor: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __eq__(self, other: Any) -> Tensor: ...  # type: ignore[override]
        def __ne__(self, other: Any) -> Tensor: ...  # type: ignore[override]
        def __neg__(self) -> Tensor: ...
        def __invert__(self) -> Tensor: ...
        def __add__(self, other: Any) -> Tensor: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __mod__ = __pow__ = __rpow__ = __matmul__ = __and__ = __or__ = __xor__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __rshift__ = __add__


class BadValueError(ValueError, AssertionError):
    """Many of Paddle's functions assert where others raise, and programs catch what they saw there."""


class BadTypeError(TypeError, BadValueError):
    """For a wrong class or dtype, Paddle raises `ValueError` in eager mode and `TypeError` in a program."""


TensorBase._result_class = Tensor


def tensor_from_array(array: Array) -> Tensor:
    """A tensor with a copy of an array, whose dtype must be one of ours."""
    return from_array(array)  # type: ignore[return-value]
