"""Turns a graph with symbolic sizes into one with fixed, larger sizes, which gives the same elements.

Each tensor's elements lie at the start of every axis. The padding behind them may hold anything, so an
operator that combines elements first fills it with what has no effect. The real sizes are further inputs.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices.xla.lowering import has_rule
from oarlock.graph import (
    OPS,
    Composite,
    Dim,
    DType,
    Graph,
    Node,
    Op,
    Shape,
    Size,
    TensorType,
    Value,
    build,
    called,
    inline,
    repeat,
    rewrite,
    sizes,
    types_of,
)
from oarlock.graph.dtypes import STORED, bool_, int32, int64
from oarlock.ops.attention import flash_attention
from oarlock.ops.autodiff import gradient_operator, pull_back
from oarlock.ops.convolution import geometry
from oarlock.ops.creation import constant, iota, positions
from oarlock.ops.define import replaced
from oarlock.ops.elementwise import ELEMENTWISE, equal, maximum, minimum, remainder, to, where
from oarlock.ops.indexing import check, put_rows, take_rows
from oarlock.ops.movement import along, concat, expand, filled, narrow, reshape, set_value, strided_slice
from oarlock.ops.scanning import scan
from oarlock.ops.windows import counts
from oarlock.passes.decomposition import decomposed_iteration

Ints = tuple[int, ...]


class UnpaddableError(Exception):
    """Padding would change the result of a node."""


class Padded(NamedTuple):
    graph: Graph
    sizes: list[Dim]  # what its further inputs are
    zeros: list[Size]  # it serves only where each of these is 0


class _Operand(NamedTuple):
    value: Value  # padded
    shape: Shape  # the real one


def _is_fixed(shape: Iterable[Size]) -> bool:
    return all(isinstance(size, int) for size in shape)


def _fitted(x: Value, shape: Sequence[Size]) -> Value:
    """With more or less padding."""
    for axis, extent in enumerate(shape):
        if x.shape[axis] > extent:
            x = narrow(x, axis, 0, extent)
        elif x.shape[axis] < extent:
            x = concat(x, filled(0, x.dtype, replaced(x.shape, axis, extent - x.shape[axis])), axis=axis)
    return x


def _broadcastable(x: Value, shape: Sequence[Size]) -> Value:
    pairs = zip(x.shape, shape[len(shape) - x.ndim :])
    return _fitted(x, [own if own == 1 else extent for own, extent in pairs])


class _Padding:
    def __init__(self, value_of: Callable[[Size], int], extent_of: Callable[[Dim], int]) -> None:
        self._value_of, self._extent_of = value_of, extent_of
        self.inputs: dict[Dim, Value] = {}
        self.zeros: list[Size] = []

    def graph(self, nested: Graph) -> tuple[Graph, list[Dim]]:
        graph, needed, zeros = pad(nested, self._value_of, self._extent_of)
        self.zeros += zeros
        return graph, needed

    def extents(self, shape: Shape) -> Ints:
        return tuple(size if isinstance(size, int) else self._extent_of(size) for size in shape)

    def size(self, size: Size) -> Value:
        if isinstance(size, int):
            return constant(value=size, dtype=int64)
        return self.inputs.setdefault(size, Value(TensorType(int64, ())))

    def equal(self, a: Size, b: Size) -> bool:
        """For the sizes at hand. The padded graph then serves only others for which it is so."""
        if self._value_of(a) != self._value_of(b):
            return False
        self.zeros.append(a - b)
        return True

    def masked(self, x: _Operand, fill: Any, axes: Iterable[int] | None = None) -> Value:
        """With `fill` for the padding along those axes, by default all."""
        axes = [n for n in (range(len(x.shape)) if axes is None else axes) if isinstance(x.shape[n], Dim)]
        inside = [positions(x.value, n) < self.size(x.shape[n]) for n in axes]
        if not inside:
            return x.value
        fill = fill if isinstance(fill, Value) else constant(value=fill, dtype=x.value.dtype)
        return where(functools.reduce(operator.and_, inside), x.value, fill)

    def row_major(self, shape: Shape) -> Value:
        """Each element's position among the real ones."""
        extents = self.extents(shape)
        if _is_fixed(shape[1:]):
            return iota(shape=extents, dtype=int64)
        before = reshape(self.row_major(shape[:-1]), shape=(*extents[:-1], 1))
        return before * self.size(shape[-1]) + iota(shape=extents[-1:], dtype=int64)

    def start(self, start: Value, size: Size, count: Size, step: int) -> Value:
        """Clamped as in the real tensor."""
        reach = (self.size(count) - 1) * abs(step)
        least, greatest = (0, self.size(size) - 1 - reach) if step > 0 else (reach, self.size(size) - 1)
        return maximum(minimum(start, greatest), least)


_Rule = Callable[..., Value | Sequence[Value]]  # from a padding, the node, its operands and its attributes
_RULES: dict[Op, _Rule] = {}


def _rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update({OPS[name]: rule for name in names})
        return rule

    return register


def _require_fixed(*shape: Size) -> None:
    if not _is_fixed(shape):
        raise UnpaddableError


_LIKE_ELEMENTWISE = "where cast complex complex_function copysign nextafter detach erfinv i0e i1e"


@_rule(*(op.name for op in ELEMENTWISE), *_LIKE_ELEMENTWISE.split())
def _elementwise(p: _Padding, node: Node, *xs: _Operand, **attrs: Any) -> Value:
    return node.op(*(_broadcastable(x.value, p.extents(node.outputs[0].shape)) for x in xs), **attrs)


_rule("transpose", "cumsum")(lambda p, node, x, **attrs: node.op(x.value, **attrs))
_rule("constant")(lambda p, node, value, dtype: to(p.size(value), dtype))
_rule("iota")(lambda p, node, shape, dtype: to(p.row_major(shape), dtype))
_rule("nonzero")(lambda p, node, x, shape: node.op(p.masked(x, 0), shape=(p.extents(shape)[0], len(x.shape))))


@_rule("expand")
def _expand(p: _Padding, node: Node, x: _Operand, *, shape: Shape) -> Value:
    return expand(_broadcastable(x.value, p.extents(shape)), shape=p.extents(shape))


@_rule("check")
def _check(p: _Padding, node: Node, x: _Operand, valid: _Operand, limit: _Operand, **attrs: Any) -> Value:
    return check(x.value, _fitted(p.masked(valid, True), x.value.shape), limit.value, **attrs)


def _runs(p: _Padding, old: Shape, new: Shape) -> list[tuple[Shape, Shape]]:
    """The shortest runs of axes that hold the same elements before and after a reshape."""
    old, new = (tuple(n for n in shape if isinstance(n, Dim) or n != 1) for shape in (old, new))
    cuts = [(0, 0)]
    for i, j in itertools.product(range(1, len(old)), range(1, len(new))):
        if i > cuts[-1][0] and j > cuts[-1][1] and p.equal(sizes.product(old[:i]), sizes.product(new[:j])):
            cuts.append((i, j))
    return [(old[i:m], new[j:n]) for (i, j), (m, n) in itertools.pairwise([*cuts, (len(old), len(new))])]


@_rule("reshape")
def _reshape(p: _Padding, node: Node, x: _Operand, *, shape: Shape) -> Value:
    runs = _runs(p, x.shape, shape)
    y = reshape(x.value, shape=tuple(math.prod(p.extents(old)) for old, _ in runs))
    for axis, (old, new) in enumerate(runs):
        length = math.prod(p.extents(new))
        if _is_fixed((*old[1:], *new[1:])):  # the real elements lie together
            y = _fitted(y, replaced(y.shape, axis, length))
            continue
        rest, place, stride = reshape(p.row_major(new), shape=(length,)), p.size(0), 1
        for size, extent in zip(old[:0:-1], p.extents(old)[::-1]):
            place, rest = place + remainder(rest, p.size(size)) * stride, rest // p.size(size)
            stride *= extent
        y = take_rows(y, place + rest * stride, axis=axis)
    return reshape(y, shape=p.extents(shape))


def _extreme(dtype: DType, greatest: bool) -> Any:
    if dtype is bool_:
        return greatest
    if dtype.kind == "int":
        return int(np.iinfo(dtype.numpy).max if greatest else np.iinfo(dtype.numpy).min)
    return math.inf if greatest else -math.inf


@_rule("sum", "prod", "max", "min")
def _reduction(p: _Padding, node: Node, x: _Operand, *, axis: Ints, keepdim: bool) -> Value:
    neutral = {"sum": 0, "prod": 1}.get(node.op.name, _extreme(x.value.dtype, node.op.name == "min"))
    return node.op(p.masked(x, neutral, axis), axis=axis, keepdim=keepdim)


@_rule("argsort")
def _argsort(p: _Padding, node: Node, x: _Operand, *, axis: int, descending: bool) -> Value:
    """The sort is stable, so the padding stays behind what it equals."""
    dtype = x.value.dtype
    last = math.nan if dtype.kind == "float" and not descending else _extreme(dtype, not descending)
    return node.op(p.masked(x, last, [axis]), axis=axis, descending=descending)


@_rule("matmul")
def _matmul(p: _Padding, node: Node, x: _Operand, y: _Operand, **attrs: bool) -> Value:
    axes = len(x.shape) - 1 - attrs["transpose_x"], len(y.shape) - 2 + attrs["transpose_y"]
    batch, terms = p.extents(node.outputs[0].shape[:-2]), x.value.shape[axes[0]]
    factors = []
    for factor, axis in zip((x, y), axes):
        value = _broadcastable(p.masked(factor, 0, [axis]), (*batch, *factor.value.shape[-2:]))
        factors.append(_fitted(value, replaced(value.shape, axis, terms)))
    return node.op(*factors, **attrs)


@_rule("conv2d")
def _conv(p: _Padding, node: Node, x: _Operand, weight: _Operand, **attrs: Any) -> Value:
    _require_fixed(x.shape[1], *weight.shape)
    return node.op(p.masked(x, 0, (2, 3)), weight.value, **attrs)


@_rule("conv2d_transpose")
def _conv_transpose(
    p: _Padding, node: Node, y: _Operand, weight: _Operand, *, shape: Shape, **attrs: Any
) -> Value:
    _require_fixed(shape[1], *weight.shape)
    convolved = geometry(p.extents(shape), weight.shape, **attrs)[1]
    return node.op(_fitted(p.masked(y, 0, (2, 3)), convolved), weight.value, shape=p.extents(shape), **attrs)


@_rule("conv2d_filter")
def _conv_filter(p: _Padding, node: Node, x: _Operand, y: _Operand, *, filters: Ints, **attrs: Any) -> Value:
    _require_fixed(x.shape[1], *filters)
    convolved = geometry(x.value.shape, filters, **attrs)[1]
    return node.op(p.masked(x, 0), _fitted(p.masked(y, 0), convolved), filters=filters, **attrs)


@_rule("windows")
def _windows(p: _Padding, node: Node, x: _Operand, *, window: Any, fill: float) -> Value:
    return node.op(p.masked(x, fill, range(len(x.shape))[-len(window) :]), window=window, fill=fill)


@_rule("overlap_add")
def _overlap_add(p: _Padding, node: Node, x: _Operand, *, window: Any, shape: Shape) -> Value:
    image, first = p.extents(shape), len(shape) - len(window)
    patches = (*image[:first], *counts(image, window), *(axis.size for axis in window))
    return node.op(_fitted(p.masked(x, 0, range(first, len(x.shape))), patches), window=window, shape=image)


@_rule("strided_slice")
def _slice(
    p: _Padding, node: Node, x: _Operand, *starts: _Operand, axes: Ints, shape: Shape, steps: Ints
) -> Value:
    y = x.value
    for axis, start, step in zip(axes, starts, steps):
        first, (count,) = p.start(start.value, x.shape[axis], shape[axis], step), p.extents((shape[axis],))
        if isinstance(shape[axis], int):
            y = strided_slice(y, first, axes=(axis,), shape=replaced(y.shape, axis, count), steps=(step,))
        else:  # with its padding, the region may not fit
            y = take_rows(y, first + iota(shape=(count,), dtype=int64) * step, axis=axis)
    return y


def _written(
    p: _Padding, x: Value, part: _Operand, starts: Sequence[Value], axes: Ints, steps: Ints
) -> Value:
    if not part.value.type.size:
        return x
    y = _fitted(part.value, [own if n in axes else x.shape[n] for n, own in enumerate(part.value.shape)])
    if _is_fixed(part.shape[axis] for axis in axes):
        return set_value(x, y, *starts, axes=axes, steps=steps)
    inside = []
    for axis, start, step in zip(axes, starts, steps):
        distance = iota(shape=(x.shape[axis],), dtype=int64) - start
        source = distance // step
        hit = equal(source * step, distance) & (source >= 0) & (source < p.size(part.shape[axis]))
        inside.append(along(hit, axis, x.ndim))
        y = take_rows(y, source, axis=axis)
    return where(functools.reduce(operator.and_, inside), y, x)


@_rule("set_value")
def _set_value(
    p: _Padding, node: Node, x: _Operand, part: _Operand, *starts: _Operand, axes: Ints, steps: Ints
) -> Value:
    firsts = [p.start(at.value, x.shape[n], part.shape[n], step) for at, n, step in zip(starts, axes, steps)]
    return _written(p, x.value, part, firsts, axes, steps)


@_rule("concat")
def _concat(p: _Padding, node: Node, *xs: _Operand, axis: int) -> Value:
    shape = p.extents(node.outputs[0].shape)
    if _is_fixed(x.shape[axis] for x in xs[:-1]):
        return concat(*(_fitted(x.value, replaced(shape, axis, x.value.shape[axis])) for x in xs), axis=axis)
    y, start = _fitted(xs[0].value, shape), p.size(xs[0].shape[axis])
    for x in xs[1:]:
        y, start = _written(p, y, x, [start], (axis,), (1,)), start + p.size(x.shape[axis])
    return y


@_rule("take_rows")
def _take_rows(p: _Padding, node: Node, x: _Operand, index: _Operand, *, axis: int) -> Value:
    return take_rows(x.value, minimum(index.value, p.size(x.shape[axis]) - 1), axis=axis)


@_rule("put_rows")
def _put_rows(
    p: _Padding, node: Node, x: _Operand, index: _Operand, rows: _Operand, *, axis: int, accumulate: bool
) -> Value:
    """The padding of the index points to a spare row."""
    shape, spare = x.value.shape, isinstance(index.shape[0], Dim)
    places = p.masked(index._replace(value=minimum(index.value, p.size(x.shape[axis]) - 1)), shape[axis])
    target = _fitted(x.value, replaced(shape, axis, shape[axis] + spare))
    written = _fitted(rows.value, replaced(shape, axis, *places.shape))
    return put_rows(target, places, written, axis=axis, accumulate=accumulate)


@_rule("scan")
def _scan(p: _Padding, node: Node, *given: Any, **_: Any) -> list[Value]:
    """An iteration that is padding hands its states on as they were."""
    body, carried, sliced, length, reverse = decomposed_iteration(node, has_rule)
    graph, needed = p.graph(body)
    operands, (count,), end = [x.value for x in given if x], p.extents((length,)), carried + sliced

    def step(*values: Value) -> list[Value]:
        results = called(graph, [*values[:end], *values[end + 1 :]])
        states = [where(values[end], _fitted(y, x.shape), x) for x, y in zip(values[:carried], results)]
        return states + results[carried:]

    rows = [(count,) * (carried <= n < end) + x.shape for n, x in enumerate(graph.inputs)]
    operands = [*map(_fitted, operands, rows), *map(p.size, needed)]
    operands.insert(end, iota(shape=(count,), dtype=int64) < p.size(length))
    padded = Composite("padded_step", step, STORED)
    return scan.results(
        *operands, step=padded, settings=(), carried=carried, sliced=sliced + 1, reverse=reverse
    )


def _attention_operands(p: _Padding, operands: Sequence[Any], causal: bool) -> list[Any]:
    """No real query sees the keys' padding, and the queries' padding sees enough to stay finite."""
    query, key, value, mask, starts, ends, low, high, rate = operands
    (batch, heads, queries, _), keys = query.shape, key.shape[2]
    _require_fixed(*(x.shape[axis] for x in (query, key, value) for axis in (1, 3)))
    if not (p.equal(batch, key.shape[0]) and p.equal(batch, value.shape[0])):
        raise UnpaddableError
    scores = p.extents((batch, heads, queries, keys))
    ends = ends and _broadcastable(minimum(p.masked(ends, p.size(keys)), p.size(keys)), scores)
    if ends is None and isinstance(keys, Dim) and not (causal and p.equal(queries, keys)):
        ends = p.size(keys)
    starts = starts and _broadcastable(p.masked(starts, 0), scores)
    mask = mask and _broadcastable(p.masked(mask, int(mask.value.dtype is bool_)), scores)
    low, high, rate = (x and x.value for x in (low, high, rate))
    if rate is not None:  # each weight keeps its position in the random sequence
        rows = (batch, heads, queries, 1)
        shift = p.row_major(rows) * p.size(keys) - iota(shape=p.extents(rows), dtype=int64) * scores[3]
        low = low + to(shift, int32)
    lengths = zip((query, key, value), (scores[2], scores[3], scores[3]))
    arrays = [_fitted(p.masked(x, 0), (scores[0], x.shape[1], n, x.shape[3])) for x, n in lengths]
    return [*arrays, mask, starts, ends, low, high, rate]


@_rule("flash_attention")
def _attention(p: _Padding, node: Node, *operands: Any, **attrs: Any) -> list[Value]:
    return node.op.results(*_attention_operands(p, operands, attrs["causal"]), **attrs)


def _attention_grad(
    p: _Padding, node: Node, *operands: Any, forward: Any, wanted: Any, **_: Any
) -> list[Any]:
    given = _attention_operands(p, operands[:9], dict(forward)["causal"])
    given[:3] = [reshape(x, shape=x.shape) for x in given[:3]]  # one value may be all three
    call = build(lambda *xs: flash_attention.results(*xs, **dict(forward)), types_of(given))
    nodes, copies = inline(call, [x for x in given if x is not None])
    result = copies[call.outputs[0]]
    seed = result, _fitted(p.masked(operands[-3], 0), result.shape)
    return pull_back(nodes, [seed], [*itertools.compress(given, wanted)])


_RULES[gradient_operator(flash_attention)] = _attention_grad


def symbolic_sizes(graph: Graph) -> list[Dim]:
    """Those of its values, and of its loops'."""
    loops = [decomposed_iteration(node, has_rule).graph for node in graph.nodes if node.op is scan]
    values = itertools.chain(graph.inputs, *(node.outputs for node in graph.nodes))
    own = [size for x in values for size in x.shape if isinstance(size, Dim)]
    return [*dict.fromkeys(itertools.chain(own, *map(symbolic_sizes, loops)))]


def pad(graph: Graph, value_of: Callable[[Size], int], extent_of: Callable[[Dim], int]) -> Padded:
    """An extent must be at least its size, and must be 1 only if that is. No symbolic size may be 0."""
    p, checked = _Padding(value_of, extent_of), list[Value]()
    inputs = {x: Value(TensorType(x.dtype, p.extents(x.shape))) for x in graph.inputs}

    def rule(node: Node, operands: list[Any]) -> Sequence[Value]:
        operands = [inputs.get(x, x) for x in operands]
        shapes = [x.shape for x in (*node.operands, *node.outputs)]
        if all(map(_is_fixed, shapes)) and not any(True for _ in node.symbolic_sizes()):
            found: Any = repeat(node, operands)
        elif all(0 in p.extents(y.shape) for y in node.outputs):
            found = [filled(0, y.dtype, p.extents(y.shape)) for y in node.outputs]
        elif node.op not in _RULES:
            raise UnpaddableError
        else:
            given = [x and _Operand(x, old.shape) for x, old in zip(operands, node.inputs)]  # type: ignore[union-attr]
            found = _RULES[node.op](p, node, *given, **node.attrs)
            pairs = zip([found] if isinstance(found, Value) else found, node.outputs)
            found = [_fitted(y, p.extents(old.shape)) for y, old in pairs]
        checked.extend(found if node.op is check else ())  # so that none is pruned
        return found  # type: ignore[no-any-return]

    made = rewrite(graph, rule, lambda outputs: [inputs.get(y, y) for y in outputs] + checked)
    made = replace(
        made, inputs=[*inputs.values(), *p.inputs.values()], outputs=made.outputs[: len(graph.outputs)]
    )
    return Padded(made, [*p.inputs], [*dict.fromkeys(p.zeros)])
