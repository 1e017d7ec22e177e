"""Non-maximum suppression against a plain loop."""

import numpy as np
import pytest

from oarlock import paddle


def overlap(a, b):
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


@pytest.mark.parametrize(("threshold", "eta", "limit"), [(0.3, 1, 200), (0.9, 0.99, 200), (0.5, 1, 60)])
def test_a_box_stays_if_it_overlaps_no_earlier_survivor(threshold, eta, limit):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 60, (200, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 25, (200, 2))])
    kept, most = [], threshold
    for n, box in enumerate(boxes):
        if all(overlap(box, boxes[earlier]) <= most for earlier in kept):
            kept.append(n)
            most *= eta if most > 0.5 else 1
    assert 20 < len(kept) < 180
    operands = paddle.to_tensor(boxes[None]), paddle.linspace(1, 0.1, 200, "float64").reshape([1, 1, -1])
    _, index, _ = paddle._C_ops.multiclass_nms3(*operands, None, 0, -1, limit, threshold, True, eta, -1)
    assert index.flatten().tolist() == kept[:limit]
