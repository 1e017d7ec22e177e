"""A sparse tensor: the coordinates of its stored elements, and their values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import DType
from oarlock.paddle._tensor import BadTypeError, Size, Tensor
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import zeros


def raveled(coordinates: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    """The positions in row-major order."""
    keys: Tensor = coordinates[0].astype("int64")
    for row, size in zip(coordinates[1:], shape[1:]):
        keys = keys * size + row.astype("int64")
    return keys


def unraveled(keys: Tensor, shape: Sequence[int]) -> Any:
    return stack([keys // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)])


def summed(values: Tensor, groups: Tensor, count: Any) -> Any:
    """Row `n` is the sum of the values in group `n`."""
    return zeros([count, *values._shape[1:]], values.dtype).index_add(groups, 0, values)


def per_row(flags: Tensor, values: Tensor) -> Any:
    """A vector, in the shape that broadcasts along the rows of `values`."""
    return flags.reshape([flags._shape[0], *[1] * (values.ndim - 1)])


class SparseTensor:
    """The first axes are sparse, and each stored element is a dense block over the others.

    Both formats are kept as coordinates, and gradients flow through the values.
    """

    def __init__(
        self,
        indices: Tensor,
        values: Tensor,
        shape: Sequence[int],
        csr: bool = False,
        coalesced: bool = False,
    ) -> None:
        self._indices, self._values, self.shape = indices, values, Size(shape)
        self._csr, self._coalesced = csr and len(shape) in (2, 3), coalesced

    def _with(self, values: Tensor) -> SparseTensor:
        return SparseTensor(self._indices, values, self.shape, self._csr, self._coalesced)

    def _moved(self, indices: Any, values: Tensor, shape: Sequence[int]) -> SparseTensor:
        """In the same format, with those elements added up and in order."""
        return SparseTensor(indices.astype(self._indices.dtype), values, shape, self._csr).coalesce()

    @property
    def _sparse_shape(self) -> list[int]:
        return list(self.shape[: self._sparse_axes])

    def _keys(self) -> Tensor:
        return raveled(self._indices.unbind(), self._sparse_shape)

    def _picked_from(self, other: SparseTensor | Tensor) -> Any:
        """The other's elements, where this one stores some."""
        if list(other.shape) != self.shape:
            raise ValueError(f"the shapes {list(self.shape)} and {list(other.shape)} differ")
        if isinstance(other, Tensor) or other._sparse_axes != self._sparse_axes:
            dense = other if isinstance(other, Tensor) else other.to_dense()
            rows = dense.reshape([math.prod(self._sparse_shape), *self.shape[self._sparse_axes :]])
            return rows.index_select(self._keys())
        keys, groups = concat([self._keys(), other._keys()]).unique(return_inverse=True)
        own = self._values._shape[0]
        return summed(other._values, groups[own:], keys._shape[0]).index_select(groups[:own])

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def place(self) -> Any:
        return self._values.place

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def stop_gradient(self) -> bool:
        return self._values.stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._values.stop_gradient = stop

    @property
    def grad(self) -> SparseTensor | None:
        """The gradient of the stored elements."""
        return None if self._values.grad is None else self._with(self._values.grad)

    def backward(self, grad_tensor: SparseTensor | Tensor | None = None, retain_graph: bool = False) -> None:
        """The gradient of each stored element defaults to 1."""
        self._values.backward(None if grad_tensor is None else self._picked_from(grad_tensor), retain_graph)

    def retain_grads(self) -> None:
        """Makes `backward` keep `grad`."""
        self._values.retain_grads()

    def detach(self) -> SparseTensor:
        """The same elements without their history."""
        return self._with(self._values.detach())

    def astype(self, dtype: Any) -> SparseTensor:
        """With values of that dtype."""
        return self._with(self._values.astype(dtype))

    def copy_(self, other: SparseTensor, blocking: bool = True) -> None:
        """Takes on a copy of the other's elements."""
        vars(self).update(vars(other._with(other._values.clone())))

    def is_sparse(self) -> bool:
        return True

    def is_dense(self) -> bool:
        return False

    def is_sparse_coo(self) -> bool:
        return not self._csr

    def is_sparse_csr(self) -> bool:
        return self._csr

    def is_coalesced(self) -> bool:
        """Whether the coordinates are known to be distinct and in order."""
        return self._coalesced

    def is_same_shape(self, y: SparseTensor | Tensor) -> bool:
        return self.shape == y.shape

    @property
    def _sparse_axes(self) -> int:
        return int(self._indices._shape[0])

    def sparse_dim(self) -> int:
        """How many axes have coordinates. That leaves out the batch of a compressed tensor."""
        return 2 if self._csr else self._sparse_axes

    def dense_dim(self) -> int:
        return self.ndim - self._sparse_axes

    def nnz(self) -> Any:
        """How many elements are stored."""
        return self._values._shape[0]

    def values(self) -> Tensor:
        return self._values

    def indices(self) -> Tensor:
        """A row of coordinates for each sparse axis."""
        return self._indices

    def cols(self) -> Tensor:
        """Each stored element's column."""
        return self._indices[-1]

    def crows(self) -> Any:
        """For each matrix in turn, where each of its rows starts and where the last ends."""
        batches, rows = math.prod(self.shape[:-2]), self.shape[-2]
        groups = self._keys() // self.shape[-1]
        counts = summed(groups * 0 + 1, groups, batches * rows).reshape([batches, rows])
        starts = concat([zeros([batches, 1], "int64"), counts.cumsum(1)], 1)
        return starts.flatten().astype(self._indices.dtype)

    def coalesce(self) -> SparseTensor:
        """With the coordinates in order, and the values of equal ones added up."""
        if self._coalesced:
            return self
        keys, groups = self._keys().unique(return_inverse=True)
        indices = unraveled(keys, self._sparse_shape).astype(self._indices.dtype)
        return SparseTensor(
            indices, summed(self._values, groups, keys._shape[0]), self.shape, self._csr, True
        )

    def to_dense(self) -> Any:
        return summed(self._values, self._keys(), math.prod(self._sparse_shape)).reshape(self.shape)

    def numpy(self) -> Any:
        """All the elements."""
        return self.to_dense().numpy()

    def to_sparse_coo(self, sparse_dim: int) -> SparseTensor:
        if sparse_dim != self._sparse_axes:
            return from_dense(self.to_dense(), sparse_dim)
        return SparseTensor(self._indices, self._values.clone(), self.shape, False, self._coalesced)

    def to_sparse_csr(self) -> SparseTensor:
        if self.ndim not in (2, 3) or self.dense_dim():
            raise ValueError(f"to_sparse_csr: needs 2 or 3 axes, all sparse, not {list(self.shape)}")
        ordered = self.coalesce()
        values = ordered._values.clone()
        if not values.stop_gradient:  # in Paddle the result is a leaf, so programs read its `grad`
            values.retain_grads()
        return SparseTensor(ordered._indices, values, self.shape, True, True)

    def __repr__(self) -> str:
        return f"SparseTensor(shape={list(self.shape)}, indices={self._indices}, values={self._values})"


def sparse(name: str, x: object) -> SparseTensor:
    if not isinstance(x, SparseTensor):
        raise BadTypeError(f"{name}: needs a sparse tensor, not {type(x).__name__}")
    return x


def from_dense(x: Tensor, sparse_dim: int) -> SparseTensor:
    """Stores each block that is not all zeros."""
    if not 0 < sparse_dim <= x.ndim:
        raise ValueError(f"to_sparse_coo: sparse_dim must be from 1 to {x.ndim}, not {sparse_dim}")
    leading = x._shape[:sparse_dim]
    rows = x.reshape([math.prod(leading), *x._shape[sparse_dim:]])
    keys = (rows != 0).reshape([math.prod(leading), math.prod(rows._shape[1:])]).any(1).nonzero()[:, 0]
    return SparseTensor(unraveled(keys, leading), rows.index_select(keys), x._shape, coalesced=True)
