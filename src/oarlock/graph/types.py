"""The type of a tensor: its element type and shape."""

from __future__ import annotations

import math
import weakref

from oarlock.graph import sizes
from oarlock.graph.dtypes import DType
from oarlock.graph.sizes import Shape, Size
from oarlock.process import forking

OPEN = -1  # in place of a size that the data decides
MOST_ELEMENTS = 1 << 56  # so that a tensor's bytes can be counted in 64 bits

# A plain dict, swept now and then, since a `WeakValueDictionary` would double the cost of finding a type.
_interned: dict[tuple[object, ...], weakref.ref[TensorType]] = {}
_interning = forking.new_lock()
_sweep_at = _FIRST_SWEEP = 1 << 10


def _sweep() -> None:
    global _sweep_at
    for key, reference in _interned.copy().items():
        if reference() is None and _interned.get(key) is reference:
            del _interned[key]
    _sweep_at = 2 * len(_interned) + _FIRST_SWEEP


def _known_elements(shape: Shape) -> int:
    return math.prod(size for size in shape if isinstance(size, int) and size)


class TensorType:
    """Interned, so that types compare and hash by identity, which keeps recording cheap."""

    __slots__ = ("__weakref__", "dtype", "shape", "size")
    dtype: DType
    shape: Shape
    size: Size

    def __new__(cls, dtype: DType, shape: Shape) -> TensorType:
        key = (dtype, shape) if cls is TensorType else (dtype, shape, cls)
        if (reference := _interned.get(key)) is not None and (found := reference()) is not None:
            return found
        made = super().__new__(cls)
        made.dtype, made.shape, made.size = dtype, shape, math.prod(shape)
        largest = made.size if made.size.__class__ is int and made.size else _known_elements(shape)
        if largest > MOST_ELEMENTS:
            raise MemoryError(f"no machine could hold a tensor of {made}")
        with _interning:
            if (reference := _interned.get(key)) is not None and (found := reference()) is not None:
                return found
            _interned[key] = weakref.ref(made)
            if len(_interned) > _sweep_at:
                _sweep()
        return made

    def __reduce__(self) -> tuple[type[TensorType], tuple[DType, Shape]]:
        return type(self), (self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(sizes.source, self.shape))}]"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> Size:
        return self.size * self.dtype.itemsize


class ListType(TensorType):
    """A list of any length, of tensors with this dtype and shape. They may differ where a size is `OPEN`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"list of {super().__repr__()}"
