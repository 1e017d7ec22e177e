"""Puts ONNX nodes into a graph, in the form that the chosen opset has for them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import defs

from oarlock.export.emitting import WRITTEN, WRITTEN_EFFECT
from oarlock.graph import (
    Array,
    Dim,
    DType,
    ListType,
    Op,
    Primitive,
    Size,
    SizeScope,
    TensorType,
    Value,
    dtypes,
)
from oarlock.graph.dtypes import bool_, float16, float32, float64, int32, int64
from oarlock.ops.elementwise import to

Rule = Callable[..., Any]

# `rule(type of the first result, *operands, **attrs)`. The first that applies is taken: one that does not
# gives None, or emits a node that is lacking. It may leave out the last results of a composite.
RULES: dict[Op, list[Rule]] = {}

REFUSED = "refused"  # the kind of node that stands for a call which cannot be written

SMALL = 64  # elements, up to which equal constants are one value, and each graph has its own copy

# ONNX allows more dtypes than runtimes have kernels for. These operators have them in every dtype.
_MOVING_TEXT = """Cast Concat ConcatFromSequence ConstantOfShape Expand Gather GatherElements GatherND
Identity If Loop Reshape Scan SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
SequenceLength Shape Slice Squeeze Transpose Unsqueeze QuantizeLinear DequantizeLinear And Or Xor Not"""
_MOVING = frozenset(_MOVING_TEXT.split())
_SINGLE_TEXT = """Acos Acosh Asin Asinh Atan Atanh AveragePool Celu Conv ConvTranspose Cosh Det Elu Erf Gelu
GlobalAveragePool GridSample GRU HardSigmoid HardSwish InstanceNormalization LeakyRelu LSTM MaxRoiPool Mish
PRelu Relu Resize RNN Selu Sinh Softplus Softsign Tan"""
_SINGLE = frozenset(_SINGLE_TEXT.split())  # and these in none but float32 and float16
_ON_FLAGS = {("Where", 0), ("NonZero", 0), ("Equal", 0), ("Equal", 1), ("Compress", 1)}  # by operand
_ONNX_NAMES = {float32: "float", float64: "double"}


class LackingError(Exception):
    """The opset has no such node, or none in that form."""


class LackingDtypeError(LackingError):
    """It has none for that dtype, or runtimes do not."""


class Known(Value):
    """A value that the file holds. No node makes it."""

    __slots__ = ("array", "name")

    def __init__(self, array: Array, name: str | None = None) -> None:
        super().__init__(TensorType(dtypes.of(array), array.shape))
        self.array, self.name = array, name


@dataclass
class Target:
    """What the rules of one export share."""

    opset: int
    scope: SizeScope
    is_asked_for: bool  # or else a later opset may be taken in place of a costly formula
    keys: set[Value] = field(default_factory=set)  # halves of random keys that are new in each run
    sizes: dict[Value, Dim] = field(default_factory=dict)  # the int64 scalars that hold a size
    narrow_forms: dict[Value, Value] = field(default_factory=dict)  # the int8 behind quantised floats
    lists: dict[Value, Value] = field(default_factory=dict)  # by their lengths
    constants: dict[Hashable, Known] = field(default_factory=dict)


_target: ContextVar[Target] = ContextVar("target")
target = _target.get


@contextlib.contextmanager
def aiming_at(chosen: Target) -> Iterator[None]:
    token = _target.set(chosen)
    try:
        yield
    finally:
        _target.reset(token)


def rule(*ops: Op) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for op in ops:
            RULES.setdefault(op, []).append(function)
        return function

    return register


def step(name: str, effect: bool = False) -> Primitive:
    """An operator that exists only while a graph is lowered. Its attribute `_types` gives its results."""
    return Primitive(name, WRITTEN.type_rule, WRITTEN.reference, effect=effect)


ONE_INT = TensorType(int64, (1,))
# Its attribute `size` is a `Dim`, and its result an int64 vector that holds just that.
EXTENT = step("extent")


def known(elements: Any, dtype: DType | None = None, name: str | None = None) -> Known:
    array = np.asarray(elements, None if dtype is None else dtype.numpy)
    if name or array.size > SMALL:
        return Known(array, name)
    return target().constants.setdefault((array.dtype, array.shape, array.tobytes()), Known(array))


def size_in(value: Value) -> Size | Value:
    """What an int64 scalar holds, if that does not depend on the data."""
    return int(value.array) if isinstance(value, Known) else target().sizes.get(value, value)


def open_size() -> Dim:
    """A size that only the running model knows, for a value inside a rule."""
    return target().scope.data_symbol()


def ints(items: Sequence[Size | Value]) -> Value:
    """An int64 vector of sizes and scalars."""
    parts: list[Any] = []
    for item in items:
        if isinstance(item, Dim):
            parts.append(EXTENT(size=item, _types=(ONE_INT,)))
        elif isinstance(item, Value):
            parts.append(emit("Unsqueeze", ONE_INT, item, axes=(0,)))
        elif parts and isinstance(parts[-1], list):
            parts[-1].append(item)
        else:
            parts.append([item])
    vectors = [known(part, int64) if isinstance(part, list) else part for part in parts or [[]]]
    if len(vectors) == 1:
        return vectors[0]
    return emit("Concat", TensorType(int64, (len(items),)), *vectors, axis=0)


@functools.cache
def _schema(kind: str, opset: int) -> Any:
    return defs.get_schema(kind, opset) if defs.has(kind, opset) else None


def has(kind: str, parameter: str | None = None) -> bool:
    """Whether the opset has that operator, and the operator that attribute."""
    schema = _schema(kind, target().opset)
    return schema is not None and (parameter is None or parameter in schema.attributes)


def _allows(formals: Sequence[Any], position: int, type: TensorType) -> bool:
    text = f"tensor({_ONNX_NAMES.get(type.dtype, type.dtype.name)})"
    allowed = formals[min(position, len(formals) - 1)].types
    return (f"seq({text})" if isinstance(type, ListType) else text) in allowed


def _takes(kind: str, schema: Any, position: int, type: TensorType) -> bool:
    if not _allows(schema.inputs, position, type):
        return False
    dtype = type.dtype
    if kind in _MOVING:
        return dtype.kind != "complex"
    if position == 0 and kind in _SINGLE:
        return dtype in (float16, float32)
    flag = dtype is bool_ and (kind, position) in _ON_FLAGS
    return flag or dtype in (float16, float32, float64, int32, int64)


def require_node(kind: str, inputs: Sequence[Value | None], results: Sequence[TensorType]) -> None:
    if (schema := _schema(kind, target().opset)) is None:
        raise LackingError
    if not all(x is None or _takes(kind, schema, n, x.type) for n, x in enumerate(inputs)):
        raise LackingDtypeError
    if not all(_allows(schema.outputs, n, type) for n, type in enumerate(results)):
        raise LackingError


def _attribute(given: Any) -> Any:
    if isinstance(given, Known):
        elements = given.array.tolist()
        return tuple(elements) if given.ndim else elements
    if isinstance(given, Value) or any(isinstance(x, Dim | Value) for x in np.ravel(np.array(given, object))):
        raise LackingError
    return given


def emit_all(kind: str, types: Sequence[TensorType], *operands: Value | None, **named: Any) -> list[Value]:
    """The node's results. What is `named` becomes an attribute or an input, as the opset has it.

    For an input, a tuple stands for its `ints`. Names that begin with `_` are not ONNX's.
    """
    if (schema := _schema(kind, target().opset)) is None:
        raise LackingError
    inputs, attrs, places = list(operands), {}, [formal.name for formal in schema.inputs]
    for name, given in named.items():
        if name.startswith("_"):
            attrs[name] = given
        elif name in schema.attributes:
            attrs[name] = _attribute(given)
        elif name in places:
            inputs += [None] * (places.index(name) + 1 - len(inputs))
            inputs[places.index(name)] = ints(given) if isinstance(given, tuple) else given
        else:
            raise LackingError
    require_node(kind, inputs, types)
    op = WRITTEN if types and not attrs.get("_note") else WRITTEN_EFFECT
    return op.results(*inputs, _kind=kind, _types=tuple(types), **attrs)


def emit(kind: str, type: TensorType, *operands: Value | None, **named: Any) -> Value:
    """The same, for a node with one result."""
    return emit_all(kind, (type,), *operands, **named)[0]


def refusal(call: str, operands: Sequence[Value | None], types: Sequence[TensorType]) -> list[Value]:
    """Stands for that call, so that lowering goes on and finds all that the outputs need and ONNX lacks."""
    op = WRITTEN if types else WRITTEN_EFFECT
    return op.results(*operands, _kind=REFUSED, _types=tuple(types), _call=call)


def fail_unless_zero(excess: Value, problem: str) -> None:
    """ONNX has no assertion, so a lookup fails. Runtimes show its name, which says what is wrong.

    Nothing uses its result, which keeps it out of the way of a runtime's fusions.
    """
    index = to(to(excess, bool_), int64)
    emit("Gather", index.type, known([0], int64), index, _note=problem)
