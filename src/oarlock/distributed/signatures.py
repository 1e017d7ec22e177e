"""Along which axes each operator can be cut, so that a rank needs only its own pieces."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from oarlock.graph import Attrs, Composite, Op, TensorType, types_of
from oarlock.ops.autodiff import Gradient, Types
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import ELEMENTWISE

Labels = tuple[Hashable, ...]
Shape = tuple[int, ...]

ROWS = "rows"  # of a table. Where they are cut, each rank looks up those that it has
# As in Paddle, these gather the axes that they normalise, and so round as one process does.
NORMS = ("layer_norm", "rms_norm")


class Signature(NamedTuple):
    """As in einsum, axes with one label are cut alike. None marks an axis that must be whole.

    Cutting a label that the result lacks leaves partial results, which `partial` combines.
    """

    operands: Sequence[Labels]  # any further ones are whole
    result: Labels  # of each result, if there are several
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
    own, picked = _all_but(x), tuple(("index", n) for n in range(len(index)))
    before, after = own[:axis], own[axis + 1 :]
    return Signature([(*before, ROWS, *after), picked], (*before, *picked, *after))


def _embedding(out: Shape, index: Shape, weight: Shape, **_: Any) -> Signature:
    return Signature([_all_but(index), (None, len(index))], _all_but(out))


def _linear(out: Shape, x: Shape, weight: Shape, bias: Shape) -> Signature:
    """A cut of the inner axis would add the bias once on each rank, so that is left to the body."""
    *rows, columns = _all_but(out)
    return Signature([(*rows, None), (None, columns), _stretched(bias, out)], _all_but(out))


def _norm(out: Shape, x: Shape, *affine: Shape, begin_norm_axis: int, **_: Any) -> Signature:
    rows = _all_but(x, *range(begin_norm_axis, len(x)))
    return Signature([rows], rows)


def _attention(out: Shape, query: Shape, key: Shape, value: Shape, *others: Shape, **attrs: Any) -> Signature:
    """A head of keys may serve a run of query heads. A causal mask counts queries from the first."""
    result = (0, 1, None if attrs["causal"] else 2, None)

    def labels(shape: Shape, whole: Labels) -> Labels:
        return tuple(x if size > 1 else None for size, x in zip(shape, whole[4 - len(shape) :]))

    keys = [labels(shape, (0, 1, None, None)) for shape in (key, value)]
    return Signature([labels(query, result), *keys, *(labels(shape, result) for shape in others)], result)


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
    **dict.fromkeys(["softmax", "log_softmax"], _along),
    **dict.fromkeys(["windows", "overlap_add", "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"], _images),
    **dict.fromkeys(["attention", "flash_attention"], _attention),
    **dict.fromkeys(NORMS, _norm),
    **{partial: functools.partial(_reduction, partial) for partial in ("sum", "prod", "max", "min")},
    "conv2d": functools.partial(_convolution, "nc oc no"),
    "conv2d_transpose": functools.partial(_convolution, "no oc nc"),
    "conv2d_filter": functools.partial(_convolution, "nc no oc"),
    "embedding": _embedding,
    "linear": _linear,
    "matmul": _matmul,
    "put_rows": lambda out, *_, axis, accumulate: Signature([x := _all_but(out, axis), (None,), x], x),
    "reshape": _reshape,
    "take_along_axis": _take_along_axis,
    "take_rows": _take_rows,
    "transpose": lambda out, x, perm: Signature([_all_but(x)], perm),
}

# Where the two halves of the random key are among the operands.
KEYS = {"dropout": 1, "flash_attention": 6}


class Axes(NamedTuple):
    """The labels and the shape of each operand of one call, and then of each result."""

    labels: Sequence[Labels]
    shapes: Sequence[Shape]
    partial: str


def _shape(type: TensorType | None) -> Any:
    return () if type is None else type.shape


def _is_elementwise(op: Op, inputs: Types, attrs: Attrs) -> bool:
    if not isinstance(op, Composite):
        return op is constant or op in ELEMENTWISE
    body = op.decomposition(inputs, attrs)
    alike = len({y.shape for y in body.outputs}) == 1
    return alike and all(_is_elementwise(x.op, types_of(x.inputs), x.attrs) for x in body.nodes)


def _forward_axes(op: Op, inputs: Types, outputs: Types, attrs: Attrs) -> Axes | None:
    if op.name in KEYS and inputs[KEYS[op.name]] is not None:
        return None  # a draw depends on each element's position in the whole
    rule = _RULES.get(op.name) or (_elementwise if _is_elementwise(op, inputs, attrs) else None)
    if rule is None:
        return None
    shapes = [_shape(type) for type in (*inputs, *outputs)]
    operands, result, partial = rule(shapes[len(inputs)], *shapes[: len(inputs)], **attrs)
    labels = [*operands, *[()] * (len(inputs) - len(operands)), *[result] * len(outputs)]
    padded = [(*own, *[None] * len(shape))[: len(shape)] for own, shape in zip(labels, shapes)]
    return Axes(padded, shapes, partial)


def axes_of(op: Op, inputs: Types, outputs: Types, attrs: Attrs) -> Axes | None:
    """None without a rule. A gradient is cut as its value is, and is partial where that was replicated."""
    if not isinstance(op, Gradient):
        return _forward_axes(op, inputs, outputs, attrs)
    types = tuple(
        dtype and TensorType(dtype, shape) for dtype, shape in zip(attrs["dtypes"], attrs["shapes"])
    )
    count = len(attrs["wanted"])
    if isinstance(op.forward, Gradient):
        return None
    if (found := _forward_axes(op.forward, types[:count], types[count:], dict(attrs["forward"]))) is None:
        return None
    barred = {ROWS} if found.partial == "sum" else set(found.labels[0]) - set(found.labels[-1])
    labels = [tuple(None if x in barred else x for x in own) for own in found.labels]
    order = [*range(len(types)), *range(count, len(types)), *(n for n in range(count) if attrs["wanted"][n])]
    return Axes([labels[n] for n in order], [found.shapes[n] for n in order], "sum")


def attrs_for_pieces(op: Op, attrs: Attrs, shapes: Sequence[Shape]) -> Attrs:
    """From the shapes of the pieces, in the order of `Axes`."""
    if isinstance(op, Gradient):
        forward = shapes[: len(attrs["shapes"])]
        inner = attrs_for_pieces(op.forward, dict(attrs["forward"]), forward)
        return {**attrs, "shapes": (*forward,), "forward": (*inner.items(),)}
    # Every operator with a rule names its result's shape in one of these, if at all.
    return {name: shapes[-1] if name in ("shape", "filters") else value for name, value in attrs.items()}
