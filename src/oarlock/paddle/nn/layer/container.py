"""Layers that hold other layers or parameters."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from oarlock.paddle._core.publish import public
from oarlock.paddle._parameter import Parameter
from oarlock.paddle.nn.layer._members import Registry
from oarlock.paddle.nn.layer.layers import Layer

__all__ = [
    "LayerDict", "LayerList", "Module", "ModuleDict", "ModuleList", "Parameter", "ParameterDict",
    "ParameterList", "Sequential",
]  # fmt: skip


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

    @public
    def append(self, sublayer: Layer) -> Self:
        """Adds a layer at the end."""
        number = len(self)
        while str(number) in self._sub_layers:  # a deletion may have left a gap
            number += 1
        self.add_sublayer(str(number), sublayer)
        return self

    @public
    def extend(self, sublayers: Iterable[Layer]) -> Self:
        """Adds layers at the end."""
        for layer in list(sublayers):
            self.append(layer)
        return self

    @public
    def insert(self, index: int, sublayer: Layer) -> Self:
        """Adds a layer before that position, and numbers them all afresh."""
        if not -len(self) <= index <= len(self):
            raise IndexError(f"insert: index {index} is out of range for {len(self)} layers")
        layers = list(self)
        layers.insert(index, sublayer)
        self._renumber(layers)
        return self


class Sequential(_Ordered):
    """Calls its layers in turn, each on the result of the one before.

    Give it layers, which are named by position, or (name, layer) pairs, or one mapping.

    >>> list(nn.Sequential(nn.ReLU(), nn.Linear(2, 3)).state_dict())
    ['1.weight', '1.bias']
    """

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
    """A list whose layers are members, so that they are trained and saved. It has no `forward`."""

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

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *other])

    def __iadd__(self, sublayers: Iterable[Layer]) -> Self:
        return self.extend(sublayers)

    def pop(self, key: int | slice) -> Any:
        """Removes and returns what is at that position."""
        layer = self[key]
        del self[key]
        return layer


class _Keyed(Layer):
    """A dictionary of one kind of member, in order of insertion."""

    _kind: str

    @property
    def _members(self) -> dict[str, Any]:
        members: Registry = getattr(self, self._kind)
        return members.data

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._register(self._kind, key, member)

    def __delitem__(self, key: str) -> None:
        del getattr(self, self._kind)[key]

    def clear(self) -> None:
        """Removes every member."""
        getattr(self, self._kind).clear()

    def pop(self, key: str) -> Any:
        """Removes and returns a member."""
        return getattr(self, self._kind).pop(key)

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._members.keys()

    def values(self) -> ValuesView[Any]:
        """The members."""
        return self._members.values()

    def items(self) -> ItemsView[str, Any]:
        """The (name, member) pairs."""
        return self._members.items()

    def _update(self, members: Any) -> None:
        for key, member in dict(members).items():
            self[key] = member


class LayerDict(_Keyed):
    """A dictionary of layers, in order of insertion."""

    _kind = "_sub_layers"

    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def update(self, sublayers: Any) -> None:
        """Adds or replaces layers, from a mapping or from pairs."""
        self._update(sublayers)


class ParameterDict(_Keyed):
    """A dictionary of parameters, in order of insertion."""

    _kind = "_parameters"

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def update(self, parameters: Any) -> None:
        """Adds or replaces parameters, from a mapping or from pairs."""
        self._update(parameters)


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


Module, ModuleDict, ModuleList = Layer, LayerDict, LayerList
