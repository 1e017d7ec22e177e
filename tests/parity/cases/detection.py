import paddle
from kit import array, compare, given, np
from paddle.vision import ops

ANCHORS = [10, 13, 16, 30, 33, 23, 60, 45]


def boxes(*shape, shortest=0.1, longest=8.0):
    low = array(*shape, 2, low=0, high=10)
    return given(np.concatenate([low, low + array(*shape, 2, low=shortest, high=longest)], -1), grad=False)


def scores(*shape):
    return given(array(*shape, low=0, high=1), grad=False)


def counts(*elements):
    return given(elements, "int32", grad=False)


def objects(*elements):
    """Those of two images. The second has one, and then filling."""
    return given([elements, [[0.5, 0.6, 0.3, 0.25]] + [[0] * 4] * (len(elements) - 1)], grad=False)


OBJECTS = [0.1, 0.2, 0.1, 0.15], [0.9, 0.5, 0.2, 0.3], [0.4, 0.8, 0.7, 0.5], [0.45, 0.1, 0.35, 0.2]
EDGES = paddle.to_tensor([[-3, -2, 2.5, 1.5], [4, 4, 4, 4], [5, 3, 2, 1], [6, 5, 30, 20], [20, 20, 30, 30]])


def proposals(**how):
    operands = (
        scores(2, 3, 2, 4),
        given(array(2, 12, 2, 4) * 3, grad=False),
        given([[14, 16], [9, 9]], grad=False),
    )
    return ops.generate_proposals(*operands, boxes(2, 4, 3), scores(2, 4, 3, 4), return_rois_num=True, **how)


compare("""
    ops.roi_align(x(2, 3, 7, 8), boxes(3, shortest=2), counts(1, 2), (2, 3), 0.7)
    ops.roi_align(x(3, 2, 7, 8), boxes(3), counts(2, 0, 1), 2, 0.5, 3, False)
    ops.roi_align(x(1, 2, 7, 8), EDGES, counts(5), 2, aligned=False)
    ops.roi_align(x(1, 2, 7, 8, grad=False), EDGES, counts(5), (1, 3), sampling_ratio=2)
    ops.RoIAlign(2, 0.5)(x(1, 2, 7, 8, dtype="float64"), EDGES[[0, 3]].astype("float64"), counts(2))
    ops.roi_align(x(1, 2, 7, 8, grad=False), boxes(0), counts(0), 2)
    ops.roi_pool(x(2, 3, 7, 8), boxes(3), counts(1, 2), (2, 3), 0.7)
    ops.RoIPool(3)(x(1, 2, 7, 8), EDGES, counts(5)), str(ops.RoIPool(3))
    ops.roi_pool(given(np.ones((1, 1, 4, 4))), EDGES[:1], counts(1), 2)
    ops.psroi_pool(x(2, 12, 7, 8), boxes(3), counts(1, 2), (2, 3), 0.7)
    ops.PSRoIPool(2, 0.5)(x(1, 8, 7, 8), EDGES, counts(5))
    raises(lambda: ops.psroi_pool(x(1, 5, 7, 8), boxes(1), counts(1), 2))
    raises(lambda: ops.roi_align(x(2, 1, 7, 8), boxes(2), counts(2), 2))

    ops.deform_conv2d(x(2, 2, 4, 5), x(2, 12, 3, 3), x(3, 2, 2, 3), x(3))
    ops.deform_conv2d(x(2, 4, 5, 6), x(2, 24, 3, 2), x(2, 2, 2, 3), None, [2, 1], [1, 0], [1, 2], 2, 2,
        x(2, 12, 3, 2))
    fixed(ops.DeformConv2D(2, 3, 3, padding=1))(x(1, 2, 4, 4), x(1, 18, 4, 4), x(1, 9, 4, 4))
    ops.deform_conv2d(x(1, 2, 3, 3), given(np.zeros((1, 18, 3, 3))), x(2, 2, 3, 3), padding=1)
    raises(lambda: ops.deform_conv2d(x(1, 2, 4, 4), x(1, 8, 4, 4), x(3, 2, 2, 2)))
    fixed(ops.ConvNormActivation(2, 3, dilation=2))(x(2, 2, 4, 4))
    fixed(ops.ConvNormActivation(2, 4, 1, 2, 1, 2, None, None))(x(1, 2, 4, 4))

    ops.prior_box(x(1, 1, 2, 3), x(1, 3, 20, 36), [4.0])
    ops.prior_box(x(1, 1, 2, 3), x(1, 3, 20, 36), [4.0, 9.0], [8.0, 30.0], [2.0, 1.0, 0.5, 3.0], flip=True,
        clip=True)
    ops.prior_box(x(1, 1, 2, 3), x(1, 3, 20, 36), 4.0, [8.0], 2.0, [1, 2, 3, 4], steps=[5, 7], offset=0.2,
        min_max_aspect_ratios_order=True)
    ops.prior_box(x(1, 1, 2, 3), x(1, 3, 20, 36), [4.0], steps=[5, 0])
    ops.box_coder(boxes(3), scores(3, 4), boxes(2))
    ops.box_coder(boxes(3), [0.1, 0.1, 0.2, 0.2], x(2, 4), box_normalized=False)
    ops.box_coder(boxes(3), scores(3, 4), x(2, 3, 4), "decode_center_size", False)
    ops.box_coder(boxes(3), scores(3, 4), x(3, 2, 4), "decode_center_size", axis=1)
    ops.box_coder(boxes(3), (0.1, 0.1, 0.2, 0.2), x(3, 2, 4), "decode_center_size", axis=1)

    ops.yolo_box(x(2, 14, 3, 4), counts([60, 90], [40, 30]), ANCHORS[:4], 2, 0.4, 8)
    ops.yolo_box(x(2, 16, 3, 3), counts([60, 90], [40, 30]), ANCHORS[:4], 2, 0.4, 8, False, None, 1.2,
        True, 0.3)
    ops.yolo_loss(x(2, 24, 3, 3), objects(*OBJECTS), ints(2, 4, high=3, dtype="int32"), ANCHORS, [0, 1, 2], 3,
        0.2, 32)
    ops.yolo_loss(x(2, 16, 3, 3), objects(*OBJECTS), ints(2, 4, high=3, dtype="int32"), ANCHORS, [3, 1], 3,
        0.1, 32, scores(2, 4), False, scale_x_y=1.5)
    ops.yolo_loss(x(2, 50, 2, 2, grad=False), objects(OBJECTS[0], OBJECTS[0]), ints(2, 2, dtype="int32"),
        ANCHORS[:2], [0], 45, 0.7, 32, scores(2, 2))

    ops.nms(boxes(20), 0.1), ops.nms(boxes(20), 0.2, scores(20), top_k=2)
    ops.nms(boxes(30), 0.1, scores(30), ints(30, high=3), [0, 2])
    ops.nms(boxes(30), 0.1, scores(30), ints(30, high=3), [0, 1, 2, 3], 5)
    ops.matrix_nms(boxes(2, 12), scores(2, 3, 12), 0.2, 0.4, 7, 9, return_index=True)
    ops.matrix_nms(boxes(2, 12), scores(2, 3, 12), 0.2, 0.1, -1, -1, True, 1.5, -1, False)
    ops.matrix_nms(boxes(1, 1).tile([1, 3, 1]), scores(1, 2, 3), 0.0, -1.0, -1, -1)
    ops.matrix_nms(boxes(2, 12), scores(2, 3, 12), 1.0, 0.1, -1, -1, return_rois_num=False)
    proposals()
    proposals(pre_nms_top_n=15, post_nms_top_n=5, nms_thresh=0.1, min_size=3, pixel_offset=True)
    proposals(nms_thresh=0.9, eta=0.8, pre_nms_top_n=0, post_nms_top_n=0)
    proposals(min_size=12)
    ops.distribute_fpn_proposals(boxes(9, longest=700), 2, 5, 4, 224, rois_num=counts(4, 0, 5))
    ops.distribute_fpn_proposals(EDGES, 1, 4, 3, 6, True, counts(5))
""")
