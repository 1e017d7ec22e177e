"""Detection beyond what recordings of Paddle show: files, errors, and the gradients that it gets wrong."""

import numpy as np
import pytest
from PIL import Image

from oarlock import paddle
from oarlock.paddle.static import InputSpec
from oarlock.paddle.vision import ops


def normal(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).standard_normal(shape, dtype)


def assert_has_its_slope(function, array):
    x, step = paddle.to_tensor(array, stop_gradient=False), 1e-6 * normal(1, *array.shape, dtype="float64")[0]
    (gradient,) = paddle.grad(function(x).sum(), x)
    ahead, behind = (function(paddle.to_tensor(array + sign * step)).sum().item() for sign in (1, -1))
    np.testing.assert_allclose((gradient.numpy() * step).sum(), (ahead - behind) / 2, 1e-6)


def test_a_region_under_a_pixel_wide_has_its_gradient():
    boxes, counts = paddle.to_tensor([[1.2, 1.3, 1.6, 1.5], [2, 2, 2, 2]]), paddle.to_tensor([2])
    assert_has_its_slope(lambda x: ops.roi_align(x, boxes, counts, 2), normal(1, 1, 4, 4, dtype="float64"))


def test_objects_that_share_a_prediction_both_reach_the_gradient():
    boxes, labels = (
        paddle.to_tensor([[[0.2, 0.3, 0.2, 0.2], [0.3, 0.2, 0.3, 0.1]]]),
        paddle.to_tensor([[0, 1]]),
    )
    assert_has_its_slope(
        lambda x: ops.yolo_loss(x, boxes, labels, [9, 9], [0], 2, 0.7, 32),
        normal(1, 7, 2, 2, dtype="float64"),
    )


def test_counts_that_miss_the_boxes_are_refused():
    x, boxes = paddle.ones([2, 1, 4, 4]), paddle.ones([3, 4])
    with pytest.raises(ValueError, match="roi_pool: boxes_num does not add up"):
        ops.roi_pool(x, boxes, paddle.to_tensor([2, 2]), 2).numpy()
    with pytest.raises(ValueError, match="distribute_fpn_proposals: cannot sort 3 regions"):
        ops.distribute_fpn_proposals(boxes, 2, 5, 4, 224, rois_num=paddle.to_tensor([2, 2]))


@pytest.mark.parametrize(
    ("stored", "mode", "channels"),
    [("RGB", "unchanged", 3), ("RGB", "gray", 1), ("L", "unchanged", 1), ("L", "rgb", 3)],
)
def test_a_jpeg_is_decoded_channels_first(stored, mode, channels, tmp_path):
    Image.new("RGB", (5, 3), (200, 100, 50)).convert(stored).save(tmp_path / "a.jpg", quality=100)
    data = ops.read_file(tmp_path / "a.jpg")
    image, colour = ops.decode_jpeg(data, mode), [200, 100, 50] if (stored, channels) == ("RGB", 3) else 124
    assert (image.dtype, image.shape) == (paddle.uint8, [channels, 3, 5])
    np.testing.assert_allclose(image[:, 0, 0].numpy().astype(int), colour, atol=2)
    with pytest.raises(ValueError, match="decode_jpeg: the bytes are not"):
        ops.decode_jpeg(data[:100])


def test_a_head_is_exported_for_any_batch_and_image_size(predict, tmp_path):
    def head(x, image_sizes):
        corners, scores = ops.yolo_box(x, image_sizes, [10, 13], 1, 0.4, 8)
        regions = ops.roi_align(x, corners[:, 0], paddle.ones_like(image_sizes[:, 0]), 2, 0.1, 2)
        return corners, scores, regions, *ops.prior_box(x, x, [2.0])

    specs = [InputSpec([None, 6, None, None]), InputSpec([None, 2], "int32")]
    paddle.jit.save(head, str(tmp_path / "head"), specs)
    arrays = normal(2, 6, 3, 4), np.array([[30, 40], [50, 20]], "int32")
    for found, wanted in zip(
        predict(tmp_path / "head", *arrays), head(*map(paddle.to_tensor, arrays)), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("kind", ["multiclass_nms3", "matrix_nms", "two_stages", "priors"])
def test_their_export_of_a_detector_runs_here(kind, real_paddle, predict, tmp_path):
    for inputs, wanted in real_paddle("export_detector", kind, str(tmp_path / kind)):
        assert wanted[0].size
        for x, y in zip(predict(tmp_path / kind, *inputs), wanted, strict=True):
            np.testing.assert_allclose(x, y, atol=1e-3, strict=True)


def test_flash_attention_puts_causal_queries_last():
    q, k, v = (paddle.to_tensor(normal(1, 3, 2, 4) + n) for n in range(3))
    wanted = paddle.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    for first, mask in (0, None), (1, None), (1, paddle.zeros([1, 1, 2, 3])):
        found, *_ = paddle._C_ops.flash_attn(q[:, first:], k, v, None, mask, 0.5, True, False, True, "")
        np.testing.assert_allclose(found, wanted[:, first:], atol=1e-5)


def test_a_direct_call_is_refused_unless_its_order_is_known():
    with pytest.raises(TypeError, match="argsort: takes 1 operands and then"):
        paddle._C_ops.argsort(paddle.ones([2]), 0, True, True, True)
    with pytest.raises(TypeError, match="pairs of a name and a value"):
        paddle._legacy_C_ops.argsort(paddle.ones([2]), 0, True)
    assert not hasattr(paddle._C_ops, "batch_norm")
