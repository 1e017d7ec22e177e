"""Operands that get no gradient. Programs compute targets from predictions without detaching them."""

from kit import F, compare, x


def unit(*shape):
    return x(*shape, low=0.1, high=0.9)


def shares(*shape):
    return F.softmax(x(*shape))


compare("""
    F.binary_cross_entropy(unit(2, 3), unit(2, 3), unit(2, 3))
    F.binary_cross_entropy_with_logits(x(2, 3), unit(2, 3), unit(2, 3))
    F.binary_cross_entropy_with_logits(x(2, 3), unit(2, 3), pos_weight=unit(3))
    F.sigmoid_focal_loss(x(2, 3), unit(2, 3), unit(1))
    F.cross_entropy(x(2, 3), shares(2, 3), soft_label=True)
    F.cross_entropy(shares(2, 3), shares(2, 3), soft_label=True, use_softmax=False)
    F.cross_entropy(x(4, 3), ints(4, high=3), unit(3))
    F.softmax_with_cross_entropy(x(2, 3), shares(2, 3), soft_label=True)
    F.nll_loss(x(4, 3), ints(4, high=3), unit(3))
    F.kl_div(x(2, 3), unit(2, 3))
    F.kl_div(x(2, 3), x(2, 3), log_target=True)
    F.log_loss(unit(3, 1), unit(3, 1))
    F.l1_loss(x(2, 3), x(2, 3))
    F.mse_loss(x(2, 3), x(2, 3))
    F.smooth_l1_loss(x(2, 3), x(2, 3))
    F.square_error_cost(x(2, 3), x(2, 3))
    F.margin_ranking_loss(x(4), x(4), x(4))
    F.poisson_nll_loss(x(2, 3), unit(2, 3))
    F.soft_margin_loss(x(2, 3), x(2, 3))
    F.multi_label_soft_margin_loss(x(2, 3), unit(2, 3), unit(2, 3))
    F.label_smooth(unit(2, 3), shares(1, 3))
    paddle.clip(x(6), x(1, low=-1, high=-0.5), x(1, low=0.5, high=1))
    paddle.scale(x(3), x(1))
    paddle.remainder(x(4), unit(4))
    paddle.full([2], x(1)) * x(2)
    paddle.full_like(x(2), 2.0) * x(2)
    paddle.to_tensor(x(2)) * x(2), paddle.to_tensor([x(1), x(1)]) * x(1)
    F.batch_norm(x(4, 2), x(2), unit(2), x(2), x(2))
""")
