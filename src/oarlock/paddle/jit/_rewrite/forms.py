"""Joins the values that different paths leave in one place.

A *form* says which tensors a graph must carry for such a value, and how the value is made from them again.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

from oarlock.graph import Dim, DType, Shape, dtypes, sizes
from oarlock.paddle._core.call import expanded, reshaped
from oarlock.paddle._tensor import Size, Tensor
from oarlock.paddle.jit._rewrite import heap, numbers
from oarlock.paddle.jit._rewrite.aliases import Aliases
from oarlock.paddle.jit._rewrite.unusable import ABSENT, Partial, TensorTuple, Unusable, followed, like
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.capture.lists import TensorList

Changes = Mapping[int, heap.Contents]  # what a path left in the objects that it changed, by their ids


class Known(NamedTuple):
    """A value as it is at the end of a path. As a form, it is the same on all paths, and is not carried."""

    value: Any
    changes: Changes

    def of(self, value: Any) -> Known:
        return Known(followed(value), self.changes)

    def parts(self) -> dict[heap.Key, Known]:
        held = self.changes[id(self.value)] if id(self.value) in self.changes else heap.contents(self.value)
        return {key: self.of(x) for key, x in held.items()}


@dataclass(eq=False)
class Varying:
    """A tensor or a Python number. Only numbers and absent values need the sizes of `shape`."""

    dtype: DType
    shape: Shape
    is_number: bool
    originals: tuple[Any, ...] = ()


@dataclass(eq=False)
class Growing:
    """A list or a tuple of tensors, of any length."""

    kind: type
    originals: tuple[Any, ...]


@dataclass(eq=False)
class Nest:
    """A tuple, a list, a dict or a plain object."""

    kind: type
    parts: dict[heap.Key, Form]
    originals: tuple[Any, ...]


@dataclass(eq=False)
class Optional:
    """It is absent on some path, so a flag is carried with it."""

    form: Form
    reason: str


Form = Known | Varying | Growing | Nest | Optional


def _is_lost(form: Form) -> bool:
    return isinstance(form, Known) and type(form.value) is Unusable


def _present(form: Form) -> Form | None:
    """The form of the value where it has one."""
    if isinstance(form, Known) and type(form.value) is Partial:
        return form.of(form.value.value)
    if isinstance(form, Known) and form.value is ABSENT:
        return None
    return form.form if isinstance(form, Optional) else form


def _are_equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b) or a is b:
        return a is b
    if type(a) is Dim:
        return sizes.surely_equal(a, b)
    return type(a) in (int, float, complex, str, bytes, range, MethodType) and a == b and repr(a) == repr(b)


def _varying(form: Form) -> Varying | None:
    if not isinstance(form, Known):
        return form if isinstance(form, Varying) else None
    if kind := numbers.kind_of(form.value):
        return Varying(numbers.DTYPES[kind], (), True)
    x = form.value
    return Varying(x.dtype, x._shape, False, (x,)) if isinstance(x, Tensor) else None


def _nest(form: Form) -> Nest | None:
    if not isinstance(form, Known):
        return form if isinstance(form, Nest) else None
    x = form.value
    is_data = isinstance(x, tuple) or (heap.is_open(x) and not isinstance(x, type | Layer | enum.Enum))
    return (
        Nest(list if type(x) is Size else type(x), {**form.parts()}, () if isinstance(x, tuple) else (x,))
        if is_data
        else None
    )


def _growing(form: Form) -> Growing | None:
    if isinstance(form, Known) and isinstance(form.value, TensorList):
        return Growing(tuple, ()) if type(form.value) is TensorTuple else Growing(list, (form.value,))
    if (nest := _nest(form)) and nest.kind in (list, tuple):
        return Growing(nest.kind, nest.originals)
    return form if isinstance(form, Growing) else None


def can_grow(*items: Form) -> bool:
    """Whether one `TensorList` can hold them all."""
    types = [None if _is_lost(x) or _present(x) is not x else _varying(x) for x in items]
    return all(types) and len({(x.is_number or x.dtype, len(x.shape)) for x in types if x}) <= 1


def _described(form: Form) -> str:
    if varying := _varying(form):
        shown = f"a tensor of {varying.dtype.name}{list(varying.shape)}"
        return f"a Python {varying.dtype.kind}" if varying.is_number else shown
    if (nest := _nest(form)) and issubclass(nest.kind, list | tuple):
        return f"a {nest.kind.__name__} of {len(nest.parts)}"
    if isinstance(form, Known):
        is_short = form.value is None or isinstance(form.value, str)
        return repr(form.value) if is_short else f"a {type(form.value).__name__}"
    return f"a {nest.kind.__name__}" if nest else "a list of tensors"


class Joiner:
    """Values that are one object on each path get one form, and so stay one object."""

    def __init__(self, where: str, region: object, outside: Container[int] = ()) -> None:
        """`outside` has the ids of objects that are older than the region."""
        self._where, self._region, self._outside = where, region, outside
        self._joined: dict[tuple[int, int], Form] = {}

    def lost(self, name: str, problem: str) -> Known:
        reason = f"{name} {problem} {self._where}, and a graph cannot hold that"
        return Known(Unusable(reason, self._region), {})

    def preset(self, a: Any, b: Any, joined: Any) -> None:
        self._joined[id(a), id(b)] = Known(joined, {})

    def join(self, a: Form, b: Form, name: str) -> Form:
        if isinstance(a, Known) and isinstance(b, Known) and _are_equal(a.value, b.value):
            return a
        return self._once(a, b, name, lambda: self._join(a, b, name))

    def _once(self, a: Form, b: Form, name: str, make: Callable[[], Form]) -> Form:
        key: Any = tuple(id(x.value if isinstance(x, Known) else x) for x in (a, b))
        if key not in self._joined:
            self._joined[key] = self.lost(name, "holds itself in")
            self._joined[key] = make()
        return self._joined[key]

    def _join(self, a: Form, b: Form, name: str) -> Form:
        if _is_lost(a) or _is_lost(b):
            return a if _is_lost(a) else b
        left, right = _present(a), _present(b)
        if left is not a or right is not b:
            form = self.join(left, right, name) if left and right else self._carried(left or right or a, name)
            reason = f"{name} is not assigned on every path through {self._where}"
            return form if _is_lost(form) else Optional(form, reason)
        found = self._tensors(a, b) or self._containers(a, b, name)
        return found or self.lost(
            name, f"is {_described(a)} on one path and {_described(b)} on another through"
        )

    def _carried(self, form: Form, name: str) -> Form:
        """For a value that only one path has. Its tensors and sizes may not exist outside that path."""
        if _is_lost(form) or (isinstance(form, Known) and type(form.value) in (bool, int, float)):
            return form
        if isinstance(form, Known) and id(form.value) in self._outside and _present(form) is form:
            return form
        if _present(form) is not form:
            return self._join(form, Known(ABSENT, {}), name)
        return self._once(
            form, Known(self, {}), name,
            lambda: self._tensors(form, form) or self._containers(form, form, name, alone=True) or form,
        )  # fmt: skip

    def _tensors(self, a: Form, b: Form) -> Varying | None:
        if not ((x := _varying(a)) and (y := _varying(b))):
            return None
        originals = (*x.originals, *y.originals)
        if x.is_number and y.is_number:
            return Varying(numbers.DTYPES[numbers.widest(x.dtype.kind, y.dtype.kind)], (), True)
        if x.is_number or y.is_number:
            number, tensor = (x, y) if x.is_number else (y, x)
            return Varying(numbers.beside(number.dtype.kind, tensor.dtype), tensor.shape, False, originals)
        if x.dtype is not y.dtype:
            return None
        if len(x.shape) == len(y.shape):
            return Varying(x.dtype, x.shape, False, originals)
        are_flags = x.dtype is dtypes.bool_ and all(sizes.surely_equal(n, 1) for n in (*x.shape, *y.shape))
        return Varying(x.dtype, (), False) if are_flags else None

    def _containers(self, a: Form, b: Form, name: str, alone: bool = False) -> Nest | Growing | None:
        x, y = _nest(a), _nest(b)
        if (
            x
            and y
            and x.kind is y.kind
            and (len(x.parts) == len(y.parts) or not issubclass(x.kind, list | tuple))
        ):
            absent, parts = Known(ABSENT, {}), {}
            for key in x.parts | y.parts:
                pair, inner = (x.parts.get(key, absent), y.parts.get(key, absent)), named(name, key)
                parts[key] = self._carried(pair[0], inner) if alone else self.join(*pair, inner)
            return Nest(x.kind, parts, (*x.originals, *y.originals))
        left, right = _growing(a), _growing(b)
        items = [part for nest in (x, y) if nest for part in nest.parts.values()]
        fits = left and right and left.kind is right.kind and can_grow(*items)
        return Growing(left.kind, (*left.originals, *right.originals)) if left and right and fits else None


def named(name: str, key: heap.Key) -> str:
    """What a message calls a part of the thing of that name."""
    kind, part = key
    return (
        name if key == heap.CELL else f"{name}[{part!r}]" if kind == "item" else f"{name}.{part}".lstrip(".")
    )


def outline(forms: list[Form]) -> list[Hashable]:
    """Equal for forms that carry the same tensors, but for their sizes."""
    seen: dict[int, int] = {}

    def of(form: Form) -> Hashable:
        if isinstance(form, Known):
            return _is_lost(form)
        if id(form) in seen:
            return "again", seen[id(form)]
        seen[id(form)] = len(seen)
        if isinstance(form, Varying):
            return form.dtype, len(form.shape), form.is_number
        if isinstance(form, Nest):
            return tuple((key, of(part)) for key, part in form.parts.items())
        return ("optional", of(form.form)) if isinstance(form, Optional) else "growing"

    return list(map(of, forms))


def flattened(forms: list[Form], values: list[Known], exists: Callable[[Dim], bool]) -> list[Any]:
    """The tensors that carry a path's values. `exists` says which unknown sizes every path can use."""
    tensors: list[Any] = []
    seen: set[int] = set()

    def add(form: Form, known: Known) -> None:
        if isinstance(form, Known) or id(form) in seen:
            return
        seen.add(id(form))
        x = known.value
        if isinstance(form, Optional):
            tensors.append(
                numbers.as_tensor(x.defined if type(x) is Partial else x is not ABSENT, dtypes.bool_)
            )
            add(form.form, known.of(x.value) if type(x) is Partial else known)
        elif isinstance(form, Nest):
            parts = {} if x is ABSENT else known.parts()
            for key, part in form.parts.items():
                add(part, parts.get(key, known.of(ABSENT)))
        elif isinstance(form, Growing):
            items = [] if x is ABSENT or isinstance(x, TensorList) else known.parts().values()
            tensors.append(
                x if isinstance(x, TensorList) else TensorList([numbers.alone(y.value) for y in items])
            )
        elif x is ABSENT or numbers.kind_of(x):
            shape: Any = tuple(n if not isinstance(n, Dim) or exists(n) else 1 for n in form.shape)
            tensors.append(expanded(numbers.as_tensor(0 if x is ABSENT else x, form.dtype), shape))
        else:
            tensors.append(numbers.as_tensor(x if x.ndim == len(form.shape) else reshaped(x), form.dtype))

    for form, known in zip(forms, values, strict=True):
        add(form, known)
    return tensors


def rebuilt(forms: list[Form], tensors: Iterator[Any], aliases: Aliases) -> list[Any]:
    """The values, from what `flattened` gave."""
    made: dict[int, Any] = {}

    def of(form: Form) -> Any:
        if isinstance(form, Known):
            return form.value
        if id(form) in made:
            return made[id(form)]
        value: Any
        if isinstance(form, Optional):
            defined = numbers.number(next(tensors))
            value = Partial(form.reason, of(form.form), defined)
        elif isinstance(form, Growing):
            value = like(form.kind, next(tensors))
        elif isinstance(form, Nest):
            value = _made(form.kind, {key: of(part) for key, part in form.parts.items()})
        else:
            value = numbers.number(next(tensors)) if form.is_number else next(tensors)
        aliases.add_copy(value, getattr(form, "originals", ()))
        return made.setdefault(id(form), value)

    return list(map(of, forms))


def _made(kind: Any, contents: heap.Contents) -> Any:
    """Without running any of the class's own code."""
    items = [x for (sort, _), x in contents.items() if sort == "item"]
    base = next(x for x in kind.__mro__ if "__new__" in vars(x) and type(x.__new__) is type(len))
    made = base.__new__(kind, items) if issubclass(kind, tuple) else base.__new__(kind)
    heap.refill(made, contents)
    return made
