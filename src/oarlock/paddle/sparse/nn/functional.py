"""Activations, convolutions and pooling of sparse tensors. Images have their channels last, and dense."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.paddle._core.arguments import Name, choice, integers, shape_of
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.publish import named
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as dense
from oarlock.paddle.sparse._tensor import SparseTensor, per_row, raveled, sparse, summed, unraveled
from oarlock.paddle.sparse.binary import masked_matmul, matmul
from oarlock.paddle.sparse.unary import axes_in
from oarlock.paddle.tensor.creation import full, to_tensor

__all__ = [
    "attention", "conv2d", "conv3d", "leaky_relu", "max_pool3d", "relu", "relu6", "softmax", "subm_conv2d",
    "subm_conv3d",
]  # fmt: skip

LAYOUTS = {2: "NHWC", 3: "NDHWC"}


def relu(x: SparseTensor, name: Name = None) -> SparseTensor:
    """`relu` of the stored elements."""
    return sparse("relu", x)._with(dense.relu(x._values))


def relu6(x: SparseTensor, name: Name = None) -> SparseTensor:
    """`relu6` of the stored elements."""
    return sparse("relu6", x)._with(dense.relu6(x._values))


def leaky_relu(x: SparseTensor, negative_slope: float = 0.01, name: Name = None) -> SparseTensor:
    """`leaky_relu` of the stored elements."""
    return sparse("leaky_relu", x)._with(dense.leaky_relu(x._values, negative_slope))


def _greatest(values: Tensor, groups: Tensor, count: Any) -> Any:
    start = full([count, *values._shape[1:]], -math.inf, values.dtype)
    return start.put_along_axis(per_row(groups, values).expand_as(values), values, 0, "amax", broadcast=False)


def softmax(x: SparseTensor, axis: int = -1, name: Name = None) -> SparseTensor:
    """The softmax of the stored elements along the axis. The others count as minus infinity."""
    (axis,), x = axes_in("softmax", x, axis), x.coalesce()
    if axis >= x._sparse_axes:
        return x._with(dense.softmax(x._values, axis - x._sparse_axes + 1))
    others = [row * int(n != axis) for n, row in enumerate(x._indices.unbind())]
    lines, groups = raveled(others, x._sparse_shape).unique(return_inverse=True)
    powers = (x._values - _greatest(x._values.detach(), groups, lines._shape[0]).index_select(groups)).exp()
    return x._with(powers / summed(powers, groups, lines._shape[0]).index_select(groups))


def attention(
    query: Tensor, key: Tensor, value: Tensor, sparse_mask: SparseTensor,
    key_padding_mask: Tensor | None = None, attn_mask: Tensor | None = None, name: Name = None,
) -> Any:  # fmt: skip
    """Attention over `[batch, heads, steps, width]`, only where the masks are not 0.

    `sparse_mask` is `[batch * heads, steps, steps]`, and the others `[batch, steps]` and `[steps, steps]`.
    """
    _, heads, _, width = shape_of("attention", query, 4)
    scores = masked_matmul(query.flatten(0, 1) * width**-0.5, key.flatten(0, 1).mT, sparse_mask)
    matrices, rows, columns = scores._indices.unbind()
    for mask, first in (key_padding_mask, matrices // heads), (attn_mask, rows):
        if mask is not None:
            scores = scores._with(scores._values.masked_fill(mask[first, columns] == 0, -math.inf))
    return matmul(softmax(scores), value.flatten(0, 1)).reshape([*query.shape[:-1], value.shape[-1]])


def for_each_axis(name: str, value: Any, rank: int) -> list[int]:
    found = list(integers(name, "each size of the window", value))
    if len(found) not in (1, rank):
        raise ValueError(f"{name}: needs one integer or {rank}, not {found}")
    return found * (rank // len(found))


class _Contacts(NamedTuple):
    """The pairs of a stored element and a position in a window that lead to a result."""

    pairs: Tensor  # the element's number times the window's size, plus the position
    keys: Tensor  # where the result lies
    shape: list[int]  # of the result's sparse axes


def _contacts(
    name: str, x: SparseTensor, window: Sequence[int], stride: Any, padding: Any, dilation: Any
) -> _Contacts:
    rank = len(window)
    if (sparse(name, x)._sparse_axes, x.dense_dim()) != (rank + 1, 1):
        raise ValueError(f"{name}: needs {rank + 1} sparse axes, and then the dense channels")
    strides, paddings, dilations = (for_each_axis(name, given, rank) for given in (stride, padding, dilation))
    offsets = to_tensor([*itertools.product(*map(range, window))]).T
    batch, *rows = x._indices.astype("int64").unsqueeze(2).unbind()
    coordinates, shape, lands = [batch], [x.shape[0]], batch >= 0
    for axis, (step, margin, gap) in enumerate(zip(strides, paddings, dilations)):
        shape.append((x.shape[axis + 1] + 2 * margin - gap * (window[axis] - 1) - 1) // step + 1)
        start = rows[axis] + margin - offsets[axis] * gap
        coordinates.append(start // step)
        lands = lands & (start >= 0) & (start % step == 0) & (start < shape[-1] * step)
    if min(shape[1:]) < 1:
        raise ValueError(f"{name}: the window {list(window)} is larger than the image of {list(x.shape)}")
    pairs = lands.flatten().nonzero()[:, 0]
    return _Contacts(pairs, raveled(coordinates, shape).flatten().index_select(pairs), shape)


def _convolution(title: str, rank: int, submanifold: bool) -> Callable[..., SparseTensor]:
    def convolve(
        x: SparseTensor, weight: Tensor, bias: Tensor | None = None, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int = 1, data_format: str = LAYOUTS[rank], key: Name = None,
        name: Name = None,
    ) -> SparseTensor:  # fmt: skip
        choice(title, "data_format", data_format, [LAYOUTS[rank]])
        choice(title, "groups", groups, [1])
        *window, channels, filters = shape_of(title, weight, rank + 2)
        if submanifold:
            stride, padding = 1, [size // 2 for size in window]
        pairs, keys, shape = _contacts(title, x, window, stride, padding, dilation)
        weights = weight.reshape([-1, channels, filters]).transpose([1, 0, 2]).flatten(1)
        terms = (x._values @ weights).reshape([-1, filters]).index_select(pairs)
        result = SparseTensor(unraveled(keys, shape).astype(x._indices.dtype), terms, [*shape, filters])
        if submanifold:
            kept = SparseTensor(x._indices, x._values, result.shape, coalesced=x._coalesced)
            result = kept._with(kept._picked_from(result))
        else:
            result = result.coalesce()
        return result if bias is None else result._with(result._values + bias)

    where = "where `x` does, with centred windows" if submanifold else "where a window meets a stored element"
    return named(convolve, title, f"`weight` is `[*window, in, out]`. The result stores elements {where}.")


conv2d, conv3d = _convolution("conv2d", 2, False), _convolution("conv3d", 3, False)
subm_conv2d, subm_conv3d = _convolution("subm_conv2d", 2, True), _convolution("subm_conv3d", 3, True)


def max_pool3d(
    x: SparseTensor, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
    data_format: str = "NDHWC", name: Name = None,
) -> SparseTensor:  # fmt: skip
    """The greatest stored element of each window that has one."""
    choice("max_pool3d", "data_format", data_format, ["NDHWC"])
    choice("max_pool3d", "ceil_mode", ceil_mode, [False])
    window, x = for_each_axis("max_pool3d", kernel_size, 3), sparse("max_pool3d", x).coalesce()
    pairs, keys, shape = _contacts("max_pool3d", x, window, stride or window, padding, 1)
    keys, groups = keys.unique(return_inverse=True)
    values = _greatest(x._values.index_select(pairs // math.prod(window)), groups, keys._shape[0])
    indices = unraveled(keys, shape).astype(x._indices.dtype)
    return SparseTensor(indices, values, [*shape, x.shape[-1]], coalesced=True)


__getattr__ = attribute_reader(__name__)
