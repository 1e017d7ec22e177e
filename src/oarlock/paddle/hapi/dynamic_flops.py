"""Counts a network's arithmetic by Paddle's rules, in which a multiplication with its addition counts once.

A rule is a hook, called with a layer, its inputs and its output. It adds to the layer's `total_ops`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._core.nests import leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.hapi._inspecting import Hook, watched
from oarlock.paddle.hapi.static_flops import Table
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.paddle.tensor.random import randn

_NOTES = ("input_shape", "output_shape", "total_params", "total_ops")


def count_convNd(m: Any, x: Sequence[Tensor], y: Tensor) -> None:
    """For each output, its window over its group's channels, and the bias."""
    window = m._in_channels // m._groups * math.prod(m.weight.shape[2:])
    m.total_ops += y.size * (window + (m.bias is not None))


def count_linear(m: Any, x: Sequence[Tensor], y: Tensor) -> None:
    """For each output, all the input features."""
    m.total_ops += y.size * m.weight.shape[0]


def count_bn(m: Any, x: Sequence[Tensor], y: Tensor) -> None:
    """Two for each output."""
    m.total_ops += 2 * y.size


def count_avgpool(m: Any, x: Sequence[Tensor], y: Tensor) -> None:
    """One for each output."""
    m.total_ops += int(y.size)


count_leaky_relu = count_avgpool


def count_adap_avgpool(m: Any, x: Sequence[Tensor], y: Tensor) -> None:
    """For each output, its window, rounded down, and a division."""
    m.total_ops += y.size * (math.prod(given // left for given, left in zip(x[0].shape, y.shape)) + 1)


def count_zero_ops(m: Any, x: Sequence[Tensor], y: Tensor) -> None:
    """For layers whose work is known, and counts as nothing."""


def count_parameters(m: Any, x: Sequence[Tensor], y: Tensor) -> None:
    """Sets the layer's `total_params`."""
    m.total_params = to_tensor([sum(parameter.size for parameter in m.parameters())])


def count_io_info(m: Any, x: Sequence[Tensor], y: Any) -> None:
    """Sets the layer's `input_shape` and `output_shape`, from the first tensor of each."""
    for name, nest in ("input_shape", x), ("output_shape", y):
        shape = next((list(leaf.shape) for leaf in leaves(nest) if isinstance(leaf, Tensor)), [])
        setattr(m, name, to_tensor(shape, "int64"))


_RULES: dict[Hook, str] = {
    count_convNd: "Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose",
    count_linear: "Linear",
    count_bn: "BatchNorm BatchNorm2D",
    count_avgpool: "AvgPool1D AvgPool2D AvgPool3D LeakyReLU",
    count_adap_avgpool: "AdaptiveAvgPool1D AdaptiveAvgPool2D AdaptiveAvgPool3D",
    count_zero_ops: "Dropout ReLU ReLU6",
}
register_hooks = {getattr(nn, name): rule for rule, names in _RULES.items() for name in names.split()}


def flops(
    net: Layer,
    input_size: Sequence[int],
    custom_ops: Mapping[type, Hook] | None = None,
    print_detail: bool = False,
) -> int:
    """The count for one input of this shape. `custom_ops` adds rules, by the exact class of a layer."""
    return dynamic_flops(net, randn(input_size), custom_ops, print_detail)


def dynamic_flops(
    model: Layer, inputs: Tensor, custom_ops: Mapping[type, Hook] | None = None, print_detail: bool = False
) -> int:
    """`flops`, for this very input. Only layers that have no sublayers are counted."""
    if not isinstance(model, Layer):
        raise TypeError(f"flops: needs a Layer, not {type(model).__name__}")
    rules = register_hooks | dict(custom_ops or {})
    layers: list[Any] = [x for x in model.sublayers(include_self=True) if not list(x.children())]
    for kind in dict.fromkeys(type(x) for x in layers if type(x) not in rules):
        print(f"There is no rule for {kind.__name__}, so its work counts as nothing.")
    notes = count_parameters, count_io_info
    hooks = [(x, hook) for x in layers for hook in (rules.get(type(x), count_zero_ops), *notes)]
    with watched(model, hooks):
        try:
            for layer in layers:
                layer.total_ops = to_tensor([0])
            model(inputs)
            ran = [x for x in layers if hasattr(x, "input_shape")]
            rows = [(x.full_name(), *(getattr(x, name).tolist() for name in _NOTES)) for x in ran]
        finally:
            for layer in layers:
                for name in set(_NOTES) & layer._buffers.keys():
                    delattr(layer, name)
    table = Table(["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"])
    for *described, (parameters,), (operations,) in rows:
        table.add_row([*described, parameters, int(operations)])
    if print_detail:
        table.print_table()
    total: int = sum(row[-1] for row in table.data)
    print(f"Total Flops: {total}     Total Params: {sum(row[-2] for row in table.data)}")
    return total
