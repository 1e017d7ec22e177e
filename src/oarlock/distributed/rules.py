"""Along which axes a call can be cut, so that each rank works on its own pieces."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from oarlock.graph import Attrs, TensorType
from oarlock.ops.elementwise import ELEMENTWISE
from oarlock.runtime.execute.calls import CallInfo
from oarlock.sharding.layouts import Layout, Mesh

Labels = tuple[Hashable, ...]
Shape = tuple[int, ...]


class Signature(NamedTuple):
    """As in einsum, axes with one label are cut alike. None marks an axis that must be whole.

    Cutting a label that the result lacks leaves partial results, which `partial` combines.
    """

    operands: Sequence[Labels]  # any further ones are numbers
    result: Labels
    partial: str = "sum"


def _stretched(shape: Shape, full: Shape) -> Labels:
    return tuple(n if size == full[n] else None for n, size in enumerate(shape, len(full) - len(shape)))


def _all_but(shape: Shape, *axes: int) -> Labels:
    return tuple(None if n in axes else n for n in range(len(shape)))


def _elementwise(out: Shape, *shapes: Shape, **_: Any) -> Signature:
    return Signature([_stretched(shape, out) for shape in shapes], _all_but(out))


def _along(out: Shape, *shapes: Shape, axis: int = -1, axes: Sequence[int] = (), **_: Any) -> Signature:
    labels = _all_but(out, axis, *axes)
    return Signature([labels if len(shape) == len(out) else () for shape in shapes], labels)


def _reduction(partial: str, out: Shape, x: Shape, *, axis: tuple[int, ...], keepdim: bool) -> Signature:
    kept = tuple(label for label in _all_but(x, *axis) if keepdim or label is not None)
    return Signature([_all_but(x)], kept, partial)


def _reshape(out: Shape, x: Shape, **_: Any) -> Signature:
    """Two axes begin the same run of elements if equally many come before them."""
    old, new = ([math.prod(s[:n]) if size > 1 else None for n, size in enumerate(s)] for s in (x, out))
    shared = set(old) & set(new) if math.prod(x) else set()
    before, after = (tuple(label if label in shared else None for label in labels) for labels in (old, new))
    return Signature([before], after)


def _matmul(out: Shape, x: Shape, y: Shape, *, transpose_x: bool, transpose_y: bool) -> Signature:
    left = (*_stretched(x[:-2], out[:-2]), *("km" if transpose_x else "mk"))
    right = (*_stretched(y[:-2], out[:-2]), *("nk" if transpose_y else "kn"))
    return Signature([left, right], (*_all_but(out[:-2]), *"mn"))


def _take_rows(out: Shape, x: Shape, index: Shape, *, axis: int) -> Signature:
    own, picked = _all_but(x, axis), tuple(("index", n) for n in range(len(index)))
    return Signature([own, picked], (*own[:axis], *picked, *own[axis + 1 :]))


def _take_along_axis(out: Shape, x: Shape, index: Shape, *, axis: int) -> Signature:
    own = tuple(None if n == axis else n for n in _stretched(x, out))
    return Signature([own, _stretched(index, out)], _all_but(out))


def _images(out: Shape, x: Shape, *, window: Sequence[Any] = (0, 0), **_: Any) -> Signature:
    """Of the image and its windows, the image has the fewer axes, and only its last ones are mixed."""
    leading = min(len(x), len(out)) - len(window)
    before, after = (_all_but(shape, *range(leading, len(shape))) for shape in (x, out))
    return Signature([before], after)


def _convolution(spec: str, out: Shape, *shapes: Shape, groups: int, **_: Any) -> Signature:
    *operands, result = (
        (*(label if groups == 1 or label == "n" else None for label in part), None, None)
        for part in spec.split()
    )
    return Signature(operands, result)


_RULES: dict[str, Callable[..., Signature]] = {
    **dict.fromkeys([op.name for op in ELEMENTWISE] + ["check", "detach", "expand"], _elementwise),
    **dict.fromkeys(["argsort", "concat", "cumsum", "set_value", "strided_slice"], _along),
    **dict.fromkeys(["windows", "overlap_add", "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"], _images),
    **{partial: functools.partial(_reduction, partial) for partial in ("sum", "prod", "max", "min")},
    "conv2d": functools.partial(_convolution, "nc oc no"),
    "conv2d_transpose": functools.partial(_convolution, "no oc nc"),
    "conv2d_filter": functools.partial(_convolution, "nc no oc"),
    "matmul": _matmul,
    "put_rows": lambda out, *_, axis, accumulate: Signature([x := _all_but(out, axis), (None,), x], x),
    "reshape": _reshape,
    "take_along_axis": _take_along_axis,
    "take_rows": _take_rows,
    "transpose": lambda out, x, perm: Signature([_all_but(x)], perm),
}


class Cut(NamedTuple):
    """How one call runs on a mesh."""

    operands: tuple[Layout, ...]
    result: Layout
    partials: tuple[str | None, ...]  # for each axis of the mesh


def _shape(type: TensorType | None) -> Any:
    return () if type is None else type.shape


def _may_cut(lengths: set[int], ways: Sequence[int], needs_elements: bool) -> bool:
    """Axes of different lengths correspond only if both are cut evenly."""
    if len(lengths) > 1:
        return not any(length % math.prod(ways) for length in lengths)
    pieces = Layout(Mesh.of(ways), (0,) * len(ways)).boxes(list(lengths)) if needs_elements else {}
    return all(box.size for box in pieces.values())


def has_rule(call: CallInfo) -> bool:
    return call.op.name in _RULES and len(call.outputs) == 1


@functools.lru_cache(maxsize=4096)
def cut_of(call: CallInfo, mesh: Mesh, splits: tuple[tuple[int | None, ...] | None, ...]) -> Cut:
    """For operands with those splits. On each axis of the mesh, the largest that can stays where it is."""
    shapes = [_shape(type) for type in (*call.inputs, *call.outputs)]
    signature = _RULES[call.op.name](shapes[-1], *shapes[:-1], **call.attrs)
    labels = [*signature.operands, *[()] * (len(splits) - len(signature.operands)), signature.result]
    lengths: dict[Hashable, set[int]] = {}
    for own, shape in zip(labels, shapes):
        for label, length in zip(own, shape):
            lengths.setdefault(label, set()).add(length)
    by_size = sorted(zip(splits, labels, shapes), key=lambda operand: -math.prod(operand[2]))
    chosen: list[Hashable] = []
    for by, count in enumerate(mesh.shape):
        offered = (own[axis] for cuts, own, _ in by_size if cuts and (axis := cuts[by]) is not None)
        for label in (*(x for x in offered if x is not None), None):
            ways = [*(size for size, other in zip(mesh.shape, chosen) if other == label), count]
            extreme = signature.partial in ("max", "min") and label not in signature.result
            if label is None or _may_cut(lengths[label], ways, extreme):
                chosen.append(label)
                break
    *operands, result = (
        Layout(mesh, tuple(own.index(x) if x is not None and x in own else None for x in chosen))
        for own in labels
    )
    partials = tuple(None if x is None or x in signature.result else signature.partial for x in chosen)
    return Cut(tuple(operands), result, partials)


def attrs_for_piece(attrs: Attrs, shape: Shape) -> Attrs:
    """Every operator with a rule names its result's shape in one of these, if at all."""
    return {name: shape if name in ("shape", "filters") else value for name, value in attrs.items()}
