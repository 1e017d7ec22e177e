"""What a recording of Paddle cannot show: samples, their gradients, and results that Paddle has wrong."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

from oarlock import paddle
from oarlock.paddle import distribution as D

N = 4000


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def leaf(elements):
    return paddle.to_tensor(elements, "float64", stop_gradient=False)


def tensor(*elements):
    return paddle.to_tensor(elements, "float32")


SAMPLES = {
    "Normal": (lambda: D.Normal(1, 2).sample([N]), stats.norm(1, 2)),
    "LogNormal": (lambda: D.LogNormal(0, 0.5).sample([N]), stats.lognorm(0.5)),
    "Uniform": (lambda: D.Uniform(1, 4).sample([N]), stats.uniform(1, 3)),
    "Laplace": (lambda: D.Laplace(1, 2).sample([N]), stats.laplace(1, 2)),
    "Cauchy": (lambda: D.Cauchy(1, 2).sample([N]), stats.cauchy(1, 2)),
    "Gumbel": (lambda: D.Gumbel(1, 2).sample([N]), stats.gumbel_r(1, 2)),
    "Exponential": (lambda: D.Exponential(4).sample([N]), stats.expon(0, 0.25)),
    "Gamma": (lambda: D.Gamma(0.5, tensor(2, 4)).sample([N])[:, 1], stats.gamma(0.5, 0, 0.25)),
    "Chi2": (lambda: D.Chi2(3).sample([N]), stats.chi2(3)),
    "StudentT": (lambda: D.StudentT(2, 1, 3).sample([N]), stats.t(2, 1, 3)),
    "Beta": (lambda: D.Beta(0.5, 2).sample([N]), stats.beta(0.5, 2)),
    "Dirichlet": (lambda: D.Dirichlet([1, 2, 3]).sample([N])[:, 1], stats.beta(2, 4)),
    "sparse Dirichlet": (lambda: D.Dirichlet([1e-4, 3e-4]).sample([N])[:, 0].round(), stats.bernoulli(0.25)),
    "Bernoulli": (lambda: D.Bernoulli(0.3).sample([N]), stats.bernoulli(0.3)),
    "relaxed": (lambda: D.Bernoulli(0.2).rsample([N], 0.5), stats.logistic(2 * math.log(0.25), 2)),
    "ContinuousBernoulli": (
        lambda: D.ContinuousBernoulli(0.2).sample([N])[:, 0],
        stats.truncexpon(math.log(4), 0, 1 / math.log(4)),
    ),
    "Geometric": (lambda: D.Geometric(0.3).sample([N]), stats.geom(0.3, -1)),
    "Binomial": (lambda: D.Binomial(9, 0.3).sample([N]), stats.binom(9, 0.3)),
    "Poisson": (lambda: D.Poisson(3).sample([N])[:, 0], stats.poisson(3)),
    "Categorical": (
        lambda: D.Categorical([[9, 0], [0, math.log(3)]]).sample([N])[:, 1],
        stats.bernoulli(0.75),
    ),
    "Multinomial": (
        lambda: D.Multinomial(7, [[1, 0, 0], [1, 2, 1]]).sample([N])[:, 1, 2],
        stats.binom(7, 0.25),
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_fit(name):
    draw, law = SAMPLES[name]
    x = draw().numpy().astype(float)
    shares = law.cdf(x)
    if hasattr(law, "pmf"):  # a whole number is spread over its step of the distribution function
        shares -= law.pmf(x) * np.random.default_rng(0).random(x.shape)
    assert x.shape == (N,) and stats.kstest(shares, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("kind", [D.Normal, D.LogNormal, D.Uniform, D.Laplace, D.Gumbel, D.Gamma, D.Beta])
def test_the_gradient_of_samples_estimates_that_of_the_mean(kind):
    parameters = leaf(0.4), leaf(0.7)
    law = kind(*parameters)
    estimated, exact = (
        paddle.grad(y + sum(parameters), parameters, retain_graph=True)
        for y in (law.rsample([20000]).mean(), law.mean)
    )
    np.testing.assert_allclose(np.array(estimated) - 1, np.array(exact) - 1, 0.04, 0.02)


def test_a_gamma_sample_keeps_its_quantile_as_the_concentration_moves():
    a = np.array([0.05, 1, 30, 1e4])
    drawn = D.Gamma(concentration := leaf(a), 1).rsample()
    drawn.backward()
    share = stats.gamma.cdf(drawn.numpy(), a)
    slope = (stats.gamma.ppf(share, a * (1 + 1e-6)) - stats.gamma.ppf(share, a * (1 - 1e-6))) / (2e-6 * a)
    np.testing.assert_allclose(concentration.grad.numpy(), slope, 1e-5)


def test_each_member_of_a_batch_has_noise_of_its_own():
    law = D.Normal(tensor(0), tensor(1, 1))
    assert law.batch_shape == (2,) and abs(np.corrcoef(law.rsample([N]).numpy().T)[0, 1]) < 0.06
    np.testing.assert_allclose(law.sample([3], seed=4), law.sample([3], seed=4), 1e-5)


def test_a_distribution_follows_its_weights():
    loc = tensor(0, 0)
    law = D.Normal(loc, 1)
    loc.add_(tensor(1, 2))
    assert law.mean.tolist() == [1, 2] and law.log_prob(loc).tolist() == pytest.approx([-0.918939] * 2)


def test_divergences_that_paddle_lacks_or_has_wrong():
    k = np.arange(200)
    wanted = stats.entropy(stats.geom.pmf(k + 1, 0.3), stats.geom.pmf(k + 1, 0.6))
    assert float(D.kl_divergence(D.Geometric(0.3), D.Geometric(0.6))) == pytest.approx(wanted, 1e-5)
    narrow, wide = D.Uniform(0, 1), D.Uniform(-1, 2)
    assert float(D.kl_divergence(narrow, wide)) == pytest.approx(math.log(3))
    assert float(D.kl_divergence(wide, narrow)) == math.inf
    assert float(D.Binomial(5, 0.3).kl_divergence(D.Binomial(3, 0.4))) == math.inf


def test_impossible_and_certain_outcomes():
    assert D.Poisson(0).log_prob([0, 1]).tolist() == [0, -math.inf]
    assert D.Binomial(3, 0.5).log_prob([-1, 4]).tolist() == [-math.inf] * 2
    assert float(D.Geometric(1).entropy()) == float(D.Categorical([1, -math.inf]).entropy()) == 0
    assert float(D.Exponential(2).cdf(-1)) == 0


@pytest.mark.parametrize("probs", [0.4, 0.4989, 0.4995, 0.5])
def test_continuous_bernoulli_is_accurate_near_a_half(probs):
    x = np.linspace(0, 1, 201)
    density = probs**x * (1 - probs) ** (1 - x)
    density /= integrate.simpson(density, x=x)
    mean, square, below = (
        integrate.simpson((density * x**n)[:end], x=x[:end]) for n, end in [(1, 201), (2, 201), (0, 61)]
    )
    law = D.ContinuousBernoulli(probs, lims=(0.49, 0.51) if probs == 0.4995 else (0.499, 0.501))
    found = law.mean, law.variance, law.cdf(0.3), law.icdf(below), law.prob(1)
    np.testing.assert_allclose(np.concatenate(found), [mean, square - mean**2, below, 0.3, density[-1]], 1e-6)


def test_a_constant_jacobian_counts_for_each_element_of_an_event():
    base, value = D.Independent(D.Normal(tensor(0, 1, 2), 1), 1), tensor(3, 1, 4)
    found = D.TransformedDistribution(base, [D.AffineTransform(1, 2)]).log_prob(value)
    assert float(found) == pytest.approx(stats.norm([1, 3, 5], 2).logpdf([3, 1, 4]).sum())


def test_parameters_must_broadcast():
    with pytest.raises(ValueError, match=r"shapes \[\[2\], \[3\]\] do not broadcast"):
        D.Normal([1, 2], [1, 2, 3])


def test_constraints():
    value = tensor([0.25, 0.75], [2, -1])
    assert D.constraint.Range(0, 0.5).check(value).tolist() == [[True, False], [False, False]]
    assert D.constraint.simplex(value).tolist() == [True, False]
    assert D.variable.Independent(D.variable.positive, 1).constraint(value).tolist() == [True, False]
    assert D.variable.Stack([D.variable.positive, D.variable.real], 1).constraint(value).all()


class Rate(D.ExponentialFamily):
    """The exponential distribution, by its natural parameter alone."""

    _mean_carrier_measure = 0

    def __init__(self, rate):
        super().__init__(rate.shape)
        self.rate = rate

    @property
    def _natural_parameters(self):
        return (-self.rate,)

    def _log_normalizer(self, x):
        return -(-x).log()


def test_an_exponential_family_gets_its_entropy_and_divergence():
    def results(kind):
        p, q = leaf([0.5, 2]), leaf([3, 1])
        found = kind(p).entropy(), D.kl_divergence(kind(p), kind(q))
        return np.array([x.numpy() for x in (*found, *paddle.grad(sum(found), [p, q]))])

    np.testing.assert_allclose(results(Rate), results(D.Exponential))
    with paddle.no_grad():
        assert float(Rate(tensor(1)).entropy()) == 1


def test_the_nearest_registered_rule_is_used():
    class Mine(D.Normal):
        pass

    mine, usual, other = Mine(0, 1), D.Normal(1, 1), D.Laplace(0, 1)
    assert float(D.kl_divergence(mine, usual)) == 0.5
    with pytest.raises(NotImplementedError, match="no rule for Mine and Laplace"):
        mine.kl_divergence(other)
    D.register_kl(Mine, D.Normal)(lambda p, q: p.kl_divergence(q) * 2)
    D.register_kl(Mine, D.Laplace)(lambda p, q: "mixed")
    assert float(D.kl_divergence(mine, usual)) == 1 and float(D.kl_divergence(usual, mine)) == 0.5
    assert mine.kl_divergence(other) == "mixed"


def test_a_policy_is_exported_with_an_unknown_batch(tmp_path):
    def policy(x):
        return D.Categorical(x * 100).sample([2]), D.Normal(x, 1e-6).sample(), D.Beta(x + 1, 1).entropy()

    paddle.jit.save(paddle.jit.to_static(policy, [paddle.static.InputSpec([None, 2])]), f"{tmp_path}/m")
    x = tensor([0, 1], [1, 0], [0, 1])
    for found, wanted in zip(paddle.jit.load(f"{tmp_path}/m")(x), policy(x), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_multivariate_normal_samples_have_the_covariance():
    covariance = tensor([2, -1], [-1, 3])
    drawn = D.MultivariateNormal(tensor(1, 2), covariance).sample([N]).numpy()
    np.testing.assert_allclose([drawn.mean(0), *np.cov(drawn.T)], [[1, 2], *covariance.tolist()], atol=0.2)


def test_every_correlation_of_an_lkj_sample_has_the_same_beta_distribution():
    factors = D.LKJCholesky(4, 1.5).sample([N]).numpy()
    correlations = factors @ factors.swapaxes(1, 2)
    np.testing.assert_array_equal(np.tril(factors), factors)
    np.testing.assert_allclose(correlations.diagonal(0, 1, 2), 1, 1e-5)
    for row, column in zip(*np.tril_indices(4, -1)):
        assert stats.kstest(correlations[:, row, column], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "make",
    [
        D.Bernoulli,
        lambda p: D.Binomial(4, p),
        lambda p: D.Multinomial(4, p),
        lambda p: D.StudentT(p + 3, 0, 1),
    ],
)
def test_gradients_that_paddle_lacks_match_finite_differences(make):
    def total(probs):
        law = make(probs)
        return law.entropy().sum() + law.log_prob([0, 1]).sum() + law.variance.sum()

    probs, step = leaf([0.2, 0.7]), leaf([1e-6, 0])
    slope = float(total(probs + step) - total(probs - step)) / 2e-6
    assert float(paddle.grad(total(probs), probs)[0][0]) == pytest.approx(slope, 1e-6)


def test_a_transformed_distribution_can_be_pickled():
    made = D.TransformedDistribution(D.Normal([0.0, 1.0], 1.0), [D.StackTransform([D.ExpTransform()] * 2)])
    found = pickle.loads(pickle.dumps(made)).log_prob(paddle.to_tensor([1.0, 2.0]))
    np.testing.assert_allclose(found, stats.lognorm.logpdf([1, 2], 1, scale=[1, math.e]), rtol=1e-5)


def test_no_number_of_failures_is_negative():
    assert D.Geometric(0.5).cdf(paddle.to_tensor([-3.0, -1.0, 0.0])).tolist() == pytest.approx([0, 0, 0.5])
