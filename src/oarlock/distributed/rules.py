"""Chooses how one call is cut over a mesh."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from oarlock.distributed import job
from oarlock.distributed.signatures import NORMS, Axes, attrs_for_pieces, axes_of
from oarlock.graph import Attrs, Composite
from oarlock.ops.autodiff import forward_of
from oarlock.runtime.execute.calls import CallInfo
from oarlock.sharding.layouts import Layout, Mesh

Splits = tuple[int | None, ...]
Partials = tuple[str | None, ...]  # for each axis of the mesh, how partial values along it are combined


class Cut(NamedTuple):
    """How one call runs on a mesh."""

    operands: Sequence[Layout]
    results: Sequence[tuple[Layout, Partials]]
    attrs: Attrs  # of the call on this rank's pieces


def uncut(call: CallInfo, mesh: Mesh) -> Cut:
    nothing = (None,) * len(mesh.shape)
    whole = Layout(mesh, nothing)
    return Cut([whole] * len(call.inputs), [(whole, nothing)] * len(call.outputs), call.attrs)


def _may_cut(axes: Axes, label: Hashable, ways: Sequence[int], needs_elements: bool) -> bool:
    """Axes of different lengths correspond only if both are cut evenly."""
    lengths = {shape[own.index(label)] for own, shape in zip(axes.labels, axes.shapes) if label in own}
    if len(lengths) > 1:
        return not any(length % math.prod(ways) for length in lengths)
    pieces = Layout(Mesh.of(ways), (0,) * len(ways)).boxes(list(lengths)) if needs_elements else {}
    return all(box.size for box in pieces.values())


def _traffic(axes: Axes, held: dict[int, Hashable], results: int, count: int, label: Hashable) -> float:
    """About how many elements cutting that label sends, if operands are now cut by the `held` labels."""
    sizes = [*map(math.prod, axes.shapes)]
    moved = sum(sizes[n] / (count if label in axes.labels[n] else 1) for n, x in held.items() if x != label)
    return moved + sum(2 * sizes[n] for n in range(-results, 0) if label not in axes.labels[n])


@functools.lru_cache(maxsize=4096)
def cut_of(call: CallInfo, mesh: Mesh, splits: tuple[Splits | None, ...]) -> Cut | None:
    """For operands with those splits. None for a composite whose body may do without gathering."""
    has_body = isinstance(call.op, Composite)
    if (axes := axes_of(call.op, call.inputs, call.outputs, call.attrs)) is None:
        return None if has_body else uncut(call, mesh)
    chosen: list[Hashable] = []
    for by, count in enumerate(mesh.shape):
        held = {n: axes.labels[n][x] for n, cuts in enumerate(splits) if cuts and (x := cuts[by]) is not None}
        fitting = []
        for label in held.values():
            ways = [*(size for size, other in zip(mesh.shape, chosen) if other == label), count]
            extreme = axes.partial in ("max", "min") and label not in axes.labels[-1]
            if label is not None and _may_cut(axes, label, ways, extreme or has_body):
                fitting.append(label)
        if has_body and len(fitting) < len(held) and forward_of(call.op).name not in NORMS:
            return None
        traffic = functools.partial(_traffic, axes, held, len(call.outputs), count)
        chosen.append(min(fitting, key=traffic, default=None))
    layouts = [
        Layout(mesh, tuple(own.index(x) if x is not None and x in own else None for x in chosen))
        for own in axes.labels
    ]
    results = [
        (layout, tuple(None if x is None or x in own else axes.partial for x in chosen))
        for layout, own in zip(layouts[len(splits) :], axes.labels[len(splits) :])
    ]
    rank = job.rank() if job.rank() in mesh.ranks else mesh.ranks[0]
    shapes = [layout.box(shape, rank).shape for layout, shape in zip(layouts, axes.shapes)]
    return Cut(layouts[: len(splits)], results, attrs_for_pieces(call.op, call.attrs, shapes))
