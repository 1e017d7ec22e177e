"""What the operators of `detection.py` compute, on NumPy arrays.

A box is its left, top, right and bottom. One in pixels includes its last row and column: `extra` is then 1.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oarlock.graph import Array

_LONGEST_STRETCH = math.log(1000 / 16)


def _area(boxes: Array, extra: int) -> Any:
    lengths = boxes[..., 2:] - boxes[..., :2]
    return np.where((lengths < 0).any(-1), 0, (lengths + extra).prod(-1))


def overlaps(box: Array, others: Array, extra: int) -> Any:
    """The intersection over the union. As in Paddle, that is NaN for boxes that touch and have no area."""
    apart = ((others[:, :2] > box[2:]) | (others[:, 2:] < box[:2])).any(1)
    low = np.where(others[:, :2] > box[:2], others[:, :2], box[:2])
    high = np.where(others[:, 2:] < box[2:], others[:, 2:], box[2:])
    shared = (high - low + extra).prod(1)
    return np.where(apart, 0, shared / (_area(box, extra) + _area(others, extra) - shared))


def spans(counts: Array, rows: int) -> Iterator[tuple[int, int]]:
    """Where each image's rows start and end. With wrong counts, each row still has one image."""
    ends = np.minimum(np.maximum(counts, 0).cumsum(), rows).tolist()
    return itertools.pairwise([0, *ends[:-1], rows][: len(counts) + 1])


def _images(boxes: Array, scores: Array, counts: Array | None) -> Iterator[tuple[Array, Array, int]]:
    """Each image's boxes and scores, by class and then by box, and how many boxes come before its own."""
    if counts is None:  # the classes share the boxes
        for n, (shared, own) in enumerate(zip(boxes, scores)):
            yield np.broadcast_to(shared, (*own.shape, 4)), own, n * len(shared)
    else:
        for start, end in spans(counts, len(boxes)):
            yield boxes[start:end].swapaxes(0, 1), scores[start:end].T, start


class Selection(NamedTuple):
    """How an image's detections are chosen. A negative limit is none."""

    score_threshold: float
    nms_top_k: int
    keep_top_k: int
    background_label: int
    # From boxes in groups, their scores and the groups' edges, to the new scores: NaN for a box that goes.
    rescored: Callable[[Array, Array, Array], Array]
    decays: bool  # whether a box that stays may get a lower score


class Suppression:
    """The public methods are the references. A device may override the steps that take the time.

    Boxes come in *groups* that do not affect each other. Each is best first, and lies between two `edges`.
    """

    def _best_first(self, scores: Array, limit: int = -1) -> Array:
        """The positions of the `limit` greatest scores, or of all. Ties keep their order, and NaN is last."""
        return np.argsort(-scores, kind="stable")[: limit if limit >= 0 else None]

    def _survivors(
        self, boxes: Array, edges: Array, threshold: float, extra: int, eta: float, limit: int
    ) -> Array:
        """Marks the first `limit` boxes of each group whose overlaps with earlier survivors are small enough.

        While the threshold is above a half, each survivor multiplies it by an `eta` below 1.
        """
        stays = np.zeros(len(boxes), bool)
        for start, end in itertools.pairwise(edges):
            most, factor = np.array([threshold, min(eta, 1)], boxes.dtype)
            kept: list[int] = []
            for n in range(start, end):
                if len(kept) < limit and (overlaps(boxes[n], boxes[kept], extra) <= most).all():
                    kept.append(n)
                    most = most * factor if most > 0.5 else most
            stays[kept] = True
        return stays

    def _decays(self, boxes: Array, edges: Array, extra: int, sigma: float | None) -> Array:
        """The factor for each box's score. With the `sigma` of a Gaussian, its logarithm."""
        decays, worst = np.zeros((2, len(boxes)), boxes.dtype)
        for start, end in itertools.pairwise(edges):
            for n in range(start, end):
                shared, covered = overlaps(boxes[n], boxes[start:n], extra), worst[start:n]
                worst[n] = np.fmax.reduce(shared, initial=0)  # a box that is itself covered suppresses less
                if sigma is None:
                    decays[n] = np.fmin.reduce((1 - shared) / (1 - covered), initial=1)
                else:
                    decays[n] = np.fmin.reduce((covered * covered - shared * shared) * sigma, initial=0)
        return decays

    def _among(self, boxes: Array, scores: Array, places: Array, how: Selection) -> tuple[Array, Array]:
        """The detections and their new scores, best first, among flat places that are so in each class."""
        count = scores.shape[1]
        places = places[(places // count).astype(np.min_scalar_type(len(scores))).argsort(kind="stable")]
        if how.nms_top_k >= 0:
            labels = places // count
            places = places[np.arange(len(places)) - labels.searchsorted(labels) < how.nms_top_k]
        chosen = np.divmod(places, count)
        edges = chosen[0].searchsorted(np.arange(len(scores) + 1))
        values = how.rescored(boxes[chosen], scores[chosen], edges)
        stays = np.flatnonzero(values == values)
        best = stays[self._best_first(values[stays], how.keep_top_k)]
        return places[best], values[best]

    def _detected(self, boxes: Array, scores: Array, likely: Array, how: Selection) -> tuple[Array, Array]:
        places = np.flatnonzero(likely)
        return self._among(boxes, scores, places[self._best_first(scores[likely])], how)

    def _table(self, boxes: Array, scores: Array, counts: Array | None, how: Selection) -> list[Array]:
        tables, rows = [np.zeros((0, 6), scores.dtype)], [np.zeros(0, np.int64)]
        for corners, values, before in _images(boxes, scores, counts):
            values = np.ascontiguousarray(values)
            likely = values > how.score_threshold
            if 0 <= how.background_label < len(likely):
                likely[how.background_label] = False
            places, found = self._detected(corners, values, likely, how)
            if not how.decays:  # by class, and then by score or by box
                order = (places // values.shape[1] if counts is None else places).argsort(kind="stable")
                places, found = places[order], found[order]
            labels, own = np.divmod(places, values.shape[1])
            tables.append(np.column_stack([labels.astype(scores.dtype), found, corners[labels, own]]))
            rows.append(before + own if counts is None else (before + own) * len(values) + labels)
        lengths = np.array([*map(len, tables[1:])], np.int32)
        return [np.concatenate(tables), np.concatenate(rows).astype(np.int32)[:, None], lengths]

    def nms(self, boxes: Array, *, threshold: float) -> Array:
        area = _area(boxes, 0)
        solid = np.flatnonzero((area > 0) & (area < np.inf))  # the others overlap nothing
        stays, edges = np.ones(len(boxes), bool), np.array([0, len(solid)])
        stays[solid] = self._survivors(boxes[solid], edges, threshold, 0, 1, len(solid))
        return np.flatnonzero(stays)

    def multiclass_nms3(
        self, boxes: Array, scores: Array, counts: Array | None, *, nms_threshold: float, normalized: bool,
        nms_eta: float, **limits: Any,
    ) -> list[Array]:  # fmt: skip
        def rescored(corners: Array, values: Array, edges: Array) -> Array:
            limit = limits["keep_top_k"] if limits["keep_top_k"] >= 0 else len(values)
            stays = self._survivors(corners, edges, nms_threshold, int(not normalized), nms_eta, limit)
            return np.where(stays, values, np.nan)

        return self._table(boxes, scores, counts, Selection(**limits, rescored=rescored, decays=False))

    def matrix_nms(
        self, boxes: Array, scores: Array, *, post_threshold: float, use_gaussian: bool,
        gaussian_sigma: float, normalized: bool, **limits: Any,
    ) -> list[Array]:  # fmt: skip
        def rescored(corners: Array, values: Array, edges: Array) -> Array:
            decays = self._decays(
                corners, edges, int(not normalized), gaussian_sigma if use_gaussian else None
            )
            values = values * (np.exp(decays) if use_gaussian else decays)
            return np.where(values > post_threshold, values, np.nan)

        return self._table(boxes, scores, None, Selection(**limits, rescored=rescored, decays=True))

    def generate_proposals(
        self, scores: Array, deltas: Array, image_sizes: Array, anchors: Array, variances: Array,
        scales: Array | None, *, pre_nms_top_n: int, post_nms_top_n: int, nms_thresh: float, min_size: float,
        eta: float, pixel_offset: bool,
    ) -> list[Array]:  # fmt: skip
        tables, extra = [np.zeros((0, 5), scores.dtype)], int(pixel_offset)
        for n, (height, width) in enumerate(image_sizes):
            values = scores[n].transpose(1, 2, 0).ravel()
            best = self._best_first(values, pre_nms_top_n or -1)
            moves = deltas[n].transpose(1, 2, 0).reshape(*scores.shape[2:], scores.shape[1], 4)
            codes = moves[np.unravel_index(best, moves.shape[:3])] * variances[best]
            boxes = _decoded(anchors[best], codes, extra)
            boxes = np.minimum(boxes, np.array([width, height] * 2) - extra).clip(0)
            least = max(min_size, 1) if scales is None else (max(min_size, 1) - 1) * scales[n] + 1
            large = np.flatnonzero((boxes[:, 2:] - boxes[:, :2] + extra >= least).all(1))
            if nms_thresh > 0:
                edges, limit = np.array([0, len(large)]), post_nms_top_n if post_nms_top_n > 0 else len(large)
                large = large[self._survivors(boxes[large], edges, nms_thresh, extra, eta, limit)]
            table = np.column_stack([boxes[large], values[best[large]]])
            tables.append(table if len(table) else np.zeros((1, 5), scores.dtype))
        table = np.concatenate(tables)
        return [table[:, :4], table[:, 4:], np.array([*map(len, tables[1:])], np.int32)]


def _decoded(anchors: Array, codes: Array, extra: int) -> Array:
    lengths = anchors[:, 2:] - anchors[:, :2] + extra
    centres = codes[:, :2] * lengths + (anchors[:, :2] + lengths / 2)
    reach = np.exp(np.minimum(codes[:, 2:], _LONGEST_STRETCH)) * lengths / 2
    return np.concatenate([centres - reach, centres + reach - extra], 1)


def distribute_fpn_proposals(
    boxes: Array, counts: Array, *, min_level: int, max_level: int, refer_level: int, refer_scale: int,
    pixel_offset: bool,
) -> list[Array]:  # fmt: skip
    if counts.sum() != len(boxes) or (counts < 0).any():
        problem = f"cannot sort {len(boxes)} regions that are counted as {counts.tolist()}"
        raise ValueError(f"distribute_fpn_proposals: {problem}")
    levels = np.floor(np.log2(np.sqrt(_area(boxes, int(pixel_offset))) / refer_scale + 1e-6) + refer_level)
    levels = np.fmin(np.fmax(levels, min_level), max_level)
    chosen = [levels == level for level in range(min_level, max_level + 1)]
    images = np.repeat(np.arange(len(counts)), counts)
    tallies = [np.bincount(images[own], minlength=len(counts)).astype(np.int32) for own in chosen]
    restoring = levels.argsort(kind="stable").argsort().astype(np.int32)
    return [*(boxes[own] for own in chosen), *tallies, restoring[:, None]]
