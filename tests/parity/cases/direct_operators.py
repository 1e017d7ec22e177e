import paddle
from kit import array, compare, given, np

C, L, CPU = paddle._C_ops, paddle._legacy_C_ops, paddle.CPUPlace()
ONE_OPERAND = """abs acos asin asinh assign atan atanh ceil cos cosh erf exp expm1 floor hardswish isfinite
isinf isnan log log10 log1p log2 logsigmoid mean_all reciprocal relu6 rsqrt sign sin sinh softsign sqrt square
swish tan tanh tanh_shrink trunc"""
TWO_OPERANDS = """atan2 dot elementwise_pow equal greater_equal greater_than less_equal less_than maximum
minimum not_equal remainder"""


def boxes(*shape):
    low = array(*shape, 2, low=0, high=10)
    return given(np.concatenate([low, low + array(*shape, 2, low=2, high=8)], -1), grad=False)


def scores(*shape):
    return given(array(*shape, low=0, high=1), grad=False)


def counts(*elements):
    return given(elements, "int32", grad=False)


def named(**attributes):
    return [part for pair in attributes.items() for part in pair]


def resized(kind, image, size=None, parts=None, factors=None, scale=(), corners=False, mode=0, layout="NCHW"):
    operator = getattr(C, kind if "interp" in kind else f"{kind}_interp")
    method = "bilinear" if "interp" in kind else kind
    operands = (
        size and counts(*size),
        parts and [counts(n) for n in parts],
        factors and given(factors, grad=False),
    )
    return operator(image, *operands, layout, -1, -1, -1, list(scale), method, corners, mode)


def proposal_operands():
    return (
        scores(1, 3, 2, 2),
        scores(1, 12, 2, 2),
        given([[14, 16]], grad=False),
        boxes(2, 2, 3),
        scores(2, 2, 3, 4),
    )


compare("""
    C.multiclass_nms3(boxes(2, 20), scores(2, 3, 20), None, 0.3, 9, 7, 0.2, True, 1.0, 1)
    C.multiclass_nms3(boxes(2, 30), scores(2, 2, 30), None, 0.1, -1, -1, 0.9, False, 0.7, -1)
    C.multiclass_nms3(boxes(20, 3), scores(20, 3), counts(8, 0, 12), 0.3, 9, 7, 0.2, False, 1.0, 2)
    C.multiclass_nms3(boxes(2, 3), scores(2, 2, 3), None, 1.0, 9, 7, 0.2, True, 1.0, -1)
    C.matrix_nms(boxes(2, 12), scores(2, 3, 12), 0.2, 7, 9, 0.4, True, 1.5, 1, False)
    C.nms(boxes(12), 0.1)
    C.box_coder(boxes(3), None, x(3, 2, 4), "decode_center_size", False, 1, [0.1, 0.2, 0.3, 0.4])
    C.box_coder(boxes(3), None, boxes(2), "encode_center_size", True, 0, [])
    C.prior_box(x(1, 1, 2, 3), x(1, 3, 9, 9), [4.0], [8.0], [2.0], [1, 2, 3, 4], True, False, 5, 7, 0.2, True)
    C.yolo_box(x(1, 14, 2, 2), counts([60, 90]), [10, 13, 16, 30], 1, 0.4, 8, False, 1.2, True, 0.3)
    C.yolo_loss(x(1, 7, 2, 2), scores(1, 2, 4), counts([0, 1]), None, [9, 9, 30, 30], [1], 2, 0.1, 32,
        False, 1.2)
    C.generate_proposals(*proposal_operands(), 9, 4, 0.3, 2.0, 0.9, False)
    C.distribute_fpn_proposals(boxes(9), counts(4, 5), 2, 5, 3, 4, True)
    C.roi_align(x(2, 1, 7, 8), boxes(3), counts(1, 2), 2, 3, 0.7, 1, True)
    C.roi_pool(x(2, 1, 7, 8), boxes(3), counts(1, 2), 2, 3, 0.7)
    C.psroi_pool(x(2, 12, 7, 8), boxes(3), counts(1, 2), 2, 3, 2, 0.7)
    C.deformable_conv(x(1, 4, 3, 4), x(1, 2, 3, 4), x(2, 2, 1, 1), None, [2, 1], [1, 0], [1, 2], 1, 2, 1)
    C.grid_sample(x(1, 2, 3, 3), x(1, 2, 2, 2), "nearest", "border", False)
    C.pixel_shuffle(x(1, 2, 2, 4), 2, "NHWC"), C.unfold(x(1, 1, 4, 5), [2, 3], [2, 1], [1, 0, 1, 0], [1, 2])
    C.cross_entropy_with_softmax(x(4, 3, 2, grad=False), ints(4, 1, 2, high=3), False, True, True, 1, 1)
    C.cross_entropy_with_softmax(scores(4, 3), scores(4, 3), True, False, True, -100, -1)
    C.sigmoid_cross_entropy_with_logits(x(4), given([0, 1, 2, 1], grad=False), None, True, 2)
    C.sigmoid_cross_entropy_with_logits(x(6), scores(6), scores(6) * 4, False, -100)
    C.sigmoid_cross_entropy_with_logits(x(4), given([0, 1, 2, 0.5], grad=False), scores(4), True, 2)
    resized("linear", x(1, 2, 9), [4], scale=[0.8]), resized("linear", x(1, 2, 9), [4], scale=[0.8], mode=1)
    resized("bilinear", x(1, 2, 7, 9), [4, 12], scale=[0.8, 1.5])
    resized("bilinear", x(1, 7, 9, 2), [4, 5], factors=[0.8], layout="NHWC", mode=1)
    resized("bilinear", x(1, 2, 7, 9), [4, 5], scale=[0.8, 0.6], corners=True)
    resized("bilinear", x(1, 2, 7, 9), [7, 9], scale=[0.8, 0.6])
    resized("bilinear", x(1, 2, 7, 9), [7, 5], scale=[1.25, 0.8])
    resized("bilinear", x(1, 2, 7, 9, grad=False), [4, 5], [3, 6], scale=[0.8, 0.6])
    resized("bilinear", x(1, 2, 7, 9), factors=[0.5, 1.5], scale=[0.8, 0.6])
    resized("nearest", x(1, 2, 7, 9), [4, 12], scale=[0.8, 1.5])
    resized("nearest", x(1, 1, 4, 7, 9), [2, 4, 5], scale=[0.8, 0.8, 0.8])
    resized("nearest", x(1, 2, 7, 9), [4, 5], scale=[0.8, 1.5], corners=True)
    resized("bicubic", x(1, 2, 7, 9), [4, 12], scale=[0.8, 1.5])
    resized("trilinear", x(1, 1, 4, 7, 9), [2, 4, 12], scale=[0.8, 0.8, 1.5])
    resized("interp_antialias", x(1, 2, 7, 9, grad=False), [4, 5], scale=[0.8, 0.6])
    C.bce_loss(x(4, low=0, high=1), scores(4)), C.log_loss(x(4, 1, low=0, high=1), scores(4, 1), 0.1)
    C.label_smooth(x(2, 3), None, 0.1), C.squared_l2_norm(x(2, 3)), C.clip_by_norm(x(5, grad=False), 0.5)
    C.argsort(x(3, 4), 0, True, False)
    C.matmul(x(3, 2), x(3, 4), True, False), C.transpose(x(2, 3, 4), [2, 0, 1])
    C.add(x(3), x(3)), C.subtract(x(3), x(3)), C.multiply(x(3), x(3)), C.divide(x(3), x(3))
    C.scale(x(3), 2.0, 1.0, False), C.cast(x(3), paddle.float64)
    C.relu(x(4)), C.sigmoid(x(4)), C.silu(x(4)), C.gelu(x(4), True), C.swiglu(x(2, 4), None)
    C.softmax(x(2, 3), 0), C.log_softmax(x(2, 3), 0)
    C.reshape(x(2, 3), [3, -1]), C.flatten(x(2, 3, 4), 0, 1), C.concat([x(2, 1), x(2, 2)], 1)
    C.gather(x(3, 5), ints(2), 1), C.embedding(ints(4), x(5, 2), 1, False)
    C.sum(x(2, 3), [1], paddle.float64, True), C.mean(x(2, 3), [0], True)
    C.conv2d(x(1, 4, 4, 5), x(2, 2, 2, 2), [2, 1], [1, 0], "EXPLICIT", [1, 2], 2, "NCHW")
    [getattr(C, name)(x(3, low=0.1, high=0.9)) for name in ONE_OPERAND.split()]
    [getattr(C, name)(x(3, low=0.1, high=2), x(3, low=0.1, high=2)) for name in TWO_OPERANDS.split()]
    C.acosh(x(3, low=2, high=3)), C.logit(x(3, low=0, high=1), 0.2), C.lerp(x(3), x(3), scores(3))
    [f(x(2, 3), [1], True) for f in (C.amax, C.amin, C.max, C.min)]
    C.all(x(2, 3) > 0, [1], True), C.any(x(2, 3) > 0, [0], False), C.logsumexp(x(2, 3), [1], True, False)
    C.prod(x(2, 3), [1], True, False), C.frobenius_norm(x(2, 3), [0, 1], True, False)
    C.cumsum(x(2, 3), 1, False, True, True), C.cumprod(x(2, 3, grad=False), 1, False, True)
    C.logcumsumexp(x(2, 3), 1, False, False, True)
    C.addmm(x(2, 2), x(2, 3), x(3, 2), 0.5, 2.0), C.bmm(x(1, 2, 3), x(1, 3, 2)), C.cross(x(2, 3), x(2, 3), 1)
    C.det(x(2, 2)), C.inverse(x(2, 2)), C.matrix_power(x(2, 2), 2), C.dist(x(3), x(3), 3.0)
    C.cholesky(given([[4.0, 1], [1, 3]], grad=False), True)
    C.celu(x(4), 2.0), C.elu(x(4), 2.0), C.hardshrink(x(4), 0.3), C.softshrink(x(4), 0.3)
    C.selu(x(4), 2.0, 3.0)
    C.hardsigmoid(x(4), 0.3, 0.4), C.hardtanh(x(4), -0.2, 0.4), C.softplus(x(4), 2.0, 9.0)
    C.stanh(x(4), 2.0, 3.0)
    C.prelu(x(1, 2, 3), x(2), "NCHW", "channel"), C.maxout(x(1, 4, 1, 2), 2, 1)
    C.diag(x(2), 1, 3.0), C.diagonal(x(2, 3), 1, 0, 1), C.trace(x(2, 3), 1, 0, 1)
    C.tril(x(2, 3), 1), C.triu(x(2, 3), 1), C.flip(x(2, 3), [1]), C.roll(x(2, 3), [1], [1])
    C.expand(x(1, 3), [2, 3]), C.tile(x(1, 3), [2, 1]), C.squeeze(x(1, 3), [0]), C.unsqueeze(x(3), [1])
    C.split(x(2, 3), [1, 2], 1), C.stack([x(2), x(2)], 1), C.unbind(x(2, 3), 0)
    C.gather_nd(x(5, 2), ints(3, 1)), C.index_select(x(2, 5), ints(3), 1), C.index_sample(x(2, 5), ints(2, 3))
    C.take_along_axis(x(2, 5), ints(2, 3), 1), C.masked_select(x(4), x(4) > 0), C.where(x(4) > 0, x(4), x(4))
    C.channel_shuffle(x(1, 4, 1, 2), 2, "NCHW"), C.pixel_unshuffle(x(1, 1, 2, 4), 2, "NCHW")
    C.temporal_shift(x(2, 4, 1, 1), 2, 0.25, "NCHW")
    C.pad3d(x(1, 1, 1, 2, 2), [1, 0, 0, 1, 0, 0], "constant", 2.0, "NCDHW")
    C.pool2d(x(1, 1, 3, 4), [2, 2], [1, 2], [1, 0], False, True, "NCHW", "avg", False, False, "EXPLICIT")
    C.pool3d(x(1, 1, 2, 2, 4), [2] * 3, [2] * 3, [0] * 3, False, True,
        "NCDHW", "max", False, False, "EXPLICIT")
    C.increment(x(1, grad=False), 2.0), C.share_data(x(2, grad=False))
    C.ones([2], paddle.int32, CPU), C.zeros([2], paddle.bool, CPU)
    C.full_(x(2, grad=False), [2], 3.0, paddle.float32, CPU)
    [f(x(3) * 1, x(3)) for f in (C.add_, C.subtract_, C.multiply_)], C.scale_(x(3) * 1, 2.0, 1.0, False)
    [f(x(3, low=1, high=2) * 1) for f in (C.exp_, C.relu_, C.sqrt_, C.tanh_)]

    [f(x(2, 3), x(3)) for f in (L.elementwise_add, L.elementwise_sub, L.elementwise_mul, L.elementwise_div)]
    [f(x(2, 3)) for f in (L.mean, L.relu, L.sigmoid, L.softmax, L.tanh)], L.sum([x(2), x(2)])
    L.matmul_v2(x(3, 2), x(3, 4), "trans_x", True), L.mul(x(2, 3), x(3, 2)), L.scale(x(2), "scale", 3.0)
    L.argsort(x(3, 4), "descending", True, "axis", 0)
    L.softmax_with_cross_entropy(x(3, 4, grad=False), ints(1, 4, high=3), *named(axis=0, ignore_index=1))
    L.multiclass_nms3(boxes(1, 9), scores(1, 3, 9), None,
        *named(score_threshold=0.2, nms_top_k=5, keep_top_k=6))
    L.matrix_nms(boxes(1, 9), scores(1, 3, 9), *named(score_threshold=0.2, nms_top_k=5, keep_top_k=6))
    L.box_coder(boxes(3), scores(3, 4), boxes(2), "box_normalized", False)
    L.prior_box(x(1, 1, 2, 3), x(1, 3, 9, 9),
        *named(min_sizes=[4.0], aspect_ratios=[2.0], variances=[0.1] * 4))
    L.yolo_box(x(1, 12, 2, 2), counts([60, 90]), *named(anchors=[10, 13, 16, 30], class_num=1))
    L.roi_align(x(2, 1, 7, 8), boxes(3), counts(1, 2), "pooled_width", 2)
    L.generate_proposals_v2(*proposal_operands(),
        *named(pre_nms_topN=9, post_nms_topN=4, nms_thresh=0.3, min_size=2.0, eta=1.0))
""")
