"""Linear maps, lookups and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise, indexing, linear as products, movement, random
from oarlock.paddle._arguments import axis_of, choice, integers, shape_of
from oarlock.paddle._dispatch import Scalar, as_constant, call, converted, reshaped, written
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes, public
from oarlock.paddle.tensor.linalg import matmul, vector_norm
from oarlock.runtime import state, views
from oarlock.runtime.regions import only_in_training

__all__ = [
    "alpha_dropout", "bilinear", "dropout", "dropout1d", "dropout2d", "dropout3d", "embedding",
    "embedding_renorm_", "feature_alpha_dropout", "label_smooth", "linear", "one_hot",
]  # fmt: skip

_SELU_FLOOR = -1.7580993408473766  # what `selu` tends to, far below zero


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, with a weight of shape `[in, out]`."""
    if getattr(weight, "ndim", 2) != 2:
        return matmul(x, weight) if bias is None else matmul(x, weight) + bias
    return call(products.linear, x, weight, bias)


def bilinear(
    x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`x1[n] @ weight[k] @ x2[n] + bias[0, k]` for each row `n` and output `k`."""
    outputs, *inputs = shape_of("bilinear", weight, 3)
    rows = shape_of("bilinear", x1, 2)[0]
    if not all(sizes.shapes_agree(shape_of("bilinear", x), (rows, n)) for x, n in zip((x1, x2), inputs)):
        raise ValueError(f"bilinear: shapes {x1.shape} and {x2.shape} do not fit a weight of {weight.shape}")
    maps = reshaped(x1 @ weight.moveaxis(1, 0).flatten(1), rows, outputs, inputs[1])
    y: Tensor = (maps * x2.unsqueeze(1)).sum(2)
    return y if bias is None else y + reshaped(bias, outputs)


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"embedding: padding_idx {padding_idx} is out of range for {rows} rows")
    return None if padding_idx is None else int(padding_idx) % rows


def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """`weight`, after the rows that `x` lists have been shrunk in place to a norm of at most `max_norm`."""
    with state.grad_mode(False):
        rows = call(indexing.embedding, x, weight, padding_idx=None)
        norm = vector_norm(rows, norm_type, -1, keepdim=True)
        rows = call(elementwise.where, norm > max_norm, rows * (max_norm / (norm + 1e-7)), rows)
        views.write(weight, call(indexing.index_put, weight, rows, x, axis=0, accumulate=False), "embedding")
    return weight


def _averaging_gradients(rows: Tensor, ids: Tensor, count: int) -> Tensor:
    """The same rows, but each one's gradient is divided by how often its id occurs."""
    zeros = call(movement.expand, Scalar(0, rows.dtype), shape=(count, 1))
    uses = call(indexing.index_put, zeros, Scalar(1, rows.dtype), ids, axis=0, accumulate=True)
    fixed = call(elementwise.detach, rows)
    return call(elementwise.add, fixed, (rows - fixed) / call(indexing.gather, uses, ids, axis=0))


@public
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The row of `weight` for each id, and zeros for `padding_idx`.

    With `max_norm`, the rows that are used are first shrunk in place. The gradient is dense even if `sparse`.
    """
    count = shape_of("embedding", weight, 2)[0]
    padding_idx = padding_row(padding_idx, count)
    if max_norm:
        embedding_renorm_(x, weight, max_norm, norm_type)
    if sparse:
        vars(weight)["_sparse_rows"] = True  # for Adam's `lazy_mode`
    rows = call(indexing.embedding, x, weight, padding_idx=padding_idx)
    return _averaging_gradients(rows, x, count) if scale_grad_by_freq else rows


@public
def one_hot(x: Tensor, num_classes: int = -1, name: str | None = None) -> Tensor:
    """float32 rows with a 1 at each label. With -1 classes, the greatest label is the last."""
    shape_of("one_hot", x)
    if x.dtype.kind == "float":  # in Paddle 2, `label * mask` was still an integer
        x = converted(x, dtypes.int64)
    count = int(x.max().item()) + 1 if num_classes == -1 else num_classes
    (count,) = arguments.positive("one_hot", "num_classes", count, 1)
    return call(indexing.one_hot, x, num_classes=count, dtype=dtypes.float32)


def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """Mixes a share `epsilon` of `prior_dist`, or of the uniform distribution, into each row."""
    classes = shape_of("label_smooth", label)[axis_of("label_smooth", label, -1)]
    if not 0 <= epsilon <= 1:
        raise ValueError(f"label_smooth: epsilon must be from 0 to 1, not {epsilon}")
    if prior_dist is None:
        prior = call(elementwise.divide, Scalar(1, label.dtype), Scalar(classes, label.dtype))
    else:
        prior = reshaped(as_constant(prior_dist), classes)
    smoothed: Tensor = label * (1 - epsilon) + prior * epsilon
    return smoothed


@public
def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: Sizes | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Zeroes elements with probability `p`. With `axis`, the mask varies along those axes alone.

    The mean is kept by scaling up in training, or in mode "downscale_in_infer" by scaling down outside it.
    """
    y = dropout_under(state.random_key, x, p, axis, training, mode)
    return written(x, y, "dropout") if inplace and y is not x else y


def dropout_under(
    key: Callable[[], Any], x: Tensor, p: float | Tensor, axis: Sizes | None, training: bool, mode: str
) -> Tensor:
    """`dropout`, which calls `key` only if it draws."""
    rate = p.item() if isinstance(p, Tensor) else p
    if not 0 <= rate <= 1:
        raise ValueError(f"dropout: p must be from 0 to 1, not {rate}")
    upscale = mode == "upscale_in_train"
    if not upscale:
        choice("dropout", "mode", mode, ("upscale_in_train", "downscale_in_infer"))
    if rate == 0 or (upscale and not training):
        return x
    shape = shape_of("dropout", x)
    if axis is not None:
        axes = [axis_of("dropout", x, n) for n in integers("dropout", "axis", axis)]
        shape = tuple(size if n in axes else 1 for n, size in enumerate(shape))
    if training:
        scale = Scalar(1 / (1 - rate) if upscale and rate < 1 else 1, dtypes.accumulator(x.dtype))
        y = call(random.dropout, x, *key(), Scalar(rate, dtypes.float32), scale, shape=shape)
        y = only_in_training(y, lambda: x if upscale else x * (1.0 - rate))
    else:
        y = x * (1.0 - rate)
    return y


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes whole channels of signals, or of one signal."""
    return dropout(input, p, range(len(shape_of("dropout1d", input, 2, 3)) - 1), training, inplace)


def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Zeroes whole channels of images."""
    shape_of("dropout2d", x, 4)
    return dropout(x, p, (0, 3 if arguments.is_channels_last("dropout2d", data_format, 2) else 1), training)


def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Zeroes whole channels of volumes."""
    shape_of("dropout3d", x, 5)
    return dropout(x, p, (0, 4 if arguments.is_channels_last("dropout3d", data_format, 3) else 1), training)


def _dropped_to_floor(x: Tensor, p: float, axis: Sizes | None, training: bool) -> Tensor:
    height = dropout(x - _SELU_FLOOR, p, axis, training)
    if not training or p == 0:
        return x
    # For standard `x`, these are the mean and the deviation of `height`.
    y = height if p == 1 else (height + _SELU_FLOOR) / math.sqrt((1 + p * _SELU_FLOOR**2) / (1 - p))
    return only_in_training(y, lambda: x)


def alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """Dropout for `selu`: elements fall to its least value, and a mean of 0 and a variance of 1 are kept."""
    return _dropped_to_floor(x, p, None, training)


def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    axis_of("feature_alpha_dropout", x, 1)
    return _dropped_to_floor(x, p, (0, 1), training)
