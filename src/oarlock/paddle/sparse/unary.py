"""Functions of one sparse tensor."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle import linalg
from oarlock.paddle._core.arguments import Name, integers
from oarlock.paddle._core.publish import FUNCTIONS, named
from oarlock.paddle.sparse._tensor import SparseTensor, sparse, unraveled
from oarlock.paddle.tensor._pieces import stack

_OF_VALUES = """abs asin asinh atan atanh deg2rad expm1 isnan log1p neg rad2deg sin sinh sqrt square tan
tanh"""  # each gives 0 for 0

__all__ = [
    "cast",
    "coalesce",
    "pca_lowrank",
    "pow",
    "reshape",
    "slice",
    "sum",
    "transpose",
    *_OF_VALUES.split(),
]


def _of_values(title: str) -> Callable[..., SparseTensor]:
    def function(x: SparseTensor, name: Name = None) -> SparseTensor:
        return sparse(title, x)._with(FUNCTIONS[title](x._values))

    return named(function, title, f"`paddle.{title}` of the stored elements.")


globals().update({title: _of_values(title) for title in _OF_VALUES.split()})


def axes_in(name: str, x: SparseTensor, axes: Any) -> list[int]:
    found = integers(name, "axis", axes)
    if not all(-sparse(name, x).ndim <= axis < x.ndim for axis in found):
        raise ValueError(f"{name}: axis {list(found)} is out of range for shape {list(x.shape)}")
    return [axis % x.ndim for axis in found]


def pow(x: SparseTensor, factor: float, name: Name = None) -> SparseTensor:
    """The stored elements to that power."""
    return sparse("pow", x)._with(x._values**factor)


def cast(
    x: SparseTensor, index_dtype: Any = None, value_dtype: Any = None, name: Name = None
) -> SparseTensor:
    """With coordinates and values of those dtypes."""
    result = sparse("cast", x).astype(value_dtype or x.dtype)
    result._indices = x._indices.astype(index_dtype or x._indices.dtype)
    return result


def coalesce(x: SparseTensor, name: Name = None) -> SparseTensor:
    """With the coordinates in order, and the values of equal ones added up."""
    return sparse("coalesce", x).coalesce()


def transpose(x: SparseTensor, perm: Sequence[int], name: Name = None) -> SparseTensor:
    """Axis `n` of the result is axis `perm[n]`. The sparse axes must stay in front."""
    order, count = axes_in("transpose", x, perm), x._sparse_axes
    if sorted(order[:count]) + sorted(order[count:]) != list(range(x.ndim)):
        raise ValueError(f"transpose: {order} is no order of {count} sparse and {x.dense_dim()} dense axes")
    values = x._values.transpose([0, *(axis - count + 1 for axis in order[count:])])
    return x._moved(stack([x._indices[axis] for axis in order[:count]]), values, [x.shape[n] for n in order])


def reshape(x: SparseTensor, shape: Sequence[int], name: Name = None) -> SparseTensor:
    """A size of 0 is copied, and one of -1 inferred. The dense axes must stay as they are."""
    new = [size or x.shape[axis] for axis, size in enumerate(integers("reshape", "shape", shape))]
    total = math.prod(sparse("reshape", x).shape)
    new = [total // -math.prod(new) if size == -1 else size for size in new]
    count = len(new) - x.dense_dim()
    if math.prod(new) != total or min(new) < 0 or count < 1 or new[count:] != x.shape[x._sparse_axes :]:
        raise ValueError(f"reshape: cannot turn the sparse axes of {list(x.shape)} into {list(shape)}")
    return x._moved(unraveled(x._keys(), new[:count]), x._values, new)


def sum(
    x: SparseTensor, axis: Any = None, dtype: Any = None, keepdim: bool = False, name: Name = None
) -> Any:
    """The sums along the axes. If that leaves no sparse axis, one of size 1 stays."""
    axes = axes_in("sum", x, () if axis is None else axis) or list(range(x.ndim))
    count = x._sparse_axes
    dense = [n - count + 2 for n in axes if n >= count]
    # An axis of size 1 joins them, since no axes would mean all.
    values = x._values.unsqueeze(1).sum([1, *dense], dtype, keepdim)
    values = values.squeeze(1) if keepdim else values
    kept = [n for n in range(x.ndim) if keepdim or n not in axes]
    kept = kept if kept and kept[0] < count else [0, *kept]
    indices = stack([x._indices[n] * int(n not in axes) for n in kept if n < count])
    return x._moved(indices, values, [1 if n in axes else x.shape[n] for n in kept])


def slice(x: SparseTensor, axes: Any, starts: Any, ends: Any, name: Name = None) -> SparseTensor:
    """The part from `starts` up to `ends` along those axes."""
    shape, rows, values = list(x.shape), x._indices.unbind(), x._values
    inside = rows[0] >= 0
    limits = integers("slice", "starts", starts), integers("slice", "ends", ends)
    for axis, start, end in zip(axes_in("slice", x, axes), *limits, strict=True):
        start, end, _ = builtins.slice(start, end).indices(shape[axis])
        shape[axis] = max(end - start, 0)
        if axis < len(rows):
            inside, rows[axis] = inside & (rows[axis] >= start) & (rows[axis] < end), rows[axis] - start
        else:
            values = values.slice([axis - len(rows) + 1], [start], [end])
    kept = inside.nonzero()[:, 0]
    return SparseTensor(
        stack(rows).index_select(kept, 1), values.index_select(kept), shape, x._csr, x._coalesced
    )


def pca_lowrank(
    x: SparseTensor, q: int | None = None, center: bool = True, niter: int = 2, name: Name = None
) -> Any:
    """`linalg.pca_lowrank` of the dense form."""
    return linalg.pca_lowrank(sparse("pca_lowrank", x).to_dense(), q, center, niter)
