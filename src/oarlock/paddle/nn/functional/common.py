"""Linear maps, label smoothing and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise, linear as products, random
from oarlock.paddle._core.arguments import axis_of, choice, integers, shape_of
from oarlock.paddle._core.call import Scalar, as_constant, call, reshaped, written
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.tensor.creation import clone
from oarlock.paddle.tensor.linalg import matmul
from oarlock.runtime.capture.control_flow import only_in_training
from oarlock.runtime.tensor import state

__all__ = [
    "alpha_dropout", "bilinear", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout",
    "label_smooth", "linear",
]  # fmt: skip

_SELU_FLOOR = -1.7580993408473766  # what `selu` tends to, far below zero


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, from `[..., in]` to `[..., out]`.

    `weight` is `[in, out]`, the transpose of PyTorch's, and `bias` is `[out]`.
    """
    if isinstance(weight, Tensor) and len(weight._cell.value.type.shape) != 2:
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
    """Zeroes each element with probability `p` if `training`, which is the default.

        mode                    kept in training    otherwise
        "upscale_in_train"      x / (1 - p)         x
        "downscale_in_infer"    x                   x * (1 - p)

    With `axis`, the mask varies along those axes alone: `axis=0` drops whole samples. A layer's `eval()` does
    not reach this function, so pass `training=self.training`.
    """
    y = dropout_under(state.random_key, x, p, axis, training, mode)
    if y is not x:
        return written(x, y, "dropout") if inplace else y
    # In evaluation, Paddle gives a copy unless it can tell early that nothing is dropped.
    return x if inplace or axis is not None or (not isinstance(p, Tensor) and p == 0) else clone(x)


def dropout_rate(p: float | Tensor) -> Any:
    rate = p.item() if isinstance(p, Tensor) else p
    if not 0 <= rate <= 1:
        raise ValueError(f"dropout: p must be from 0 to 1, not {rate}")
    return rate


def dropout_under(
    key: Callable[[], Any], x: Tensor, p: float | Tensor, axis: Sizes | None, training: bool, mode: str
) -> Tensor:
    """`dropout`, which calls `key` only if it draws."""
    rate = dropout_rate(p)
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
    y = dropout(input, p, range(len(shape_of("dropout1d", input, 2, 3)) - 1), training, inplace)
    return y[...] if y is input and y.ndim == 2 else y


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
        return clone(x) if training else x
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
