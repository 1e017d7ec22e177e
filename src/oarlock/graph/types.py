"""The type of a tensor: its element type and shape."""

from __future__ import annotations

import math
import weakref

from oarlock.graph import sizes
from oarlock.graph.dtypes import DType
from oarlock.graph.sizes import Shape, Size
from oarlock.process import forking

MOST_ELEMENTS = 1 << 56  # so that a tensor's bytes can be counted in 64 bits

_interned: weakref.WeakValueDictionary[tuple[DType, Shape], TensorType] = weakref.WeakValueDictionary()
_interning = forking.new_lock()


class TensorType:
    """Interned, so that types compare and hash by identity, which keeps recording cheap."""

    __slots__ = ("__weakref__", "dtype", "shape", "size")
    dtype: DType
    shape: Shape
    size: Size

    def __new__(cls, dtype: DType, shape: Shape) -> TensorType:
        found = _interned.get((dtype, shape))
        if found is not None:
            return found
        made = super().__new__(cls)
        made.dtype, made.shape, made.size = dtype, shape, sizes.product(shape)
        if math.prod(size for size in shape if isinstance(size, int) and size) > MOST_ELEMENTS:
            raise MemoryError(f"no machine could hold a tensor of {made}")
        with _interning:
            return _interned.setdefault((dtype, shape), made)

    def __reduce__(self) -> tuple[type[TensorType], tuple[DType, Shape]]:
        return TensorType, (self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(sizes.source, self.shape))}]"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> Size:
        return self.size * self.dtype.itemsize
