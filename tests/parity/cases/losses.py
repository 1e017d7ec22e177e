from kit import compare, given, np

SIGNS = [1, -1, -1, 1]


def shares(*shape, axis=-1):
    """Soft labels."""
    weights = np.random.default_rng(0).uniform(0.1, 1, shape)
    return given(weights / weights.sum(axis, keepdims=True), grad=False)


def weights(count):
    return given(np.linspace(0.5, 2, count), grad=False)


def ids(*elements):
    return given(elements, "int64", grad=False)


compare("""
    F.cross_entropy(x(6, 5), ints(6), weights(5), ignore_index=2)
    F.cross_entropy(x(6, 5), ints(6, 1), weights(5), reduction="none")
    F.cross_entropy(x(6, 5), ints(6), weights(5), reduction="none")
    F.cross_entropy(x(3, 5), ids(1, -100, 2))
    F.cross_entropy(x(3, 5), ids(1, -1, 2), ignore_index=-1)
    F.cross_entropy(x(3, 5), ids(1, 255, 2), ignore_index=255)
    F.cross_entropy(x(2, 5), ids(255, 255), ignore_index=255)
    F.cross_entropy(x(2, 5), ids(255, 255), weights(5), ignore_index=255)
    F.cross_entropy(x(5), ids(2))
    F.cross_entropy(x(5), ids(2), reduction="none")
    F.cross_entropy(x(5), ints())
    F.cross_entropy(x(2, 5, 3, 4), ints(2, 3, 4), axis=1, reduction="none")
    F.cross_entropy(x(2, 5, 3, 4), ints(2, 1, 3, 4, dtype="int32"), axis=1, reduction="none")
    F.cross_entropy(x(2, 5, 3, 4), ints(2, 3, 4), weights(5), 3, axis=1)
    F.cross_entropy(x(2, 5, 3, 4), ints(2, 1, 3, 4), weights(5), 3, "none", axis=-3)
    F.cross_entropy(x(2, 3, 5), ints(2, 3), weights(5), 0, "sum")
    F.cross_entropy(x(5, 3), ints(3), axis=0)
    F.cross_entropy(x(4, 5, dtype="float64"), ints(4))
    F.cross_entropy(x(4, 5, low=0.1, high=1), ints(4), use_softmax=False, ignore_index=1)
    F.cross_entropy(x(2, 5, 3, low=0.1, high=1), ints(2, 3), weights(5), axis=1, use_softmax=False)
    F.cross_entropy(x(4, 5, low=0.1, high=1), shares(4, 5), soft_label=True, use_softmax=False)
    F.cross_entropy(x(4, 5), shares(4, 5), soft_label=True, reduction="none")
    F.cross_entropy(x(4, 5), shares(4, 5), weights(5), soft_label=True)
    F.cross_entropy(x(2, 3, 5), shares(2, 3, 5), weights(5), soft_label=True, reduction="none")
    F.cross_entropy(x(2, 5, 3), shares(2, 5, 3, axis=1), soft_label=True, axis=1, reduction="none")
    F.cross_entropy(x(4, 5), shares(4, 5), soft_label=True, label_smoothing=0.2)
    F.cross_entropy(x(4, 5), shares(4, 5), label_smoothing=0.2, reduction="none")
    F.cross_entropy(x(4, 5), ints(4), label_smoothing=0.2, reduction="none")
    F.cross_entropy(x(2, 3, 5), ints(2, 3), label_smoothing=0.2, reduction="sum")
    F.cross_entropy(x(4, 5), ints(4), label_smoothing=0.2, soft_label=True)
    F.cross_entropy(x(4, 5), F.one_hot(ints(4), 5), weights(5), label_smoothing=0.2)
    F.cross_entropy(x(4, 5, grad=False), x(4, 5, low=0, high=1, grad=False), soft_label=True)
    F.cross_entropy(input=x(4, 5), target=ints(4)), nn.CrossEntropyLoss()(x(4, 5), target=ints(4))
    nn.SmoothL1Loss()(x(4), target=x(4))
    raises(lambda: F.cross_entropy(x(4, 5), ints(4), weights(4)))
    F.softmax_with_cross_entropy(x(2, 5, 3), ints(2, 1, 3), ignore_index=1, axis=1)
    F.softmax_with_cross_entropy(x(4, 5, grad=False), shares(4, 5), True, return_softmax=True)
    F.nll_loss(x(6, 5), ints(6), weights(5), 2)
    F.nll_loss(x(6, 5), ints(6, 1), reduction="none")
    F.nll_loss(x(2, 5, 3), ints(2, 3), weights(5), 1, "none")
    F.nll_loss(x(2, 5, 2, 3, 2), ints(2, 2, 3, 2), reduction="sum")
    F.mse_loss(x(3, 4), x(4), "none"), F.l1_loss(x(3, 1), x(3), "sum"), F.square_error_cost(x(3), x(3))
    F.l1_loss(ints(3), ints(3), "none")
    F.smooth_l1_loss(x(3, 4), x(3, 4), "none", 0.5), F.smooth_l1_loss(x(3, 4), x(3, 4), "sum", 2.0, False)
    F.binary_cross_entropy(x(3, 4, low=0, high=1), shares(3, 4), weights(4), "none")
    F.binary_cross_entropy_with_logits(x(3, 4), shares(3, 4), weights(4), "none", weights(4))
    F.binary_cross_entropy_with_logits(x(3, 4), given([[-100, 1, 0, 0.5]] * 3, grad=False), reduction="none")
    [F.kl_div(x(3, 4), shares(3, 4), how) for how in ("none", "mean", "sum", "batchmean")]
    F.kl_div(x(3, 4), x(3, 4, grad=False), "batchmean", True)
    F.log_loss(x(3, 1, low=0, high=1), x(3, 1, low=0, high=1, grad=False), 0.1)
    F.margin_ranking_loss(x(4), x(4), given(SIGNS), 0.5, "none")

    F.sigmoid_focal_loss(x(3, 4), shares(3, 4))
    F.sigmoid_focal_loss(x(3, 4), mask(3, 4).astype("float32"), given([3]), 0.6, 0.5, "none")
    F.sigmoid_focal_loss(x(1, 4), shares(1, 4), given(2), gamma=0, reduction="mean")
    F.sigmoid_focal_loss(x(1, 4), shares(1, 4), alpha=-1)
    F.dice_loss(x(2, 3, 5, low=0), ints(2, 3, 1)), F.dice_loss(x(4, 5, low=0), ints(4, 1, dtype="int32"), 0.5)
    F.soft_margin_loss(x(4), ids(*SIGNS), "none"), nn.SoftMarginLoss("sum")(x(2, 3), x(2, 3))
    F.multi_label_soft_margin_loss(x(3, 4), mask(3, 4).astype("float32"))
    nn.MultiLabelSoftMarginLoss(weights(4), "none")(x(3, 4), x(3, 4, grad=False))
    F.poisson_nll_loss(x(3, 4), x(3, 4, low=0, high=4))
    nn.PoissonNLLLoss(False, True, 0.1, "none")(x(8, low=0), ints(8).astype("float32"))
    F.gaussian_nll_loss(x(3, 4), x(3, 4), x(3, 4, low=0, grad=False), epsilon=0.5)
    F.gaussian_nll_loss(x(3, 4), x(3, 1), x(3, low=0, grad=False), True, reduction="none")
    nn.GaussianNLLLoss(True, 0.5, "sum")(x(3, 4), x(3, 4), x(3, 1, low=0, grad=False))
    raises(lambda: F.gaussian_nll_loss(x(2), x(2), given([1, -1])))
    raises(lambda: F.poisson_nll_loss(x(2), x(2), epsilon=0))

    F.hinge_embedding_loss(x(4), given(SIGNS, grad=False))
    nn.HingeEmbeddingLoss(3.0, "none")(x(3), given([1, 0, -1], grad=False))
    F.cosine_embedding_loss(x(4, 3), x(4, 3), ids(*SIGNS))
    nn.CosineEmbeddingLoss(-0.9, "none")(x(4, 3), x(4, 3), given([1, -1, 0, -1], grad=False))
    F.cosine_embedding_loss(x(3), x(3), ids(1), reduction="none")
    F.triplet_margin_loss(x(4, 3), x(4, 3), x(4, 3))
    nn.TripletMarginLoss(2.0, 1.0, 0.1, True, "none")(x(2, 4, 3), x(2, 4, 3), x(2, 4, 3))
    F.triplet_margin_with_distance_loss(x(4, 3), x(4, 3), x(4, 3), swap=True)
    F.triplet_margin_with_distance_loss(x(4), x(4), x(4), lambda a, b: (a - b).abs(), 0.5, False, "none")
    nn.TripletMarginWithDistanceLoss(None, 0.5, True, "none")(x(4, 3), x(4, 3), x(4, 3))
    raises(lambda: F.triplet_margin_loss(x(4, 3), x(4, 3), x(3, 3)))
    F.multi_margin_loss(x(4, 5), ints(4))
    nn.MultiMarginLoss(2, 0.5, weights(5), "none")(x(4, 5), ints(4, dtype="int32"))
    F.multi_label_margin_loss(x(3, 4), ids([3, 0, -1, 1], [2, 2, 1, -1], [-1, 0, 1, 2]), "none")
    nn.MultiLabelMarginLoss("sum")(x(2, 3), ids([0, 1, 2], [1, -1, -1]))
    raises(lambda: F.multi_label_margin_loss(x(1, 3), ids([3, -1, -1])))
    F.npair_loss(x(5, 3), x(5, 3), given([0, 1, 0, 0, 2], grad=False), 0.3)

    [F.hsigmoid_loss(x(n, 3), paddle.arange(n), n, x(n - 1, 3), x(n - 1, 1)) for n in (2, 4, 5)]
    fixed(nn.HSigmoidLoss(3, 7))(x(4, 3), ints(4, 1, high=7))
    fixed(nn.HSigmoidLoss(3, 4, bias_attr=False, is_custom=True))
        (x(2, 3), ids(0, 1), ids([0, 3, -1], [2, -1, 1]), ids([1, 0, 0], [0, 1, 1]))
    F.adaptive_log_softmax_with_loss(x(5, 4), ids(0, 7, 2, 4, 1), x(4, 4),
        [[x(4, 2), x(2, 3)], [x(4, 1), x(1, 3)]], [2, 5, 8], x(4))
    F.adaptive_log_softmax_with_loss(x(2, 4), ids(0, 1), x(4, 3), [[x(4, 2), x(2, 3)]], [2, 5])
    F.adaptive_log_softmax_with_loss(x(4, grad=False), ints(low=3), x(4, 3), [[x(4, 2), x(2, 3)]], [2, 5])
    raises(lambda: F.adaptive_log_softmax_with_loss(x(1, 4), ids(5), x(4, 3), [[x(4, 2), x(2, 3)]], [2, 5]))
    F.class_center_sample(ids(11, 5, 1, 3, 12, 5), 20, 3)
    nn.loss.CrossEntropyLoss is nn.CrossEntropyLoss, nn.loss.CTCLoss is nn.CTCLoss
    nn.HuberLoss is nn.SmoothL1Loss
""")
