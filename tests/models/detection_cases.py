"""Calls whose sizes depend on boxes. Each has a function, its inputs' specs, and inputs of several sizes."""

import numpy as np

from oarlock import paddle
from oarlock.paddle import _C_ops
from oarlock.paddle.base.layer_helper import LayerHelper
from oarlock.paddle.static import InputSpec
from oarlock.paddle.vision import ops

CASES = {}
_random = np.random.default_rng(0)


def boxes(*shape, longest=12):
    low = _random.uniform(0, 14, (*shape, 2))
    return np.concatenate([low, low + _random.uniform(2, longest, low.shape)], -1).astype("float32")


def scores(*shape, most=1.0):
    return _random.uniform(0, most, shape).astype("float32")


def counts(*elements):
    return np.array(elements, "int32")


def case(name, function, *feeds):
    """A size that differs among the feeds is left open."""
    specs = [
        InputSpec([n[0] if len(set(n)) == 1 else None for n in zip(*(x.shape for x in xs))], xs[0].dtype.name)
        for xs in zip(*feeds)
    ]
    CASES[name] = (lambda *xs: paddle.utils.flatten(function(*xs))), specs, feeds


case("nms", lambda x: ops.nms(x, 0.2), *([boxes(n)] for n in (30, 1, 0)))
case("nms by score", lambda x, by: ops.nms(x, 0.2, by), *([boxes(n), scores(n)] for n in (30, 1, 0)))
case(
    "nms by category",
    lambda x, by, kinds: ops.nms(x, 0.1, by, kinds, [0, 2], 9),
    *([boxes(n), scores(n), _random.integers(0, 3, n)] for n in (50, 4, 0)),
)

_IMAGES = [[boxes(n, m), scores(n, 3, m, most=most)] for n, m, most in [(2, 30, 1), (1, 9, 1), (3, 4, 0.1)]]
_IMAGES.append([boxes(1, 0), scores(1, 3, 0)])
case("multiclass", lambda *xs: _C_ops.multiclass_nms3(*xs, None, 0.2, 20, 15, 0.3, True, 1.0, -1), *_IMAGES)
case("adaptive", lambda *xs: _C_ops.multiclass_nms3(*xs, None, 0.2, -1, -1, 0.7, False, 0.8, 1), *_IMAGES)
case("matrix", lambda *xs: ops.matrix_nms(*xs, 0.2, 0.3, 20, 15, return_index=True), *_IMAGES)
case("gaussian", lambda *xs: ops.matrix_nms(*xs, 0.2, 0.1, -1, -1, True, 1.5, -1, False, True), *_IMAGES)


def _by_slots(corners, by):
    helper = LayerHelper("multiclass_nms3")
    table, lengths = map(helper.create_variable_for_type_inference, ["float32", "int32"])
    attrs = {"score_threshold": 0.2, "nms_top_k": 20, "keep_top_k": 15, "background_label": -1}
    slots = {"BBoxes": corners, "Scores": by}, {"Out": table, "NmsRoisNum": lengths}
    helper.append_op("multiclass_nms3", *slots, attrs)
    return table, lengths


case("appended by its slots", _by_slots, *_IMAGES)

_COUNTS = [(9, 0, 12), (1,), (0, 0)]
case(
    "boxes for each class",
    lambda *xs: _C_ops.multiclass_nms3(*xs, 0.2, -1, 8, 0.3, True, 1.0, 2),
    *([boxes(sum(n), 3), scores(sum(n), 3), counts(*n)] for n in _COUNTS),
)
case(
    "levels",
    lambda x, n: ops.distribute_fpn_proposals(x, 2, 5, 4, 24, rois_num=n),
    *([boxes(sum(n), longest=50), counts(*n)] for n in _COUNTS),
)
case(
    "levels of one image",
    lambda x: ops.distribute_fpn_proposals(x, 2, 3, 3, 8, True)[:2],
    *([boxes(n)] for n in (9, 0)),
)
for _pool in ops.roi_align, ops.roi_pool, ops.psroi_pool:
    case(
        _pool.__name__,
        lambda *xs, pool=_pool: pool(*xs, (2, 3), 0.5),
        *([scores(len(n), 12, 9 + n[0], 8), boxes(sum(n)), counts(*n)] for n in _COUNTS),
    )


def _anchored(batch, height, width, side):
    heads = scores(batch, 3, height, width), scores(batch, 12, height, width) - 0.5
    return [
        *heads,
        np.full((batch, 2), side, "float32"),
        boxes(height, width, 3),
        scores(height, width, 3, 4),
    ]


def _proposals(*operands, **how):
    return ops.generate_proposals(*operands, 40, 10, 0.4, 2.5, return_rois_num=True, **how)


def _two_stages(*operands):
    regions, _, lengths = _proposals(*operands)
    levels, order, tallies = ops.distribute_fpn_proposals(regions, 2, 4, 3, 7, rois_num=lengths)
    pooled = paddle.concat([ops.roi_align(operands[0], *level, 2, 0.25) for level in zip(levels, tallies)])
    likely = pooled.gather(order.flatten()).mean([2, 3])
    shared = regions.unsqueeze(1).tile([1, 3, 1])
    return _C_ops.multiclass_nms3(shared, likely, lengths, 0.3, -1, 6, 0.3, True, 1.0, -1)


_ANCHORED = [_anchored(2, 4, 5, 20), _anchored(1, 2, 3, 12), _anchored(3, 3, 2, 1)]
case("proposals", _proposals, *_ANCHORED)
case("proposals in pixels", lambda *xs: _proposals(*xs, pixel_offset=True), *_ANCHORED)
case("two stages", _two_stages, *_ANCHORED)
