"""Layers that hold other layers or parameters."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from oarlock.paddle._parameter import Parameter
from oarlock.paddle.nn.layer._members import Registry
from oarlock.paddle.nn.layer.layers import Layer

__all__ = ["LayerDict", "LayerList", "ParameterList", "Sequential"]


def _key(members: Registry, index: Any) -> str:
    if isinstance(index, str):
        return index
    if not -len(members) <= operator.index(index) < len(members):
        raise IndexError(f"index {index} is out of range for {len(members)} members")
    return list(members.data)[operator.index(index)]


class _Ordered(Layer):
    def __len__(self) -> int:
        return len(self._sub_layers.data)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.data.values())

    def __setitem__(self, index: int | str, layer: Layer) -> None:
        self.add_sublayer(_key(self._sub_layers, index), layer)

    def _renumber(self, layers: list[Layer]) -> None:
        for layer in layers:
            if not isinstance(layer, Layer | None):
                raise TypeError(f"{type(self).__name__} holds layers, not a {type(layer).__name__}")
        self._sub_layers.clear()
        self.extend(layers)

    def append(self, sublayer: Layer) -> Self:
        """Adds a layer at the end."""
        number = len(self)
        while str(number) in self._sub_layers:  # a deletion may have left a gap
            number += 1
        self.add_sublayer(str(number), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        """Adds layers at the end."""
        for layer in list(sublayers):
            self.append(layer)
        return self

    def insert(self, index: int, sublayer: Layer) -> Self:
        """Adds a layer before that position, and numbers them all afresh."""
        if not -len(self) <= index <= len(self):
            raise IndexError(f"insert: index {index} is out of range for {len(self)} layers")
        layers = list(self)
        layers.insert(index, sublayer)
        self._renumber(layers)
        return self


class Sequential(_Ordered):
    """Calls its layers in turn. Give it layers, (name, layer) pairs, or one mapping."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        for number, layer in enumerate(layers):
            self.add_sublayer(*(layer if isinstance(layer, tuple | list) else (str(number), layer)))

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(*list(self)[index])
        return self._sub_layers[_key(self._sub_layers, index)]

    def __delitem__(self, index: int | str) -> None:
        del self._sub_layers[_key(self._sub_layers, index)]

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.data.values():
            input = layer(input)
        return input


class LayerList(_Ordered):
    """A list of layers."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return self._sub_layers.data[_key(self._sub_layers, index)]

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._renumber(layers)

    def __iadd__(self, sublayers: Iterable[Layer]) -> Self:
        return self.extend(sublayers)

    def pop(self, key: int | slice) -> Any:
        """Removes and returns what is at that position."""
        layer = self[key]
        del self[key]
        return layer


class LayerDict(Layer):
    """A dictionary of layers, in order of insertion."""

    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sub_layers)

    def __contains__(self, key: str) -> bool:
        return key in self._sub_layers

    def __getitem__(self, key: str) -> Any:
        return self._sub_layers.data[key]

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def __delitem__(self, key: str) -> None:
        del self._sub_layers[key]

    def clear(self) -> None:
        """Removes every layer."""
        self._sub_layers.clear()

    def pop(self, key: str) -> Any:
        """Removes and returns a layer."""
        return self._sub_layers.pop(key)

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._sub_layers.data.keys()

    def values(self) -> ValuesView[Any]:
        """The layers."""
        return self._sub_layers.data.values()

    def items(self) -> ItemsView[str, Any]:
        """The (name, layer) pairs."""
        return self._sub_layers.data.items()

    def update(self, sublayers: Any) -> None:
        """Adds or replaces layers, from a mapping or from pairs."""
        for key, layer in dict(sublayers).items():
            self[key] = layer


class ParameterList(Layer):
    """A list of parameters."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.data.values())

    def __getitem__(self, index: int) -> Any:
        return self._parameters[_key(self._parameters, index)]

    def __setitem__(self, index: int, parameter: Parameter) -> None:
        self.add_parameter(_key(self._parameters, index), parameter)

    def append(self, parameter: Parameter) -> Self:
        """Adds a parameter at the end."""
        self.add_parameter(str(len(self)), parameter)
        return self
