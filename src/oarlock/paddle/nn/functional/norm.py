"""Normalisation."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.graph import Size, dtypes, sizes
from oarlock.ops import elementwise, normalization, windows
from oarlock.ops.define import replaced
from oarlock.paddle._core.arguments import Ints, axis_of, integers, shape_of
from oarlock.paddle._core.call import (
    Scalar,
    as_constant,
    call,
    call_many,
    converted,
    reshaped,
    widened,
    written,
)
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.tensor.linalg import vector_norm
from oarlock.runtime.capture.control_flow import only_in_training
from oarlock.runtime.tensor import state, views

__all__ = [
    "batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "normalize", "rms_norm",
]  # fmt: skip


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Normalises each channel of `[N, C, ...]` inputs over all the other axes.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    The other tensors are `[C]`. Without `training`, it uses `running_mean` and `running_var`. With it, it
    uses the batch's mean and biased variance, and updates the running ones in place:

        running = momentum * running + (1 - momentum) * batch

    `use_global_stats`, unless None, chooses in place of `training`: True means the running statistics, and
    False the batch's, even in an export or a program's clone for testing. As in Paddle, a batch with one
    element in each channel passes unchanged, and updates nothing.
    """
    axis = len(shape_of("batch_norm", x)) - 1 if arguments.is_channels_last("batch_norm", data_format) else 1

    def by_running_statistics() -> Tensor:
        statistics = as_constant(running_mean), as_constant(running_var)
        return call(normalization.batch_norm, x, *statistics, weight, bias, axis=axis, epsilon=epsilon)

    if not training if use_global_stats is None else use_global_stats:
        return by_running_statistics()
    y, mean, variance = call_many(
        normalization.batch_norm_training, x, weight, bias, axis=axis, epsilon=epsilon
    )
    for running in running_mean, running_var:
        if not sizes.shapes_agree(shape_of("batch_norm", running), mean._cell.value.type.shape):
            raise ValueError(
                f"batch_norm: statistics of shape {running.shape} do not fit x of shape {x.shape}"
            )
    count = sizes.product(replaced(x._shape, axis))
    if type(count) is int and count > 1 and state.current_trace() is None:
        update_statistics((running_mean, running_var), (mean, variance), momentum)
        return y
    lone = sizes.indicator(count, 1)
    if not sizes.surely_equal(lone, 0):  # through `where`, so that the weights get a gradient of 0
        y = call(elementwise.where, Scalar(lone, dtypes.bool_), converted(x, y.dtype), y)
    if use_global_stats is None:
        y = only_in_training(y, by_running_statistics)
    idle = lone + sizes.indicator(count, 0)  # an empty batch has no statistics
    if not sizes.surely_equal(idle, 1):
        update_statistics((running_mean, running_var), (mean, variance), momentum, idle)
    return y


def update_statistics(
    kept: Sequence[Tensor], of_batch: Sequence[Tensor], momentum: float, idle: Size = 0
) -> None:
    """Where unknown sizes make `idle` 1, they stay as they are."""
    with state.grad_mode(False):
        for running, current in zip(kept, of_batch):
            updated = call(normalization.running_average, running, current, Scalar(momentum, running.dtype))
            if sizes.is_unknown(idle):
                updated = call(elementwise.where, Scalar(idle, dtypes.bool_), running, updated)
            views.write(running, only_in_training(updated, running.detach), "batch_norm")


def _normalized_axes(name: str, x: Tensor, normalized_shape: Sizes) -> tuple[int, Ints]:
    shape = shape_of(name, x)
    if isinstance(normalized_shape, list | tuple):
        tail = tuple(normalized_shape)
    else:
        tail = integers(name, "normalized_shape", normalized_shape)
    if not tail or not sizes.shapes_agree(shape[-len(tail) :], tail):
        raise ValueError(f"{name}: shape {list(shape)} does not end in normalized_shape {list(tail)}")
    return len(shape) - len(tail), shape[-len(tail) :]


def _unflattened(vector: Tensor | None, shape: Ints) -> Tensor | None:
    return None if vector is None else reshaped(vector, *shape)


@public
def layer_norm(
    x: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-05,
    name: str | None = None,
) -> Tensor:
    """Normalises each sample over its last axes.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    The mean and the biased variance are taken over the last axes of `x`, which must have `normalized_shape`.
    `weight` and `bias` have that shape, or are flat.
    """
    first, shape = _normalized_axes("layer_norm", x, normalized_shape)
    if len(shape) > 1:
        weight, bias = _unflattened(weight, shape), _unflattened(bias, shape)
    return call(normalization.layer_norm, x, weight, bias, begin_norm_axis=first, epsilon=epsilon)


def rms_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    eps: float = 1e-05,
    name: str | None = None,
) -> Tensor:
    """`input / sqrt(mean(input**2) + eps) * weight`, over the last axes, which have `normalized_shape`."""
    first, shape = _normalized_axes("rms_norm", input, normalized_shape)
    if len(shape) > 1:
        weight = _unflattened(weight, shape)
    return call(normalization.rms_norm, input, weight, begin_norm_axis=first, epsilon=eps)


def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-05,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalises each sample over groups of channels.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    `x` is `[N, C, ...]`, or has its channels last if `data_format` says so. The channels are split into
    `num_groups` equal runs. Each run of each sample has its own mean and biased variance, over its channels
    and all positions. `weight` and `bias` are `[C]`.
    """
    shape_of("group_norm", x)
    channels_last = arguments.is_channels_last("group_norm", data_format)
    x = arguments.channels_to_front(x) if channels_last else x
    y = call(normalization.group_norm, x, weight, bias, groups=num_groups, epsilon=epsilon)
    return arguments.channels_to_back(y) if channels_last else y


def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-05,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalises each channel of each sample.

    As in Paddle, it uses the input's own statistics whatever `use_input_stats` is, and keeps none.
    """
    shape = shape_of("instance_norm", x, 2, 3, 4, 5)
    channels = shape[-1 if arguments.is_channels_last("instance_norm", data_format) else 1]
    return group_norm(x, channels, eps, weight, bias, data_format)


def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 0.0001,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Divides by `(k + alpha * m) ** beta`, with `m` the mean square over `size` neighbouring channels."""
    (size,) = arguments.positive("local_response_norm", "size", size, 1)
    shape_of("local_response_norm", x, 3, 4, 5)
    axis = -1 if arguments.is_channels_last("local_response_norm", data_format) else 1
    wide = widened(x)
    window = windows.slide((size,), (1,), (1,), ((size // 2, (size - 1) // 2),))
    squares = call(windows.windows, wide.square().moveaxis(axis, -1), window=window, fill=0)
    return converted(wide / (k + alpha * squares.mean(-1).moveaxis(-1, axis)) ** beta, x.dtype)


@public
def normalize(
    x: Tensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`x / max(norm(x), epsilon)`, with the p-norm along `axis`. That is axis 1 by default, not the last."""
    shape_of("normalize", x)
    if not x.dtype.differentiable:
        raise TypeError(f"normalize: x must hold floats, not {x.dtype.name}")
    norm = vector_norm(x, p, axis_of("normalize", x, axis), keepdim=True)
    result = call(elementwise.divide, x, call(elementwise.maximum, norm, Scalar(epsilon, x.dtype)))
    return result if out is None else written(out, result, "normalize")
