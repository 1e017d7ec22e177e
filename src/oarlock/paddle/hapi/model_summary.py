"""A network's layers, shapes and numbers of parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from oarlock.paddle import nn
from oarlock.paddle._core.nests import leaves, listed, map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.hapi._inspecting import watched
from oarlock.paddle.hapi.static_flops import Table
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.static.input import InputSpec
from oarlock.paddle.tensor.random import rand


class _Row(NamedTuple):
    inputs: Any
    outputs: Any
    output_bytes: int
    parameters: Sequence[Tensor]


def _shapes(nest: Any) -> Any:
    if isinstance(nest, list | tuple):
        return [_shapes(x) for x in nest]
    return map_leaves(lambda x: list(x.shape) if isinstance(x, Tensor) else None, nest)


def _bytes(nest: Any) -> int:
    return sum(x.size * x.dtype.numpy.itemsize for x in leaves(nest) if isinstance(x, Tensor))


def _is_whole(layer: Layer) -> bool:
    """A stack of recurrent cells is listed as one layer."""
    return isinstance(layer, nn.LSTM | nn.GRU | nn.SimpleRNN)


def _listed_layers(layer: Layer) -> Iterator[Layer]:
    for child in () if _is_whole(layer) else layer.children():
        if _is_whole(child) or not isinstance(child, nn.Sequential | nn.LayerList):
            yield child
        yield from _listed_layers(child)


def _examples(input_size: Any, dtypes: Any) -> list[Tensor]:
    sizes = listed(input_size)
    if not any(isinstance(x, list | tuple | InputSpec) for x in sizes):
        sizes = [sizes]
    kinds = listed(dtypes) * (len(sizes) if len(listed(dtypes)) == 1 else 1) or [None] * len(sizes)
    if len(kinds) != len(sizes):
        raise ValueError(f"summary: {len(kinds)} dtypes for {len(sizes)} inputs")
    specs = [x if isinstance(x, InputSpec) else InputSpec(x) for x in sizes]
    return [rand([abs(n) for n in x.shape]).astype(kind or x.dtype) for x, kind in zip(specs, kinds)]


def summary(net: Layer, input_size: Any = None, dtypes: Any = None, input: Any = None) -> dict[str, int]:
    """Prints each layer that runs, and gives the `total_params` and `trainable_params` of those layers.

    `input_size` is a shape or an `InputSpec`, or a list with one for each input. Unknown sizes become 1.
    """
    if input is None and input_size is None:
        raise ValueError("summary: give either input_size or input")
    rows: dict[Layer, _Row] = {}

    def note(layer: Layer, inputs: Any, outputs: Any) -> None:
        parameters = layer.parameters(include_sublayers=_is_whole(layer))
        rows[layer] = _Row(_shapes(inputs), _shapes(outputs), _bytes(outputs), parameters)

    with watched(net, [(x, note) for x in dict.fromkeys(_listed_layers(net)) or [net]]):
        arguments = _examples(input_size, dtypes) if input is None else [input]
        net(*arguments)
    table = Table(["Layer (type)", "Input Shape", "Output Shape", "Param #"])
    for layer, row in rows.items():
        serial = layer.full_name().rpartition("_")[2]
        title = f"{type(layer).__name__}-{int(serial) + 1}" if serial.isdigit() else layer.full_name()
        table.add_row([title, row.inputs, row.outputs, f"{sum(x.size for x in row.parameters):,}"])
    parameters = [x for row in rows.values() for x in row.parameters]
    total, trainable = sum(x.size for x in parameters), sum(x.size for x in parameters if not x.stop_gradient)
    sizes = {
        "Input size": _bytes(arguments),
        "Forward/backward pass size": 2 * sum(row.output_bytes for row in rows.values()),
        "Params size": _bytes(parameters),
    }
    print(table, f"Total params: {total:,}", f"Trainable params: {trainable:,}", sep="\n")
    print(f"Non-trainable params: {total - trainable:,}")
    for name, size in (sizes | {"Estimated Total Size": sum(sizes.values())}).items():
        print(f"{name} (MB): {size / 2**20:.2f}")
    return {"total_params": total, "trainable_params": trainable}
