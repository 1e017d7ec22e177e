"""Turns a graph into kernels, deciding for each value whether it is stored or computed where it is used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.expressions import Expr, Index, Storage, apply, cast, const, load, walk
from oarlock.devices.cpu.ir.kernels import Kernel
from oarlock.devices.cpu.ir.layout import Layout
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower import affine, attention, contractions, narrow, rules, scan
from oarlock.devices.cpu.lower.tensor_expr import NARROW, KernelBuilder, TensorExpr, laid_out, layout_of
from oarlock.devices.protocol import InputInfo
from oarlock.graph import Graph, Node, Primitive, TensorType, Value, sizes
from oarlock.graph.dtypes import complex64, float32, float64, int64
from oarlock.ops import elementwise, indexing, linear, movement, scanning, windows
from oarlock.passes.decomposition import can_loop, decomposed_iteration

_DEEPEST = 40
_CHEAP = {"const", "load", "coord", "cast", "where", "add", "subtract", "multiply", "neg", "maximum"}
_CHEAP |= {"fma", "minimum", "equal", "less_than", "less_equal", "bitwise_and", "bitwise_or", "bitwise_not"}
# These rearrange their first operand. Storing it first lets its producer absorb its arithmetic.
_VIEWS = (movement.reshape, movement.transpose, movement.strided_slice, indexing.take_rows, windows.windows)


class Check(NamedTuple):
    """Where a `check` leaves whether it failed, the bad value and the limit, each as one int64."""

    node: Node
    check_flags: tuple[Storage, ...]


class Lowered(NamedTuple):
    kernels: list[Kernel]
    inputs: list[Storage]
    outputs: list[tuple[Storage, Layout]]
    checks: list[Check]

    @property
    def check_flags(self) -> set[Storage]:
        return {storage for check in self.checks for storage in check.check_flags}


def claims(node: Node) -> bool:
    if node.op is scanning.scan:
        filled = not any(sizes.surely_equal(value.type.size, 0) for value in (*node.operands, *node.outputs))
        return filled and can_loop(node, _has_rule)
    if attention.claims(node):
        return True
    return _has_rule(node) or (node.op is indexing.check and node.operands[0].dtype.kind != "complex")


def _has_rule(node: Node) -> bool:
    known = node.op in elementwise.ELEMENTWISE or node.op in rules.RULES
    return known and not any(value.dtype.kind == "complex" for value in (*node.operands, *node.outputs))


def lower(graph: Graph, infos: Sequence[InputInfo], target: Target) -> Lowered:
    return _Lowering(graph, KernelBuilder(target)).run(infos)


def _widens(node: Node) -> bool:
    return (
        node.op is elementwise.cast and node.operands[0].dtype in NARROW and node.outputs[0].dtype is float32
    )


def _worth_recomputing(tensor: TensorExpr) -> bool:
    """Whether computing the tensor at each use costs less than writing it and reading it back."""
    parts = walk([tensor.expr])
    if not tensor.expr.axes:
        return len(parts) <= 24
    streams = sum(len(read.axes) == len(tensor.expr.axes) for read in tensor.expr.reads)
    return streams <= 1 and len(parts) <= 12 and all(x.op in _CHEAP or not x.axes for x in parts)


class _Lowering:
    def __init__(self, graph: Graph, builder: KernelBuilder) -> None:
        self._graph, self._builder = graph, builder
        self._tensors: dict[Value, TensorExpr] = {}
        self._checks: list[Check] = []
        products = [node.outputs[0] for node in graph.nodes if node.op in contractions.RULES]
        self._folding = affine.Folding(builder, products)
        self._makers = {value: node for node in graph.nodes for value in node.outputs}
        self._users = Counter(value for node in graph.nodes for value in set(node.operands))
        self._users.update(set(graph.outputs))
        self._needed_in_memory: set[Value] = set()
        self._overwritten = set()
        for node in reversed(graph.nodes):
            if node.op in contractions.RULES or node.op in (scanning.scan, *attention.OPERATORS):
                self._needed_in_memory.update(node.operands)
            elif node.op is movement.transpose and self._repeats(node.operands[0]):
                continue  # the repeated axis may come to pick whole matrices, and then needs no copy
            elif node.op in _VIEWS or (_widens(node) and node.outputs[0] in self._needed_in_memory):
                self._needed_in_memory.add(node.operands[0])
            elif isinstance(node.op, Primitive) and node.op.overwrites:
                self._overwritten.add(node.operands[0])

    def _repeats(self, value: Value) -> bool:
        """Whether it is a reshape of a broadcast."""
        reshape = self._makers.get(value)
        source = self._makers.get(reshape.operands[0]) if reshape and reshape.op is movement.reshape else None
        return source is not None and source.op is movement.expand

    def run(self, infos: Sequence[InputInfo]) -> Lowered:
        inputs = [self._input(value, info) for value, info in zip(self._graph.inputs, infos, strict=True)]
        own = sum(sizes.example(x.size) * x.dtype.itemsize for x in inputs if x.stable)
        self._builder.parameter_bytes = max([own, *(info.model_bytes for info in infos)])
        self._needed_in_memory.update(self._graph.outputs)
        self._lower_nodes()
        self._builder.name = "copy"
        outputs = [self._output(value) for value in self._graph.outputs]
        return Lowered(self._builder.kernels, inputs, outputs, self._checks)

    def _lower_nodes(self) -> None:
        for node in self._graph.nodes:
            self._builder.name = node.op.name
            if node.op is scanning.scan:
                self._tensors.update(zip(node.outputs, self._scan(node)))
                continue
            if node.op in attention.OPERATORS:
                operands = [None if x is None else self._tensors[x] for x in node.inputs]
                self._tensors.update(zip(node.outputs, attention.lower(self._builder, node, operands)))
                continue
            (result,) = node.outputs
            x = self._lower(node, result.type)
            self._tensors[result] = self._builder.store(x) if self._should_store(node, x) else x

    def _scan(self, node: Node) -> list[TensorExpr]:
        body = decomposed_iteration(node, _has_rule)

        def lower_body(operands: list[TensorExpr]) -> list[TensorExpr]:
            inner = _Lowering(body.graph, self._builder)
            inner._tensors.update(zip(body.graph.inputs, operands))
            self._builder.in_loop = True
            inner._lower_nodes()
            self._builder.in_loop = False
            return [inner._tensors[value] for value in body.graph.outputs]

        return scan.lower(self._builder, body, [self._tensors[x] for x in node.operands], lower_body)

    def _input(self, value: Value, info: InputInfo) -> Storage:
        if info.scalar:
            passed_as = {"float": float64, "complex": complex64}.get(value.dtype.kind, int64)
            storage = Storage(passed_as, 1, number=True)
            self._tensors[value] = rules.uniform((), cast(load(storage, Index()), value.dtype))
            return storage
        storage = Storage(
            value.dtype,
            value.type.size,
            stable=info.parameter and not (info.donated or info.trained),
            donated=info.donated,
        )
        layout = info.layout if isinstance(info.layout, tuple) else None
        tensor = laid_out(storage, value.shape, layout or range(value.ndim))
        self._tensors[value] = _nothing(value.type) if value.type.size == 0 else tensor
        return storage

    def _output(self, value: Value) -> tuple[Storage, Layout]:
        if value.type.size == 0:
            return Storage(value.dtype, 0), None
        tensor = self._builder.store(self._tensors[value])
        return tensor.expr.data, layout_of(tensor)

    def _should_store(self, node: Node, tensor: TensorExpr) -> bool:
        (result,) = node.outputs
        if tensor.expr.depth > _DEEPEST:
            return True
        if node.op in _VIEWS and node.operands[0] in self._overwritten and node.op is not movement.reshape:
            return result.type.size != 0  # or it would keep the old contents alive
        if tensor.is_free:
            return False
        shared = self._users[result] > 1
        return result in self._needed_in_memory or (shared and not _worth_recomputing(tensor))

    def _lower(self, node: Node, out: TensorType) -> TensorExpr:
        if out.size == 0:
            return _nothing(out)
        if node.op in elementwise.ELEMENTWISE:
            return self._elementwise(node, out)
        if node.op is indexing.check:
            return self._check(node)
        if node.op is linear.matmul and (
            y := narrow.product(self._builder, node, self._makers, self._tensors)
        ):
            return y
        if node.op is movement.expand:
            self._prepare_broadcast(node.operands[0], out)
        return rules.RULES[node.op](
            self._builder, out, *(self._tensors[value] for value in node.operands), **node.attrs
        )

    def _prepare_broadcast(self, value: Value, out: TensorType) -> TensorExpr:
        """Stores a value that would otherwise be computed again for each repetition."""
        tensor = self._tensors[value]
        if (
            sizes.example(value.type.size) < sizes.example(out.size)
            and not tensor.is_free
            and tensor.expr.reads
        ):
            tensor = self._tensors[value] = self._builder.store(tensor)
        return tensor

    def _elementwise(self, node: Node, out: TensorType) -> TensorExpr:
        operands = [self._prepare_broadcast(value, out) for value in node.operands]
        expr = Expr(node.op.name, out.dtype, tuple(x.expr for x in operands))
        candidates = [
            TensorExpr(out.shape, expr, (0,) * (out.ndim - len(x.shape)) + x.pitches) for x in operands
        ]
        # The layout follows the largest operand. Among equals, one that some kernel chose beats row-major.
        spans = [len(x.expr.axes) * any(x.pitches) for x in operands]
        _, result = max(zip(spans, candidates), key=lambda pair: (pair[0], layout_of(pair[1]) is not None))
        return self._folding.folded(node, operands, result)

    def _check(self, node: Node) -> TensorExpr:
        x, valid, limit = (self._tensors[value] for value in node.operands)
        failed = cast(apply("bitwise_not", valid.expr), int64)
        culprit = apply("where", valid.expr, const(int64.bounds[0]), cast(x.expr, int64))
        one, everywhere = TensorType(int64, ()), tuple(range(len(x.shape)))
        check_flags = [
            rules.reduce("maximum", self._builder, one, x._replace(expr=expr), axis=everywhere, keepdim=False)
            for expr in (failed, culprit)
        ]
        check_flags.append(self._builder.copy(limit._replace(expr=cast(limit.expr, int64))))
        self._checks.append(Check(node, tuple(tensor.expr.data for tensor in check_flags)))
        return x


def _nothing(type: TensorType) -> TensorExpr:
    return rules.uniform(type.shape, const(0, type.dtype))
