"""Boxes, as left, top, right and bottom along the last axis: their overlaps, priors and codes.

A box that is not normalized is in pixels, and includes its last row and column: `extra` is then 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.paddle._core.arguments import Name, choice, shape_of
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import full, positions, to_tensor

Numbers = float | Sequence[float]


def boxes_shape(name: str, boxes: Tensor, *ranks: int) -> tuple[Any, ...]:
    """The shape without its last axis, which must hold a box."""
    *shape, last = shape_of(name, boxes, *ranks)
    if not sizes.maybe_equal(last, 4):
        raise ValueError(f"{name}: a box is four numbers on the last axis, which {boxes._type} lacks")
    return tuple(shape)


def image_counts(counts: Tensor | None, rows: Any) -> Tensor:
    """How many of the rows each image has, as int32. Without `counts`, there is one image."""
    return full([1], rows, dtypes.int32) if counts is None else converted(counts, dtypes.int32)


def images_of(counts: Tensor, rows: Any) -> Any:
    """The number of each row's image."""
    return (positions(rows, 1) >= counts.astype(dtypes.int64).cumsum(0)).sum(1)


def centred(boxes: Tensor, extra: float = 0) -> tuple[Any, Any]:
    """The centres, and the widths and heights."""
    low, high = boxes.chunk(2, -1)
    return low + (high - low + extra) / 2, high - low + extra


def cornered(centres: Tensor | float, lengths: Tensor, extra: float = 0) -> Tensor:
    return concat([centres - lengths / 2, centres + lengths / 2 - extra], -1)


def overlaps(first: Tensor, second: Tensor, extra: float = 0) -> Any:
    """The intersection over the union, for boxes that broadcast."""

    def area(low: Tensor, high: Tensor) -> Any:
        width, height = (high - low + extra).maximum(0).unbind(-1)
        return width * height

    a, b = first.chunk(2, -1), second.chunk(2, -1)
    shared = area(a[0].maximum(b[0]), a[1].minimum(b[1]))
    return shared / (area(*a) + area(*b) - shared).maximum(1e-10)


def grid_points(height: Any, width: Any, like: Tensor) -> Tensor:
    """`[height, width, 2]`: each cell's column and row."""
    cells = positions(height, width)
    return converted(stack([cells % width, cells // width], -1), like.dtype)


def pair(first: Any, second: Any, like: Tensor) -> Tensor:
    """A vector of two sizes, which may be unknown."""
    return converted(first + positions(2) * (second - first), like.dtype)


def decoded(priors: Tensor, codes: Tensor, extra: float) -> Tensor:
    """The priors, moved and stretched by the codes."""
    (centres, lengths), (moves, stretches) = centred(priors, extra), codes.chunk(2, -1)
    return cornered(moves * lengths + centres, stretches.exp() * lengths, extra)


@public
def box_coder(
    prior_box: Tensor, prior_box_var: Tensor | Sequence[float] | None, target_box: Tensor,
    code_type: str = "encode_center_size", box_normalized: bool = True, axis: int = 0, name: Name = None,
) -> Any:  # fmt: skip
    """Codes `[N, 4]` targets against `[M, 4]` priors as `[N, M, 4]`, or decodes those. It has no gradient.

    A code is the centre's move in the prior's lengths, and the logarithm of their stretch, over the variance.
    Decoding repeats the priors along `axis`.
    """
    choice("box_coder", "code_type", code_type, ("encode_center_size", "decode_center_size"))
    choice("box_coder", "axis", axis, (0, 1))
    encodes, extra = code_type == "encode_center_size", int(not box_normalized)
    (count,) = boxes_shape("box_coder", prior_box, 2)
    shape = boxes_shape("box_coder", target_box, 3 - encodes)
    priors, targets = converted(prior_box.detach(), target_box.dtype), target_box.detach()
    variance = to_tensor([1] * 4 if prior_box_var is None else prior_box_var, targets.dtype)
    boxes_shape("box_coder", variance, 1, 2)
    if encodes:
        (centres, lengths), (middles, spans) = centred(priors, extra), centred(targets[:, None], extra)
        # As in Paddle, only the prior's centre counts the last pixel.
        return (
            concat([(middles - extra / 2 - centres) / lengths, (spans / lengths).abs().log()], -1) / variance
        )
    if not sizes.maybe_equal(shape[1 - axis], count):
        raise ValueError(f"box_coder: {count} priors do not match axis {1 - axis} of {target_box._type}")
    return decoded(priors.unsqueeze(axis), targets * variance.reshape([-1, 4]).unsqueeze(axis), extra)


def _listed(numbers: Numbers | None) -> list[float]:
    return [] if numbers is None else [*numbers] if isinstance(numbers, Sequence) else [numbers]


@public
def prior_box(
    input: Tensor, image: Tensor, min_sizes: Numbers, max_sizes: Numbers | None = None,
    aspect_ratios: Numbers = (1.0,), variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2), flip: bool = False,
    clip: bool = False, steps: Sequence[float] = (0.0, 0.0), offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False, name: Name = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """SSD's normalized boxes for each cell of `input`, as `[H, W, priors, 4]`, and their variances.

    Each least size gives a square, a box for each other ratio, and a square of its geometric mean with the
    greatest size. `min_max_aspect_ratios_order` puts the last of those second.
    """
    (*_, height, width), (*_, whole_height, whole_width) = (
        shape_of("prior_box", z, 4) for z in (input, image)
    )
    least, greatest = _listed(min_sizes), [size for size in _listed(max_sizes) if size > 0]
    if greatest and (len(greatest) != len(least) or any(high <= low for low, high in zip(least, greatest))):
        raise ValueError(f"prior_box: max_sizes {greatest} must each exceed one of min_sizes {least}")
    if len(variance) != 4 or len(steps) != 2:
        raise ValueError(f"prior_box: needs four variances and two steps, not {variance} and {steps}")
    ratios = [1.0]
    for ratio in _listed(aspect_ratios):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    lengths = []
    for n, size in enumerate(least):
        own = [[size * math.sqrt(ratio), size / math.sqrt(ratio)] for ratio in ratios]
        if greatest:
            own.insert(1 if min_max_aspect_ratios_order else len(own), [math.sqrt(size * greatest[n])] * 2)
        lengths += own
    whole = pair(whole_width, whole_height, input)
    step = to_tensor(steps, input.dtype) if all(steps) else whole / pair(width, height, input)
    centres = (grid_points(height, width, input)[:, :, None] + offset) * step
    boxes = cornered(centres / whole, to_tensor(lengths, input.dtype) / whole)
    return boxes.clip(0, 1) if clip else boxes, to_tensor(variance, input.dtype).expand(boxes._shape)
