"""Non-maximum suppression. How many boxes are left depends on their values, so this runs on the host."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from oarlock.graph import Array, sizes
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import widened
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.paddle.vision.ops._boxes import boxes_shape

# From one class's boxes and scores, best first, to the positions that stay and their new scores.
Thinning = Callable[[Array, Array], tuple[Array, Array]]

_BLOCK = 64  # boxes whose overlaps are found at once, since a call of NumPy costs more than a small row
_BITS = np.uint64(1) << np.arange(_BLOCK, dtype=np.uint64)


def on_host(x: Tensor) -> Array:
    return widened(x).numpy()


def best_first(scores: Array, limit: int = -1) -> Array:
    """The positions of the `limit` greatest scores, or of all if that is negative. Ties keep their order."""
    return np.argsort(-scores, kind="stable")[: limit if limit >= 0 else None]


def _overlaps(first: Array, second: Array, extra: int) -> Array:
    """`_boxes.overlaps` for arrays, except that `extra` does not close a gap, as in Paddle."""

    def area(lengths: Array) -> Array:
        sides = np.where(lengths < 0, 0, lengths + extra) if extra else np.maximum(lengths, 0)
        return sides[0] * sides[1]  # type: ignore[no-any-return]

    # With the coordinates in front, NumPy's inner loops are long ones.
    rank = max(first.ndim, second.ndim)
    a, b = (x[(None,) * (rank - x.ndim)].transpose(-1, *range(rank - 1)).copy() for x in (first, second))
    shared = area(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]))
    union = area(a[2:] - a[:2]) + area(b[2:] - b[:2]) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)  # type: ignore[no-any-return]


def _exceeding(overlaps: Array, threshold: float) -> Any:
    """Each row as an integer, with a bit for each box that does not stay."""
    return (~(overlaps <= threshold) @ _BITS[: overlaps.shape[-1]]).tolist()


def survivors(
    boxes: Array, threshold: float, extra: int = 0, eta: float = 1.0, limit: int | None = None
) -> Array:
    """The first `limit` boxes that overlap no earlier survivor by more than `threshold`.

    While that is above a half, each survivor multiplies it by an `eta` below 1.
    """
    found: list[int] = []
    left, worst = np.arange(len(boxes)), np.zeros(len(boxes), boxes.dtype)
    while len(left) and (limit is None or len(found) < limit):
        block, kept = boxes[left[:_BLOCK]], []
        among = _overlaps(block[:, None], block, extra)
        clashes, gone = _exceeding(among, threshold), 0
        for n in range(len(block)):
            if not gone >> n & 1:
                kept.append(n)
                gone |= clashes[n]
                if eta < 1 and threshold > 0.5:
                    threshold *= eta
                    clashes = _exceeding(among, threshold)
                    gone = _exceeding(np.maximum(among[kept].max(0), worst[:_BLOCK]), threshold)
        found += left[kept].tolist()
        if len(left := left[_BLOCK:]):
            worst = np.maximum(worst[_BLOCK:], _overlaps(block[kept, None], boxes[left], extra).max(0))
            left, worst = left[worst <= threshold], worst[worst <= threshold]
    return np.array(found[:limit], np.int64)


@public
def nms(
    boxes: Tensor, iou_threshold: float = 0.3, scores: Tensor | None = None,
    category_idxs: Tensor | None = None, categories: Sequence[int] | None = None, top_k: int | None = None,
) -> Tensor:  # fmt: skip
    """The positions of the boxes that overlap no better one that stays. Without `scores`, earlier is better.

    With `category_idxs`, each of `categories` is thinned apart. As in Paddle, only then does `top_k` apply.
    """
    shape, corners = boxes_shape("nms", boxes, 2), on_host(boxes)
    for given in scores, category_idxs:
        if given is not None and shape_of("nms", given) != shape:
            raise ValueError(f"nms: {boxes._type} boxes need a score and a category each, not {given._type}")
    order = np.arange(len(corners)) if scores is None else best_first(on_host(scores))
    if scores is None or category_idxs is None:
        return to_tensor(order[survivors(corners[order], iou_threshold)])
    if categories is None:
        raise ValueError("nms: category_idxs needs categories, the list of those to keep")
    kinds, kept = category_idxs.numpy()[order], np.zeros(len(order), bool)
    for category in categories:
        (own,) = np.nonzero(kinds == int(category))
        kept[own[survivors(corners[order[own]], iou_threshold)]] = True
    return to_tensor(order[kept][:top_k])


def _images(name: str, bboxes: Tensor, scores: Tensor, counts: Tensor | None) -> Iterator[tuple[Array, ...]]:
    """For each image, by class and then by box: the boxes, the scores and the boxes' rows in `bboxes`."""
    shape, given = boxes_shape(name, bboxes, 3), shape_of(name, scores, 2, 3)
    if not sizes.shapes_agree(shape, given if len(given) == 2 else given[::2]):
        raise ValueError(f"{name}: {scores._type} scores are not those of {bboxes._type} boxes")
    boxes, values = on_host(bboxes), on_host(scores)
    rows = np.arange(boxes.size // 4).reshape(boxes.shape[:2])
    if values.ndim == 3:  # the classes share the boxes
        for image, own, listed in zip(boxes, values, rows):
            yield np.broadcast_to(image, (*own.shape, 4)), own, np.broadcast_to(listed, own.shape)
        return
    for start, end in itertools.pairwise([0, *([len(boxes)] if counts is None else counts.numpy().cumsum())]):
        yield tuple(x[start:end].swapaxes(0, 1) for x in (boxes, values, rows))


def detections(
    name: str, bboxes: Tensor, scores: Tensor, counts: Tensor | None, thin: Thinning, score_threshold: float,
    nms_top_k: int, keep_top_k: int, background_label: int, by_class: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """Rows of a class, a score and a box; a column of those boxes' positions; and each image's row count."""
    tables, lengths = [np.zeros((0, 7))], []
    for boxes, values, rows in _images(name, bboxes, scores, counts):
        parts, likely = [tables[0]], values > score_threshold
        for label in np.setdiff1d(np.flatnonzero(likely.any(1)), [background_label]):
            own = np.flatnonzero(likely[label])
            own = own[best_first(values[label, own], nms_top_k)]
            kept, rescored = thin(boxes[label, own], values[label, own])
            own = own[kept]
            parts.append(
                np.column_stack([np.full(len(own), label), rescored, boxes[label, own], rows[label, own]])
            )
        table = np.concatenate(parts)
        table = table[best_first(table[:, 1], keep_top_k)]
        if by_class:
            table = table[np.lexsort([table[:, 6] if scores.ndim == 2 else -table[:, 1], table[:, 0]])]
        tables.append(table)
        lengths.append(len(table))
    table = np.concatenate(tables)
    return (
        to_tensor(table[:, :6], scores.dtype),
        to_tensor(table[:, 6:], "int32"),
        to_tensor(lengths, "int32"),
    )


@public
def matrix_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, post_threshold: float, nms_top_k: int,
    keep_top_k: int, use_gaussian: bool = False, gaussian_sigma: float = 2.0, background_label: int = 0,
    normalized: bool = True, return_index: bool = False, return_rois_num: bool = True, name: Name = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    """Lowers the scores of boxes that overlap better ones of their class, as in SOLOv2.

    From `[N, M, 4]` boxes and `[N, classes, M]` scores, it gives rows of a class, a score and a box, best
    first in each image; how many each image has; and the boxes' positions. A `top_k` of -1 is no limit.
    """

    def decayed(boxes: Array, values: Array) -> tuple[Array, Array]:
        shared = np.triu(_overlaps(boxes[:, None], boxes, not normalized), 1)
        worst = shared.max(0, initial=0)[:, None]  # a box that is itself covered suppresses less
        with np.errstate(divide="ignore", invalid="ignore"):
            decay = (
                np.exp((worst**2 - shared**2) * gaussian_sigma)
                if use_gaussian
                else (1 - shared) / (1 - worst)
            )
        values = values * np.fmin.reduce(decay, initial=1)
        return np.flatnonzero(values > post_threshold), values[values > post_threshold]

    shape_of("matrix_nms", scores, 3)
    limits = score_threshold, nms_top_k, keep_top_k, background_label
    table, index, counts = detections("matrix_nms", bboxes, scores, None, decayed, *limits, by_class=False)
    return table, counts if return_rois_num else None, index if return_index else None
