from kit import compare, paddle, x

D = paddle.distribution


def big(*shape):
    return x(*shape, low=0.5, high=2)


def both_ways(transform, value):
    y = transform(value)
    shapes = transform.forward_shape(tuple(value.shape)), transform.inverse_shape(tuple(y.shape))
    stretches = transform.forward_log_det_jacobian(value), transform.inverse_log_det_jacobian(y)
    return y, transform.inverse(y), shapes, stretches


def density(base, *transforms):
    law = D.TransformedDistribution(base, list(transforms))
    value = big(4, *base.batch_shape) / 2
    for transform in transforms:
        value = transform(value)
    return law.batch_shape, law.event_shape, law.rsample([5]).shape, law.log_prob(value)


class Cube(D.Transform):
    def _forward(self, x):
        return x**3

    def _inverse(self, y):
        return y ** (1 / 3)

    def _inverse_log_det_jacobian(self, y):
        return (y ** (-2 / 3) / 3).log()


compare("""
    both_ways(D.AffineTransform(x(3), -big(1)), x(2, 1))
    both_ways(D.ExpTransform(), x(2, 3)), both_ways(D.PowerTransform(big(3)), big(2, 1))
    both_ways(D.SigmoidTransform(), x(2, 3)), both_ways(D.TanhTransform(), x(2, 3))
    both_ways(D.StickBreakingTransform(), x(2, 3)), both_ways(D.StickBreakingTransform(), x(1))
    both_ways(D.ReshapeTransform([2, 3], [6]), x(4, 2, 3)), D.ReshapeTransform([2], [1, 2]).in_event_shape
    both_ways(D.IndependentTransform(D.ExpTransform(), 2), x(4, 2, 3))
    both_ways(D.StackTransform([D.ExpTransform(), D.PowerTransform(big())], 1), big(3, 2))
    both_ways(D.ChainTransform([D.TanhTransform(), D.StickBreakingTransform()]), x(2, 3))
    both_ways(D.AffineTransform(x(), big())(D.ExpTransform()), x(3))
    both_ways(D.ChainTransform([D.AffineTransform(x(), big())]), x(3)), both_ways(Cube(), big(3))
    [getattr(D.AbsTransform(), name)(x(2)) for name in ("forward", "inverse", "inverse_log_det_jacobian")]
    D.SoftmaxTransform().forward(x(2, 3)), D.SoftmaxTransform().inverse(big(3))
    [raises(lambda: t.forward_log_det_jacobian(x(2))) for t in (D.AbsTransform(), D.SoftmaxTransform())]
    raises(lambda: D.SoftmaxTransform().inverse_log_det_jacobian(big(2))), raises(lambda: D.Transform()(x(2)))
    raises(lambda: D.ReshapeTransform([2], [3])), raises(lambda: D.ReshapeTransform([2], [2])(x(3)))
    raises(lambda: D.StackTransform([D.ExpTransform()])(x(2)))
    raises(lambda: D.StickBreakingTransform()(x()))
    density(D.Normal(x(2, 3), big(3)), D.TanhTransform(), D.AffineTransform(x(), big()))
    density(D.Normal(x(2, 3), big(3)), D.StickBreakingTransform()), density(D.Normal(x(2), big(2)))
    density(D.Laplace(x(2, 3), big(3)), D.ExpTransform(), D.ReshapeTransform((2, 3), (6,)))
    D.ExpTransform()(D.Independent(D.Normal(x(2, 3), big(3)), 1)).log_prob(big(3))
    D.constraint.positive(x(4)), D.variable.real.constraint(x(2))
    D.variable.Independent(D.variable.real, 2).event_rank
""")
