from kit import compare, given, paddle, x

D = paddle.distribution


def p(*shape, dtype="float32", grad=True):
    return x(*shape, low=0.1, high=0.9, dtype=dtype, grad=grad)


def big(*shape):
    return x(*shape, low=0.5, high=4)


def counts(*elements):
    return given(elements, grad=False)


def facts(law, value, *members):
    """The shapes, a sample's type, the density at `value`, and the members named."""
    drawn = [law.sample(), law.sample([5, 1])]
    found = [law.batch_shape, law.event_shape, [f"{y.dtype}{y.shape}{y.stop_gradient}" for y in drawn]]
    return found, law.log_prob(value), law.prob(value), [member(law, name, value) for name in members]


def member(law, name, value):
    found = getattr(law, name)
    return found if isinstance(found, paddle.Tensor) else found() if name == "entropy" else found(value)


def kl(make):
    return D.kl_divergence(make(), make())


def spread(size, *batch):
    root = x(*batch, size, size, grad=False)
    return root @ root.transpose([*range(len(batch)), -1, -2]) + paddle.eye(size)


USUAL = "mean", "variance", "entropy"

# Some tensors go without a gradient, because Paddle crashes on it or has it wrong.
compare("""
    facts(D.Normal(x(2, 3), big(3)), x(4, 1, 3, dtype="float64"), *USUAL, "probs")
    facts(D.Normal(1, 2.0), x(2), *USUAL), facts(D.Normal(0.0, [1.0, 2.0]), x(2), *USUAL)
    facts(D.Normal(np.zeros(2), np.ones(2)), x(2), *USUAL), kl(lambda: D.Normal(x(2, 3), big(3)))
    facts(D.LogNormal(x(2, 3), p(3)), big(3), *USUAL, "probs"), kl(lambda: D.LogNormal(x(3), big(3)))
    facts(D.Uniform(-big(2, 3), big(3)), p(3) - 0.5, "entropy", "probs")
    facts(D.Uniform(0, 2), counts(-1, 0, 1, 2), "entropy"), D.Uniform(np.zeros(1), np.ones(1)).entropy()
    facts(D.Laplace(x(3), big(2, 1)), p(3), *USUAL, "stddev", "cdf", "icdf")
    kl(lambda: D.Laplace(x(3), big()))
    facts(D.Cauchy(x(3), big(2, 1)), x(3), "entropy", "cdf"), kl(lambda: D.Cauchy(x(3), big(3)))
    raises(lambda: D.Cauchy(0, 1).mean), raises(lambda: D.Cauchy(0, 1).kl_divergence(D.Normal(0, 1)))
    facts(D.gumbel.Gumbel(x(3), big(2, 1) + 1), x(3), *USUAL, "stddev", "cdf")
    facts(D.Exponential(big(2, 3)), p(3, dtype="float64"), *USUAL, "cdf", "icdf")
    facts(D.Exponential(0.5), p(), *USUAL), kl(lambda: D.Exponential(big(3)))
    facts(D.Gamma(big(2, 3), big(3)), big(3), *USUAL), kl(lambda: D.Gamma(big(3), big(3)))
    facts(D.Chi2(big(3)), big(2, 1), *USUAL), D.kl_divergence(D.Chi2(3.0), D.Gamma(2.0, 3.0))
    facts(D.StudentT(big(3) + 2, x(2, 1), big()), x(3), "mean", "entropy")
    facts(D.StudentT(counts(0.5, 1, 1.5, 2, 3), 0.0, 1.0), x(), *USUAL)
    raises(lambda: D.StudentT(-1.0, 0.0, 1.0))
    facts(D.Beta(big(3), big(2, 1)), p(3), *USUAL), kl(lambda: D.Beta(big(3), big(3)))
    facts(D.Beta(big(1), big(1)), p(2), *USUAL), facts(D.Beta(1, 2), p(), *USUAL)
    facts(D.Dirichlet(big(2, 3)), F.softmax(x(4, 1, 3)), *USUAL), kl(lambda: D.Dirichlet(big(2, 3)))
    facts(D.Bernoulli(p(2, 3, grad=False)), counts(0, 1, 0.5), *USUAL, "logits")
    kl(lambda: D.Bernoulli(p(3, grad=False)))
    facts(D.Bernoulli(counts(0, 1, 0.3)), counts(1, 1, -1), *USUAL, "probs", "cdf")
    facts(D.ContinuousBernoulli(given([0.1, 0.3, 0.8], "float64")), p(2, 1), *USUAL, "cdf", "icdf")
    facts(D.ContinuousBernoulli(0.5), p(2), *USUAL, "cdf", "icdf")
    kl(lambda: D.ContinuousBernoulli(p(3, dtype="float64")))
    [member(D.Geometric(p(3)), name, 2) for name in ("mean", "entropy", "pmf", "log_pmf", "cdf")]
    [member(D.Geometric(0.3), name, ints(2)) for name in ("variance", "stddev", "pmf")]
    facts(D.Binomial(6, p(2, 3, grad=False)), counts(0, 2, 6), *USUAL)
    kl(lambda: D.Binomial(6, p(3, grad=False)))
    facts(D.Binomial(ints(3, low=2), p(2, 1, dtype="float64", grad=False)), counts(1), *USUAL)
    D.Binomial(given([6, 7]), p(2)).log_prob(counts(2))
    D.Binomial(3, 0.3).kl_divergence(D.Binomial(5, 0.4)), D.Binomial(3, counts(0, 1)).log_prob(counts(3))
    facts(D.Poisson(big(2, 3)), counts(0, 2, 7), *USUAL), kl(lambda: D.Poisson(big(3)))
    facts(D.Poisson(2.5), counts(3), *USUAL)
    D.Poisson(given([0.01, 99, 101, 900], "float64")).entropy()
    facts(D.Multinomial(5, p(2, 3, grad=False)), counts(0, 2, 3), *USUAL, "probs")
    D.Multinomial(4, counts(1, 3, 0)).log_prob(counts(1, 3, 0)), raises(lambda: D.Multinomial(0, p(2)))
    [member(D.Categorical(big(5)), name, ints(2, 3)) for name in ("entropy", "probs", "log_prob")]
    [D.Categorical(big(2, 5)).log_prob(ints(*shape)) for shape in ([3], [2, 1], [1, 4], [2, 3])]
    D.Categorical(big(3, 2, 5)).probs(ints(4)), D.Categorical(x(3, 2, 5)).entropy()
    kl(lambda: D.Categorical(x(2, 4))), kl(lambda: D.Categorical(array(3, dtype="float64")))
    [D.Categorical(x(*batch, 3)).sample(shape).shape for batch in ([], [4, 2]) for shape in ([], [1], [2, 5])]
    facts(D.MultivariateNormal(x(2, 3), spread(3)), x(4, 1, 3), *USUAL, "covariance_matrix")
    facts(D.MultivariateNormal(x(3), precision_matrix=spread(3, 2)), x(3), *USUAL)
    facts(D.MultivariateNormal(x(3), scale_tril=x(3, 3, low=1).tril()), x(3), *USUAL, "scale_tril")
    facts(D.MultivariateNormal(1.0, spread(1)), x(1)), raises(lambda: D.MultivariateNormal(x(2)))
    kl(lambda: D.MultivariateNormal(x(2, 3), spread(3, 2)))
    facts(D.LKJCholesky(4, big(2), "cvine"), p(3, 1, 4, 4)), facts(D.LKJCholesky(), p(2, 2))
    raises(lambda: D.LKJCholesky(1)), raises(lambda: D.LKJCholesky(2, 1.0, "other"))
    facts(D.Normal(1 + 1j, 2.0), x(2, dtype="complex64", grad=False), *USUAL)
    D.Normal(1 + 1j, 2.0).kl_divergence(D.Normal(1j, 3.0))
    facts(D.Independent(D.Normal(x(2, 3, 4), big(4)), 2), x(4), *USUAL)
    raises(lambda: D.Independent(D.Normal(x(2), big(2)), 2)), D.Distribution([2], [3])._extend_shape([4])
""")
