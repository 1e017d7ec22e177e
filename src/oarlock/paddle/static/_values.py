"""A program's values, as Paddle's `pir` package and its helpers deal with them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, MutableMapping, MutableSet, Sequence
from typing import Any

from oarlock.graph import dtypes
from oarlock.paddle._core.dtypes import DTypeLike, var_type_of
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._param_attr import ParamAttr, make_parameter
from oarlock.paddle.static._operations import Operation
from oarlock.paddle.static._program import Program, program_of
from oarlock.paddle.static._scope import Scope, global_scope
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.tracing import Traced

datatype_to_vartype = {dtype: var_type_of(dtype) for dtype in dtypes.STORED}
vartype_to_datatype = {kind: dtype for dtype, kind in datatype_to_vartype.items()}


def identity(x: Tensor) -> Hashable:
    """The same for all tensors that stand for one value of a program."""
    held = value_of(x)
    return held.value if isinstance(held, Traced) and not x._is_parameter else x._cell


class ValueDict(MutableMapping[Tensor, Any]):
    """A dict whose keys are a program's values."""

    def __init__(self, iter: Mapping[Tensor, Any] | None = None, *, default_factory: Any = None) -> None:
        self._items: dict[Hashable, tuple[Tensor, Any]] = {}
        self._default_factory = default_factory
        self.update(iter or {})

    def __getitem__(self, key: Tensor) -> Any:
        if key not in self and self._default_factory is not None:
            self[key] = self._default_factory()
        return self._items[identity(key)][1]

    def __setitem__(self, key: Tensor, item: Any) -> None:
        self._items[identity(key)] = key, item

    def __delitem__(self, key: Tensor) -> None:
        del self._items[identity(key)]

    def __contains__(self, key: object) -> bool:
        return isinstance(key, Tensor) and identity(key) in self._items

    def __iter__(self) -> Iterator[Tensor]:
        return (key for key, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)


class ValueSet(MutableSet[Tensor]):
    """A set of a program's values."""

    def __init__(self, iter: Iterable[Tensor] | None = None) -> None:
        self._members = ValueDict()
        self.update(iter or ())

    def add(self, value: Tensor) -> None:
        self._members[value] = None

    def update(self, other: Iterable[Tensor]) -> None:
        self._members.update((x, None) for x in other)

    def discard(self, value: Tensor) -> None:
        self._members.pop(value, None)

    def __contains__(self, value: object) -> bool:
        return value in self._members

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def clone_program(program: Program) -> tuple[Program, tuple[list[Tensor], list[Tensor]]]:
    """A copy, with the program's values and the copy's. Those of the copy can all have gradients."""
    twin, trace, stored = program.clone(), program._trace, list(program._state().values())
    sides: Any = [[wrap(Traced(x)) for x in trace.values if x not in trace.captured] for _ in range(2)]
    for tensor in sides[1]:
        tensor._tracked, tensor._tracked_from = tensor.dtype.differentiable, len(trace.graph.nodes)
    return twin, (sides[0] + stored, sides[1] + stored)


def defining_operation(x: Tensor) -> Operation:
    program = program_of(x)
    if program._keeps_in_scope(x):
        return Operation("parameter", {"name": x.name, "parameter_name": x.name})
    value = program._trace.peek(x)
    if (node := program._trace.values[value]) is not None:
        return Operation(node.op.name, {**node.attrs, **program._trace.labels.get(node.outputs[0], {})})
    name = next((name for name, fed in program._feeds.items() if fed is value), x.name)
    return Operation("data", {"name": name, "shape": list(x.shape), "dtype": x.dtype})


def create_parameter(
    dtype: DTypeLike, shape: Sequence[int], name: str | None = None, *, initializer: Any = None,
    trainable: bool = True, regularizer: Any = None, need_clip: bool = True, do_model_average: bool = True,
    optimize_attr: Mapping[str, float] | None = None,
) -> Any:  # fmt: skip
    """A parameter of the main program."""
    rate = (optimize_attr or {}).get("learning_rate", 1.0)
    attr = ParamAttr(name, initializer, rate, regularizer, trainable, do_model_average, need_clip)
    return make_parameter("parameter", shape, attr, dtype, False, None)


def create_persistable_value(
    dtype: DTypeLike, shape: Sequence[int], name: str | None = None, *, initializer: Any = None
) -> Any:
    """A tensor whose value lives in the scope, and which no optimizer trains."""
    result = create_parameter(dtype, shape, name, initializer=initializer, trainable=False)
    result._is_parameter = False
    return result


def is_parameter(var: Tensor) -> bool:
    """Whether the tensor is a parameter."""
    return var._is_parameter


def is_persistable(var: Tensor) -> bool:
    """Whether the tensor outlives a run."""
    return var.persistable


def get_value(var: Tensor, scope: Scope | None = None) -> Any:
    """The memory that the scope has for the tensor."""
    return (scope or global_scope()).var(var.name)


def set_value(var: Tensor, value: Any, scope: Scope | None = None) -> None:
    """Replaces what the scope has for the tensor, with as many elements of the same dtype."""
    program_of(var).set_state_dict({var.name: value}, scope)


def setitem(x: Tensor, index: Any, value: Any) -> Tensor:
    """A copy of `x` in which `x[index]` is `value`."""
    result: Tensor = x.clone()
    result[index] = value
    return result


def is_pir_fetch_var(value: Tensor) -> bool:
    """False: fetching adds no value to a program."""
    return False
