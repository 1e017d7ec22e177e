"""Turns a graph into kernels, deciding for each value whether it is stored or computed where it is used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.devices.cpu.ir.expressions import Expr, Index, Storage, apply, cast, const, load, walk
from oarlock.devices.cpu.ir.kernels import Kernel
from oarlock.devices.cpu.ir.layout import Layout
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower import contractions, rules, scan
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr, laid_out, layout_of
from oarlock.devices.protocol import InputInfo
from oarlock.graph import Graph, Node, Primitive, TensorType, Value, sizes
from oarlock.graph.dtypes import complex64, float64, int64
from oarlock.ops import elementwise, indexing, movement, scanning, windows
from oarlock.passes.decomposition import can_loop, decomposed_iteration

_DEEPEST = 40
_CHEAP = {"const", "load", "coord", "cast", "where", "add", "subtract", "multiply", "neg", "maximum"}
_CHEAP |= {"minimum", "equal", "less_than", "less_equal", "bitwise_and", "bitwise_or", "bitwise_not"}
# These rearrange their first operand. Storing it first lets its producer absorb its arithmetic.
_VIEWS = (movement.reshape, movement.transpose, movement.strided_slice, indexing.take_rows, windows.windows)


class Check(NamedTuple):
    """Where a `check` leaves whether it failed, the bad value and the limit, each as one int64."""

    node: Node
    findings: tuple[Storage, ...]


class Lowered(NamedTuple):
    kernels: list[Kernel]
    inputs: list[Storage]
    outputs: list[tuple[Storage, Layout]]
    checks: list[Check]

    @property
    def findings(self) -> set[Storage]:
        return {storage for check in self.checks for storage in check.findings}


def claims(node: Node) -> bool:
    if node.op is scanning.scan:
        filled = not any(sizes.surely_equal(value.type.size, 0) for value in (*node.operands, *node.outputs))
        return filled and can_loop(node, _has_rule)
    return _has_rule(node) or (node.op is indexing.check and node.operands[0].dtype.kind != "complex")


def _has_rule(node: Node) -> bool:
    known = node.op in elementwise.ELEMENTWISE or node.op in rules.RULES
    return known and not any(value.dtype.kind == "complex" for value in (*node.operands, *node.outputs))


def lower(graph: Graph, sources: Sequence[InputInfo], target: Target) -> Lowered:
    return _Lowering(graph, KernelBuilder(target)).run(sources)


def _worth_recomputing(field: TensorExpr) -> bool:
    """Whether computing the field at each use costs less than writing it and reading it back."""
    parts = walk([field.expr])
    if not field.expr.axes:
        return len(parts) <= 24
    streams = sum(len(read.axes) == len(field.expr.axes) for read in field.expr.reads)
    return streams <= 1 and len(parts) <= 12 and all(x.op in _CHEAP or not x.axes for x in parts)


class _Lowering:
    def __init__(self, graph: Graph, builder: KernelBuilder) -> None:
        self._graph, self._stages = graph, builder
        self._fields: dict[Value, TensorExpr] = {}
        self._checks: list[Check] = []
        self._users = Counter(value for node in graph.nodes for value in set(node.operands))
        self._users.update(set(graph.outputs))
        self._needed_in_memory: set[Value] = set()
        self._overwritten = set()
        for node in graph.nodes:
            if node.op in contractions.RULES or node.op is scanning.scan:
                self._needed_in_memory.update(node.operands)
            elif node.op in _VIEWS:
                self._needed_in_memory.add(node.operands[0])
            elif isinstance(node.op, Primitive) and node.op.overwrites:
                self._overwritten.add(node.operands[0])

    def run(self, sources: Sequence[InputInfo]) -> Lowered:
        inputs = [
            self._input(value, source) for value, source in zip(self._graph.inputs, sources, strict=True)
        ]
        self._needed_in_memory.update(self._graph.outputs)
        self._lower_nodes()
        self._stages.name = "copy"
        outputs = [self._output(value) for value in self._graph.outputs]
        return Lowered(self._stages.kernels, inputs, outputs, self._checks)

    def _lower_nodes(self) -> None:
        for node in self._graph.nodes:
            self._stages.name = node.op.name
            if node.op is scanning.scan:
                self._fields.update(zip(node.outputs, self._scan(node)))
                continue
            (result,) = node.outputs
            field = self._lower(node, result.type)
            self._fields[result] = self._stages.store(field) if self._should_store(node, field) else field

    def _scan(self, node: Node) -> list[TensorExpr]:
        turn = decomposed_iteration(node, _has_rule)

        def lower_turn(operands: list[TensorExpr]) -> list[TensorExpr]:
            inner = _Lowering(turn.graph, self._stages)
            inner._fields.update(zip(turn.graph.inputs, operands))
            inner._lower_nodes()
            return [inner._fields[value] for value in turn.graph.outputs]

        return scan.lower(self._stages, turn, [self._fields[x] for x in node.operands], lower_turn)

    def _input(self, value: Value, source: InputInfo) -> Storage:
        if source.scalar:
            passed_as = {"float": float64, "complex": complex64}.get(value.dtype.kind, int64)
            storage = Storage(passed_as, 1, number=True)
            self._fields[value] = rules.uniform((), cast(load(storage, Index()), value.dtype))
            return storage
        storage = Storage(
            value.dtype,
            value.type.size,
            stable=source.parameter and not source.donated,
            donated=source.donated,
        )
        layout: Any = source.layout
        field = laid_out(storage, value.shape, layout or range(value.ndim))
        self._fields[value] = _nothing(value.type) if value.type.size == 0 else field
        return storage

    def _output(self, value: Value) -> tuple[Storage, Layout]:
        if value.type.size == 0:
            return Storage(value.dtype, 0), None
        field = self._stages.store(self._fields[value])
        return field.expr.data, layout_of(field)

    def _should_store(self, node: Node, field: TensorExpr) -> bool:
        (result,) = node.outputs
        if field.expr.depth > _DEEPEST:
            return True
        if node.op in _VIEWS and node.operands[0] in self._overwritten and node.op is not movement.reshape:
            return result.type.size != 0  # or it would keep the old contents alive
        if field.is_free:
            return False
        return result in self._needed_in_memory or (self._users[result] > 1 and not _worth_recomputing(field))

    def _lower(self, node: Node, out: TensorType) -> TensorExpr:
        if out.size == 0:
            return _nothing(out)
        if node.op in elementwise.ELEMENTWISE:
            return self._elementwise(node, out)
        if node.op is indexing.check:
            return self._check(node)
        if node.op is movement.expand:
            self._prepare_broadcast(node.operands[0], out)
        return rules.RULES[node.op](
            self._stages, out, *(self._fields[value] for value in node.operands), **node.attrs
        )

    def _prepare_broadcast(self, value: Value, out: TensorType) -> TensorExpr:
        """Stores a value that would otherwise be computed again for each repetition."""
        field = self._fields[value]
        if (
            sizes.example(value.type.size) < sizes.example(out.size)
            and not field.is_free
            and field.expr.reads
        ):
            field = self._fields[value] = self._stages.store(field)
        return field

    def _elementwise(self, node: Node, out: TensorType) -> TensorExpr:
        operands = [self._prepare_broadcast(value, out) for value in node.operands]
        expr = Expr(node.op.name, out.dtype, tuple(x.expr for x in operands))
        candidates = [
            TensorExpr(out.shape, expr, (0,) * (out.ndim - len(x.shape)) + x.pitches) for x in operands
        ]
        # The layout follows the largest operand. Among equals, one that some kernel chose beats row-major.
        spans = [len(x.expr.axes) * any(x.pitches) for x in operands]
        return max(zip(spans, candidates), key=lambda pair: (pair[0], layout_of(pair[1]) is not None))[1]

    def _check(self, node: Node) -> TensorExpr:
        x, valid, limit = (self._fields[value] for value in node.operands)
        failed = cast(apply("bitwise_not", valid.expr), int64)
        culprit = apply("where", valid.expr, const(int64.bounds[0]), cast(x.expr, int64))
        one, everywhere = TensorType(int64, ()), tuple(range(len(x.shape)))
        findings = [
            rules.reduce("maximum", self._stages, one, x._replace(expr=expr), axis=everywhere, keepdim=False)
            for expr in (failed, culprit)
        ]
        findings.append(self._stages.copy(limit._replace(expr=cast(limit.expr, int64))))
        self._checks.append(Check(node, tuple(field.expr.data for field in findings)))
        return x


def _nothing(type: TensorType) -> TensorExpr:
    return rules.uniform(type.shape, const(0, type.dtype))
