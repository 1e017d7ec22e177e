"""The steps of suppression that take the time, done natively and for as few boxes as may be."""

from __future__ import annotations

import numpy as np

from oarlock.devices.cpu.direct.fixed import Fixed
from oarlock.devices.cpu.direct.kernels.ordering import first_in_order
from oarlock.graph import Array, dtypes
from oarlock.ops.suppression import Selection, Suppression

_SURVIVORS, _DECAYS = Fixed("suppression.survivors"), Fixed("suppression.decays")
_BOX_IN_NUMPY, _PAIR_IN_NUMPY, _PAIR = 25e-6, 60e-9, 0.15e-9  # seconds
_WIDEST_VECTOR = 16
_FIRST_DEPTH, _DEEPER = 4, 6  # candidates for each detection that is wanted, and then their growth


def _packed(boxes: Array, edges: Array) -> tuple[Array, Array]:
    return np.ascontiguousarray(boxes), np.ascontiguousarray(edges, np.int64)


def _pairs(edges: Array, limit: int) -> float:
    lengths = (edges[1:] - edges[:-1]).astype(np.float64)
    return float(lengths @ np.minimum(lengths, limit)) / 2


class QuickSuppression(Suppression):
    def _best_first(self, scores: Array, limit: int = -1) -> Array:
        return first_in_order(-scores, min(limit, len(scores)) if limit >= 0 else len(scores), False)

    def _survivors(
        self, boxes: Array, edges: Array, threshold: float, extra: int, eta: float, limit: int
    ) -> Array:
        count, pairs = len(boxes), _pairs(edges, limit)
        if not _SURVIVORS.pays(count * _BOX_IN_NUMPY + pairs * _PAIR_IN_NUMPY):
            return super()._survivors(boxes, edges, threshold, extra, eta, limit)
        store, stays = np.zeros((5, count + _WIDEST_VECTOR), boxes.dtype), np.zeros(count, bool)
        _SURVIVORS(
            (dtypes.of(boxes),), [*_packed(boxes, edges), store, stays], [store.shape[1], limit],
            [extra, threshold, min(eta, 1)], len(edges) - 1, pairs * _PAIR,
        )  # fmt: skip
        return stays

    def _decays(self, boxes: Array, edges: Array, extra: int, sigma: float | None) -> Array:
        count, pairs = len(boxes), _pairs(edges, len(boxes))
        if not _DECAYS.pays(count * _BOX_IN_NUMPY + pairs * _PAIR_IN_NUMPY):
            return super()._decays(boxes, edges, extra, sigma)
        store, decays = np.zeros((6, count + _WIDEST_VECTOR), boxes.dtype), np.empty(count, boxes.dtype)
        _DECAYS(
            (dtypes.of(boxes), sigma is not None), [*_packed(boxes, edges), store, decays],
            [store.shape[1]], [extra, sigma or 0], len(edges) - 1, pairs * _PAIR,
        )  # fmt: skip
        return decays

    def _detected(self, boxes: Array, scores: Array, likely: Array, how: Selection) -> tuple[Array, Array]:
        """Only better boxes affect a box. So the best few are tried, and more if those may not be enough."""
        total = int(np.count_nonzero(likely))
        places = None if total == likely.size else np.flatnonzero(likely)
        values = scores.ravel() if places is None else scores.ravel()[places]

        def best(count: int) -> Array:
            order = first_in_order(values, count, True)
            return order if places is None else places[order]

        most = total if how.nms_top_k < 0 else min(total, len(scores) * how.nms_top_k)
        may_rise = how.decays and not how.score_threshold >= 0  # as a negative score does when it decays
        depth = most if how.keep_top_k <= 0 or may_rise else _FIRST_DEPTH * how.keep_top_k
        while 2 * depth < most:
            found, rescored = self._among(boxes, scores, tried := best(depth), how)
            if len(found) == how.keep_top_k and (not how.decays or rescored[-1] > scores.flat[tried[-1]]):
                return found, rescored
            depth *= _DEEPER
        if most == total:
            return self._among(boxes, scores, best(total), how)
        own = first_in_order(np.where(likely, scores, -np.inf), how.nms_top_k, True)
        tried = (own + np.arange(len(scores))[:, None] * scores.shape[1]).ravel()
        return self._among(boxes, scores, tried[likely.ravel()[tried]], how)
