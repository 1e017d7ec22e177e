"""Keeps narrow weights narrow in the direct tier, where NumPy would widen all of them for every product.

A product and the calls that make its matrix become one routine, which is compiled for that matrix's shape.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices.cpu.direct import blocks, estimates
from oarlock.devices.cpu.direct.kernels.products import MULTIPLY_ADDS
from oarlock.devices.cpu.direct.listing import Listing
from oarlock.devices.cpu.direct.routines import Role, Routine
from oarlock.devices.cpu.ir.layout import Layout
from oarlock.devices.cpu.native.memory import CpuBuffer, lent
from oarlock.devices.protocol import Compiled, Device, Executable, InputInfo
from oarlock.graph import Array, AttrItems, Op, SizeScope, TensorType, Value, build, dtypes, types_of
from oarlock.passes.decomposition import decompose
from oarlock.passes.simplify import simplify

_MOST_CALLS = 24
_TYPICAL_ROWS = (1, 4, 24)  # code for each of these serves up to twice as many, and the last serves all


class _Group(NamedTuple):
    """Steps of a listing, of which the last is a product."""

    steps: tuple[int, ...]
    inputs: tuple[int, ...]  # the first is the product's rows
    wiring: tuple[tuple[int, ...], ...]  # each step's operands, counted through the inputs and the results


class _Formula(NamedTuple):
    """A group for any number of rows."""

    types: tuple[TensorType, ...]  # of the inputs; the first is that of one row
    calls: tuple[tuple[Op, tuple[int | None, ...], AttrItems], ...]

    def result(self, *inputs: Value) -> Value:
        values = [*inputs]
        for op, operands, attrs in self.calls:
            values.append(op(*(None if n is None else values[n] for n in operands), **dict(attrs)))
        return values[-1]


def _groups(listing: Listing, routines: Sequence[Routine]) -> list[_Group]:
    """Each product, with the calls that lead up to its matrix."""
    calls, outputs, groups = listing.calls(), set(listing.outputs), []
    makers = {
        results[0]: step
        for step, (_, results) in enumerate(calls)
        if routines[step].role is Role.FORMULA and results[0] not in outputs
    }
    for step, (operands, _) in enumerate(calls):
        if routines[step].role is not Role.PRODUCT:
            continue
        steps, waiting = {step}, [operands[1]]
        while waiting and len(steps) <= _MOST_CALLS:
            if (maker := makers.get(waiting.pop())) is not None and maker not in steps:
                steps.add(maker)
                waiting += calls[maker][0]
        order = sorted(steps)
        made = [calls[n][1][0] for n in order]
        used = [x for n in order for x in calls[n][0][n == step :]]
        inputs = [operands[0], *dict.fromkeys(x for x in used if x not in made)]
        if not waiting and operands[0] not in used + made:
            wiring = tuple(tuple(map((inputs + made).index, calls[n][0])) for n in order)
            groups.append(_Group(tuple(order), tuple(inputs), wiring))
    return groups


@functools.lru_cache(maxsize=256)
def _compiled(device: Device, formula: _Formula, layouts: tuple[Layout, ...], rows: int) -> Compiled:
    scope, (row, *others) = SizeScope(), formula.types
    types = [TensorType(row.dtype, (rows if rows == 1 else scope.symbol(rows), *row.shape)), *others]
    graph = simplify(decompose(build(formula.result, types), device.claims))
    return device.compile(graph, [*map(InputInfo, layouts)], scope)


@functools.lru_cache(maxsize=256)
def _bound(device: Device, formula: _Formula, layouts: tuple[Layout, ...], rows: int) -> Executable:
    typical = next((n for n in _TYPICAL_ROWS if rows <= n * min(n, 2)), _TYPICAL_ROWS[-1])
    symbols = [rows] * (rows > 1)
    found = _compiled(device, formula, layouts, typical).bind(symbols)
    found = found or _compiled(device, formula, layouts, rows).bind(symbols)
    assert found is not None, "code serves the sizes that it was made for"
    return found


def _runner(device: Device, formula: _Formula, out: TensorType, rows: int) -> Callable[..., Sequence[Array]]:
    bound = functools.cache(lambda layouts: _bound(device, formula, layouts, rows))

    def run(x: Array, *others: Array) -> Sequence[Array]:
        buffers = [lent(device, y) for y in (x.reshape(rows, -1), *others)]
        (result,) = bound(tuple([y.layout for y in buffers]))(buffers, ())
        assert isinstance(result, CpuBuffer)
        shape: Any = out.shape
        return (np.array(result.array()).reshape(shape),)

    return run


def _routine(device: Device, group: _Group, members: Sequence[Routine]) -> Routine | None:
    """None unless the matrix is large, and comes from fewer bytes of whole numbers or float8."""
    nodes, types, calls = [member.call() for member in members], dict[int, TensorType](), []
    for node, operands in zip(nodes, group.wiring):
        types.update(zip(operands, types_of(node.operands)))  # type: ignore[arg-type]
        supply = iter(operands)
        present = tuple(None if x is None else next(supply) for x in node.inputs)
        calls.append((node.op, present, (*node.attrs.items(),)))
    (x, *others), out = (types[n] for n in range(len(group.inputs))), nodes[-1].outputs[0].type
    codes, size = max(others, key=lambda type: int(type.nbytes)), int(x.shape[-1] * out.shape[-1])
    narrow = codes.dtype.kind == "int" or codes.dtype in dtypes.FLOAT8
    if not (narrow and codes.nbytes < size * x.dtype.itemsize and size >= 2 * blocks.BLOCK and out.size):
        return None
    if out.dtype.kind != "float" or any(type.dtype.kind == "complex" for type in types.values()):
        return None
    rows = int(x.size // x.shape[-1])
    formula, work = _Formula((TensorType(x.dtype, x.shape[-1:]), *others), tuple(calls)), size
    work += rows * size // MULTIPLY_ADDS
    return members[-1]._replace(
        run=_runner(device, formula, out, rows),
        seconds=estimates.CALL + work * estimates.WORK,
        work=work,
        memory="new",
    )


class _Merger:
    """What holds for a listing whatever its sizes."""

    def __init__(self, listing: Listing, routines: Sequence[Routine]) -> None:
        self.groups = _groups(listing, routines)
        self.listings: dict[tuple[int, ...], tuple[Listing, list[int]]] = {}  # by the products that merge


_mergers: weakref.WeakKeyDictionary[Listing, _Merger] = weakref.WeakKeyDictionary()


def merged(device: Device, listing: Listing, routines: Sequence[Routine]) -> tuple[Listing, list[Routine]]:
    """The listing and its routines, with one step for each product with narrow weights."""
    merger = _mergers.get(listing) or _mergers.setdefault(listing, _Merger(listing, routines))
    made: dict[object, Routine | None] = {}
    products: dict[int, Routine] = {}
    for group in merger.groups:
        members = [routines[step] for step in group.steps]
        if (key := (group.wiring, *map(id, members))) not in made:
            made[key] = _routine(device, group, members) if any(x.widens for x in members) else None
        if routine := made[key]:
            products[group.steps[-1]] = routine
    if (chosen := tuple(products)) not in merger.listings:
        groups = [group for group in merger.groups if group.steps[-1] in products]
        operands = {group.steps[-1]: group.inputs for group in groups}
        merger.listings[chosen] = listing.rewired(operands, {n for x in groups for n in x.steps[:-1]})
    shorter, kept = merger.listings[chosen]
    return shorter, [products.get(step) or routines[step] for step in kept]
