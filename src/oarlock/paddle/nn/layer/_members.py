"""The tree of a layer's parameters, buffers and sublayers."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from oarlock.paddle._core.publish import public
from oarlock.paddle._parameter import Parameter
from oarlock.paddle._tensor import Tensor

_KINDS = {"_parameters": "parameter", "_sub_layers": "sublayer", "_buffers": "buffer"}


class Registry(collections.UserDict[str, Any]):
    """Members of one kind. Each is mirrored as an instance attribute, so reading it runs no Python code."""

    def __init__(self, owner: Members, members: Mapping[str, Any]) -> None:
        self._owner: Callable[[], Any] = weakref.ref(owner)  # a cycle would keep a dropped model's weights
        super().__init__(members)

    def _attributes(self, name: str) -> dict[str, Any]:
        owner = self._owner()
        # A member named like a method, such as the key "train" of a LayerDict, must not hide it.
        hidden = owner is None or name == "training" or callable(getattr(type(owner), name, None))
        return {} if hidden else owner.__dict__

    def __setitem__(self, name: str, member: Any) -> None:
        self.data[name] = self._attributes(name)[name] = member

    def __delitem__(self, name: str) -> None:
        del self.data[name]
        self._attributes(name).pop(name, None)

    def copy(self) -> Any:
        return dict(self.data)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Members:
    """The part of `Layer` that registers and lists what a layer holds."""

    _parameters: Registry
    _sub_layers: Registry
    _buffers: Registry
    _non_persistable_buffer_names_set: set[str]

    def __init__(self) -> None:
        self.__setstate__({kind: {} for kind in _KINDS} | {"_non_persistable_buffer_names_set": set()})

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {kind: self.__dict__[kind].copy() for kind in _KINDS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__dict__.update({kind: Registry(self, state[kind]) for kind in _KINDS})

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        held = next((kind for kind in _KINDS if name in own.get(kind, ())), None)
        if name in _KINDS:
            members = dict(value)
            own[name].clear()
            own[name].update(members)
        elif isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
        elif isinstance(value, Parameter | Members):
            self._register("_parameters" if isinstance(value, Parameter) else "_sub_layers", name, value)
        elif held is not None:
            if not (value is None or (held == "_buffers" and isinstance(value, Tensor))):
                raise TypeError(f"cannot assign a {type(value).__name__} to the {_KINDS[held]} {name!r}")
            own[held][name] = value
        elif isinstance(value, Tensor):
            self._register("_buffers", name, value)
            self._non_persistable_buffer_names_set.add(name)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for kind in _KINDS:
            if name in self.__dict__[kind]:
                del self.__dict__[kind][name]
                return
        object.__delattr__(self, name)

    def _register(self, kind: str, name: str, member: Any) -> None:
        if kind not in self.__dict__:
            raise ValueError(f"{type(self).__name__}: call super().__init__() before assigning {name!r}")
        if not isinstance(name, str):
            raise TypeError(f"the name of a {_KINDS[kind]} must be a string, not {type(name).__name__}")
        wanted = {"_parameters": Parameter, "_sub_layers": Members, "_buffers": Tensor}[kind]
        if not (member is None or isinstance(member, wanted)):
            raise TypeError(f"a {type(member).__name__} cannot be the {_KINDS[kind]} {name!r}")
        for other in _KINDS.keys() - {kind}:
            self.__dict__[other].pop(name, None)
        self.__dict__[kind][name] = member

    def _register_tensor(self, kind: str, name: str, tensor: Tensor | None) -> None:
        if isinstance(name, str):
            if not name or "." in name:
                raise KeyError(f"the name of a {_KINDS[kind]} cannot be empty or hold a dot: {name!r}")
            if hasattr(self, name) and name not in self.__dict__.get(kind, ()):
                raise KeyError(f"cannot add the {_KINDS[kind]} {name!r}: that attribute exists")
        self._register(kind, name, tensor)

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        """Adds a parameter under that name, and returns it."""
        self._register_tensor("_parameters", name, parameter)
        return parameter

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter under that name."""
        self.add_parameter(name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Adds a tensor that is not trained. If `persistable`, it is part of the state dict."""
        self._register_tensor("_buffers", name, tensor)
        transient = self._non_persistable_buffer_names_set
        (transient.discard if persistable else transient.add)(name)

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        """Adds a layer under that name, and returns it."""
        self._register("_sub_layers", name, sublayer)
        return sublayer

    def add_module(self, name: str, module: Any) -> None:
        """Adds a layer under that name."""
        self.add_sublayer(name, module)

    def named_children(self) -> Iterator[tuple[str, Any]]:
        """The direct sublayers with their names, each once."""
        seen = {id(None)}
        for name, layer in self._sub_layers.items():
            if id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator[Any]:
        """The direct sublayers, each once."""
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Any] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        """All the layers below this one, parents first, with dotted names."""
        seen = set() if layers_set is None else layers_set
        if self in seen:
            return
        if remove_duplicate:
            seen.add(self)
        if include_self:
            yield prefix, self
        for name, layer in self._sub_layers.data.items():
            if layer is not None:
                yield from layer.named_sublayers(_joined(prefix, name), True, seen, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Any]:
        """All the layers below this one, parents first."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """This layer and all below it, with dotted names."""
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Any]:
        """This layer and all below it."""
        return iter(self.sublayers(include_self=True))

    def _named_tensors(self, kind: str, prefix: str, deep: bool, once: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, layer in self.named_sublayers(prefix, True, None, once) if deep else [(prefix, self)]:
            for name, tensor in layer.__dict__[kind].data.items():
                if tensor is not None and not (once and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _joined(path, name), tensor

    @public
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with dotted names."""
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    @public
    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """The parameters, each once."""
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    @public
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with dotted names."""
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    @public
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """The buffers, each once."""
        return [buffer for _, buffer in self.named_buffers(include_sublayers=include_sublayers)]

    def _member(self, kind: str, target: str) -> Any:
        path, _, name = target.rpartition(".")
        member = self.get_sublayer(path).__dict__[kind].get(name)
        if member is None:
            raise AttributeError(f"{type(self).__name__} has no {_KINDS[kind]} {target!r}")
        return member

    def get_sublayer(self, target: str) -> Any:
        """The layer at a dotted name."""
        return self._member("_sub_layers", target) if target else self

    def get_parameter(self, target: str) -> Any:
        """The parameter at a dotted name."""
        return self._member("_parameters", target)

    def get_buffer(self, target: str) -> Any:
        """The buffer at a dotted name."""
        return self._member("_buffers", target)

    def set_sublayer(self, target: str, layer: Any, strict: bool = False) -> None:
        """Puts a layer at a dotted name. With `strict`, there must be one there already."""
        if not target:
            raise ValueError("set_sublayer: the name is empty")
        if strict:
            self.get_sublayer(target)
        path, _, name = target.rpartition(".")
        self.get_sublayer(path).add_sublayer(name, layer)

    get_submodule, set_submodule, register_module = get_sublayer, set_sublayer, add_module

    def apply(self, fn: Callable[[Any], object]) -> Self:
        """Calls `fn` on every layer, children before their parent."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self
