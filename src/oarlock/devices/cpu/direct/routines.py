"""Writes one call as a Python function of NumPy arrays: its kernels in a row, with no interpreter between."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable, Sequence
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices.cpu.direct import blocks, estimates, kernels
from oarlock.devices.cpu.direct.blocks import Blockwise
from oarlock.devices.cpu.direct.numbers import scalar
from oarlock.devices.cpu.direct.ownership import Ownership
from oarlock.devices.cpu.direct.table import Kernel, Memory, kernel_for
from oarlock.devices.reference import Interpreter, run_primitive
from oarlock.graph import (
    Array,
    AttrItems,
    Dim,
    Graph,
    Node,
    Op,
    Primitive,
    Size,
    TensorType,
    Value,
    build,
    sizes,
)
from oarlock.graph.dtypes import FLOAT8, HALVES, float32, float64, int32, int64
from oarlock.ops import elementwise, indexing, linear, movement, narrow_weights
from oarlock.ops.creation import constant, iota
from oarlock.ops.scanning import scan
from oarlock.passes.checks import can_fail
from oarlock.passes.decomposition import body_of, decompose, decomposed_iteration
from oarlock.passes.resizing import retype
from oarlock.passes.simplify import simplify

Run = Callable[..., Sequence[Array]]

_WORTH_A_LOG = 1 << 12  # elements, below which a copy costs less than finding out that none is needed
_PRODUCTS = {linear.matmul, linear.linear, narrow_weights.weight_only_linear, narrow_weights.llm_int8_linear}
_REARRANGING = {constant, iota, indexing.take_rows}
_REARRANGING |= {movement.reshape, movement.transpose, movement.expand, movement.concat}
_BULKY = 8  # blocks, from which a kernel that has a `bulk` repays the wait for its code
# NumPy's scalars do these much faster than its ufuncs.
_SCALAR_OPERATORS = {elementwise.add: "+", elementwise.subtract: "-", elementwise.multiply: "*"}
_SCALAR_OPERATORS |= {elementwise.divide: "/"}


class Role(enum.Enum):
    """What a call can be to a product with narrow weights."""

    NONE = enum.auto()
    FORMULA = enum.auto()  # a step on the way to the matrix
    PRODUCT = enum.auto()  # of the first operand's rows and a matrix


class Routine(NamedTuple):
    """`run` takes the operands that are present."""

    name: str
    run: Run
    seconds: float  # estimated, as is the next
    code_seconds: float  # to compile its machine code
    kernels: int
    work: int
    memory: Memory
    fallible: bool
    # Given the keyword `log`, it writes its result over its first operand, and logs what it overwrote.
    overwrites: bool
    role: Role
    widens: bool  # it makes floats of many narrower numbers
    call: Callable[[], Node]  # with its real sizes


class SizeBoundError(Exception):
    """The call has no routine for symbolic sizes."""


def is_kept_whole(node: Node) -> bool:
    return node.op is scan or isinstance(node.op, Primitive) or kernel_for(node) is not None


def _by_reference(node: Node) -> Kernel:
    def function(*operands: Array | None, **attrs: Hashable) -> Any:
        results = run_primitive(node, [np.asarray(x) for x in operands if x is not None], attrs)
        return results[0] if len(results) == 1 else results

    pointwise = node.op in elementwise.ELEMENTWISE
    return Kernel(function, memory="view", halves="kept", pointwise=pointwise)


@functools.lru_cache(maxsize=2048)
def _compiled(text: str) -> CodeType:
    """The text holds only our own names. Sizes and attributes are not in it, so calls share it."""
    return compile(text, "<direct tier>", "exec")


def has_symbols(attr: object) -> bool:
    return isinstance(attr, Dim) or (isinstance(attr, tuple) and any(map(has_symbols, attr)))


class _Writer:
    """Writes `bind`, a function from the symbols' values to the routine, its work and its results' size."""

    def __init__(self, graph: Graph, symbols: Sequence[str]) -> None:
        self._graph, self._symbols = graph, symbols
        self._namespace: dict[str, Any] = {"copy": kernels.writes.copy, "scalar": scalar}
        self._names: dict[Value | None, str] = {x: f"v{n}" for n, x in enumerate(graph.inputs)}
        self._names[None] = "None"
        self._once: list[str] = []  # the lines that run when it is bound
        self._lines: list[str] = []
        self._work: Size = 0
        self._owners = Ownership()
        self._last_use: dict[Value, Node | None] = {x: node for node in graph.nodes for x in node.operands}
        self._last_use.update(dict.fromkeys(graph.outputs))
        self._given = set(graph.inputs)
        self.kernels, self.overwrites, self.pointwise = 0, False, True
        for position, value in enumerate(graph.inputs):
            self._owners.add_input(value, writable=position == 0)  # only if the caller gives a log
        for node in graph.nodes:
            self._write(node)

    def _named(self, thing: object) -> str:
        self._namespace[name := f"c{len(self._namespace)}"] = thing
        return name

    def _bound(self, expression: str) -> str:
        self._once.append(f"b{len(self._once)} = {expression}")
        return f"b{len(self._once) - 1}"

    def _text(self, attr: Any) -> str:
        if isinstance(attr, Graph):
            if self._symbols:
                raise SizeBoundError
            return self._named(Interpreter(attr))
        if not has_symbols(attr):
            return self._named(attr)
        if isinstance(attr, Dim):
            return sizes.source(attr)
        if attr.__class__ is not tuple:
            raise SizeBoundError
        return f"({''.join(f'{self._text(part)}, ' for part in attr)})"

    def _keywords(self, node: Node) -> list[str]:
        texts = ((name, self._text(attr), has_symbols(attr)) for name, attr in node.attrs.items())
        return [f"{name}={self._bound(text) if varies else text}" for name, text, varies in texts]

    def _write(self, node: Node) -> None:
        if node.op is constant:
            value, dtype = node.attrs["value"], node.attrs["dtype"]
            (result,) = node.outputs
            self._names[result] = (
                self._bound(f"scalar({self._named(dtype)}, {self._text(value)})")
                if isinstance(value, Dim)
                else self._named(scalar(dtype, value))
            )
            self._owners.add_input(result, writable=False)
            return
        expression, memory = self._loop(node) if node.op is scan else self._call(node)
        self._names |= {y: f"v{n}" for n, y in enumerate(node.outputs, len(self._names))}
        results = ", ".join(self._names[y] for y in node.outputs)
        self._lines.append(f"{results} = {expression}" if results else expression)
        self._owners.add_results(node.outputs, memory, node.operands)
        ended = [x for x in dict.fromkeys(node.operands) if self._last_use[x] is node]
        for value in ended + [y for y in node.outputs if y not in self._last_use]:
            self._owners.release(value)
            if value.ndim and value not in self._given:
                self._lines.append(f"del {self._names[value]}")

    def _loop(self, node: Node) -> tuple[str, Memory]:
        iteration = decomposed_iteration(node, is_kept_whole)
        inner = _Writer(iteration.graph, self._symbols)
        step = self._bound(f"{self._named(inner.finished())}({', '.join(self._symbols)})[0]")
        self._work += iteration.length * (
            inner._work + inner.kernels * round(estimates.CALL / estimates.WORK)
        )
        self.kernels += inner.kernels
        self.pointwise = False
        settings = self._named((iteration.carried, iteration.sliced, iteration.reverse))
        operands = ", ".join(self._names[x] for x in node.operands)
        call = f"{self._named(kernels.loops.scan)}({step}, [{operands}], *{settings})"
        return f"{call}[0]" if len(node.outputs) == 1 else call, "new"

    def _is_spent(self, value: Value, node: Node) -> bool:
        return bool(value.ndim) and self._last_use[value] is node and self._owners.is_alone(value)

    def _is_given(self, value: Value) -> bool:
        return not self._owners.roots[value].isdisjoint(self._given)

    def _call(self, node: Node) -> tuple[str, Memory]:
        kernel = kernel_for(node) or _by_reference(node)
        self._work += kernel.work(node)
        self.kernels += 1
        self.pointwise &= kernel.pointwise
        arguments = [self._names[x] for x in node.inputs]
        if node.op in _SCALAR_OPERATORS and node.outputs[0].type in _SCALAR_TYPES:
            return f" {_SCALAR_OPERATORS[node.op]} ".join(arguments), "new"
        widens = kernel.halves == "widened"
        for position, value in enumerate(node.inputs):
            if widens and value and value.dtype in HALVES:
                arguments[position] += f".astype({self._named(float32.numpy)})"
        function, keywords, memory = self._named(kernel.function), self._keywords(node), kernel.memory
        if kernel.binds:
            shapes = [self._text(x and x.shape) for x in node.inputs]
            function, keywords = self._bound(f"{function}({', '.join(shapes + keywords)})"), []
        narrows = [widens and y.dtype in HALVES for y in node.outputs]
        if isinstance(node.op, Primitive) and node.op.overwrites:
            arguments[0], log, memory = self._target(node)
            keywords.append(f"log={log}")
        elif kernel.takes_out and not any(narrows):
            spent = (x for x in node.operands if x.type is node.outputs[0].type and self._is_spent(x, node))
            keywords += [f"out={self._names[x]}" for x in spent if not self._is_given(x)][:1]
        call = f"{function}({', '.join(arguments + keywords)})"
        if kernel.bulk:
            return self._or_body(node, call, kernel.bulk(node))
        if not any(narrows):
            return call, memory
        if len(narrows) == 1:
            return f"{call}.astype({self._named(node.outputs[0].dtype.numpy)})", "new"
        dtypes = self._named([y.dtype.numpy for y in node.outputs])
        return f"[y.astype(dtype) for y, dtype in zip({call}, {dtypes})]", "new"

    def _or_body(self, node: Node, call: str, bulk: Size) -> tuple[str, Memory]:
        """The choice is made as it runs, so that one routine serves them all."""
        body = body_of(node)
        assert body is not None
        inner = _Writer(simplify(decompose(body, is_kept_whole)), self._symbols)
        run = self._bound(f"{self._named(inner.finished())}({', '.join(self._symbols)})[0]")
        self.kernels += inner.kernels
        parts = f"{run}({', '.join(self._names[x] for x in node.operands)}){'[0]' * (len(node.outputs) == 1)}"
        choice = f"{self._bound(self._text(bulk))} < {_BULKY} * {self._named(blocks)}.BLOCK"
        return f"{parts} if {choice} else {call}", "new" if inner.memory() == "new" else "view"

    def _target(self, node: Node) -> tuple[str, str, Memory]:
        """The array that a write goes to, its log, and the result's memory."""
        target, name = node.operands[0], self._names[node.operands[0]]
        if self._is_spent(target, node) and node.operands.count(target) == 1:
            if not self._is_given(target):
                return name, "None", "new"
            if len(self._graph.outputs) == 1 and not self.overwrites:
                self.overwrites = True
                return f"copy({name}) if log is None else {name}", "log", "new"
        return f"copy({name})", "None", "new"

    def memory(self) -> Memory:
        outputs, owners = self._graph.outputs, self._owners
        if len(set(outputs)) == len(outputs) and all(map(owners.is_alone, outputs)):
            if not any(map(self._is_given, outputs)):
                return "new"
            if len(outputs) == 1:
                return "reshaped"
        return "view"

    def suits_blocks(self) -> bool:
        shapes = {x.shape for x in self._graph.inputs if x.ndim} | {y.shape for y in self._graph.outputs}
        whole = self.pointwise and len(shapes) == 1 and any(x.ndim for x in self._graph.inputs)
        # A result that is an operand could change before it is stored.
        return whole and self.kernels > 1 and self.memory() == "new"

    def finished(self) -> Callable[..., tuple[Run, int, int]]:
        inputs, outputs = (
            [self._names[x] for x in side] for side in (self._graph.inputs, self._graph.outputs)
        )
        size = self._graph.outputs[0].type.size if outputs else 0
        lines = [
            f"def bind({', '.join(self._symbols)}):",
            *(f" {line}" for line in self._once),
            f" def run({', '.join(inputs + ['log=None'] * self.overwrites)}):",
            *(f"  {line}" for line in self._lines),
            f"  return ({''.join(f'{name}, ' for name in outputs)})",
            f" return run, {self._text(self._work)}, {self._text(size)}",
        ]
        exec(_compiled("\n".join(lines)), self._namespace)
        bind: Callable[..., tuple[Run, int, int]] = self._namespace.pop("bind")
        return bind


_SCALAR_TYPES = {TensorType(dtype, ()) for dtype in (int32, int64, float32, float64)}


def _role(graph: Graph) -> Role:
    """Of a call that has been decomposed."""
    rest = [x for x in graph.nodes if x.op not in elementwise.ELEMENTWISE and x.op not in _REARRANGING]
    return Role.FORMULA if not rest and len(graph.outputs) == 1 else Role.NONE


def _multiplies_rows(op: Op, types: Sequence[TensorType | None], attrs: AttrItems) -> bool:
    by_matrix = op in _PRODUCTS and types[1] is not None and types[1].ndim == 2
    return by_matrix and ("transpose_x", True) not in attrs


def _widens(node: Node) -> bool:
    if node.op is not elementwise.cast or node.outputs[0].dtype.kind != "float":
        return False
    return node.operands[0].dtype.kind == "int" or node.operands[0].dtype in FLOAT8


@functools.lru_cache(maxsize=4096)
def routine_maker(
    op: Op, types: tuple[TensorType | None, ...], attrs: AttrItems, symbols: tuple[str, ...]
) -> Callable[..., Routine]:
    """From the values of the `symbols` to the call's routine. It holds under their scope's guards."""
    whole = build(lambda *operands: op.results(*operands, **dict(attrs)), types)
    graph = decompose(whole, is_kept_whole)
    writer = _Writer(simplify(graph) if len(graph.nodes) > 1 else graph, symbols)
    bind, count, memory = writer.finished(), writer.kernels, writer.memory()
    overwrites = writer.overwrites and memory == "new"
    dtypes = [y.dtype for y in graph.outputs] if writer.suits_blocks() else None
    code_seconds = estimates.code_seconds([node for node in graph.nodes if node.op is not constant])
    fallible = any(map(can_fail, graph.nodes))
    role = Role.PRODUCT if _multiplies_rows(op, types, attrs) else _role(graph)
    widens = any(map(_widens, graph.nodes))

    def make(*values: int) -> Routine:
        run, work, size = bind(*values)
        if dtypes and size > 2 * blocks.BLOCK:
            run = Blockwise(run, dtypes)
        seconds = count * estimates.CALL + work * estimates.WORK
        return Routine(
            op.name,
            run,
            seconds,
            code_seconds,
            count,
            work,
            memory,
            fallible,
            overwrites and size >= _WORTH_A_LOG,
            role,
            widens and work >= 2 * blocks.BLOCK,
            lambda: (retype(whole, dict(zip(symbols, values))) if symbols else whole).nodes[0],
        )

    return make
