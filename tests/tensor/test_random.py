"""The random functions, by goodness of fit."""

import math

import numpy as np
import pytest
from scipy import stats

from oarlock import paddle
from oarlock.runtime.tensor.generator import Generator

N = 4000


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def full(value=0.0, dtype="float32"):
    return paddle.full([N], value, dtype)


def assert_fits(drawn, law):
    """The Kolmogorov-Smirnov test. A whole number is spread over its step of the distribution function."""
    x = np.asarray(drawn, float)
    shares = law.cdf(x)
    if hasattr(law, "pmf"):
        shares -= law.pmf(x) * np.random.default_rng(0).random(x.shape)
    assert stats.kstest(shares, "uniform").pvalue > 1e-3


FITS = {
    "gaussian": (lambda: paddle.tensor.random.gaussian([N], 1, 2, seed=5), stats.norm(1, 2)),
    "normal_": (lambda: full().normal_(1, 2), stats.norm(1, 2)),
    "complex normal": (lambda: paddle.normal(1 + 1j, 2, [N]).numpy().imag, stats.norm(1, math.sqrt(2))),
    "complex uniform": (lambda: paddle.uniform([N], "complex64", 2, 5).numpy().imag, stats.uniform(2, 3)),
    "uniform_": (lambda: full().uniform_(**{"from": 2, "to": 5}), stats.uniform(2, 3)),
    "log_normal": (lambda: paddle.log_normal(shape=[N]), stats.lognorm(2, scale=math.e)),
    "log_normal_": (lambda: full().log_normal_(0, 0.5), stats.lognorm(0.5)),
    "exponential_": (lambda: full(0, "float16").exponential_(lambd=4), stats.expon(scale=0.25)),
    "cauchy_": (lambda: full().cauchy_(1, 2), stats.cauchy(1, 2)),
    "geometric_": (lambda: full().geometric_(0.3).floor(), stats.geom(0.3, -1)),
    "bernoulli_": (lambda: full().bernoulli_(0.2), stats.bernoulli(0.2)),
    "binomial": (lambda: paddle.binomial(full(20, "int32"), paddle.to_tensor(0.3)), stats.binom(20, 0.3)),
    "poisson": (lambda: paddle.poisson(full(3.5)), stats.poisson(3.5)),
    "standard_gamma": (lambda: paddle.standard_gamma(full(0.4, "float64")), stats.gamma(0.4)),
    "randint_like": (lambda: paddle.randint_like(full(), -2, 5), stats.randint(-2, 5)),
    "random_ below": (lambda: full().random_(5), stats.randint(0, 5)),
    "random_ of floats": (lambda: full().random_(), stats.randint(0, 2**24)),
    "random_ of integers": (lambda: full(0, "int64").random_(), stats.uniform(0, 2.0**63)),
    "multinomial": (lambda: paddle.multinomial(paddle.to_tensor([1.0, 2, 1]), N, True), stats.binom(2, 0.5)),
}


@pytest.mark.parametrize("name", FITS)
def test_draws_fit_their_law(name):
    draw, law = FITS[name]
    assert_fits(draw(), law)


@pytest.mark.parametrize("name", ["binomial", "poisson", "standard_gamma"])
def test_draws_on_the_host_follow_the_seed(name):
    draw, _ = FITS[name]
    first, second = draw().tolist(), draw().tolist()
    paddle.seed(0)
    assert draw().tolist() == first != second


def test_a_near_miss_does_not_fit():
    with pytest.raises(AssertionError):
        assert_fits(paddle.poisson(full(3.5)), stats.poisson(3.8))


def test_exported_draws_fit_and_are_independent(tmp_path):
    def draws(x):
        chosen = paddle.multinomial(paddle.ones([3]), N, True)
        return (
            paddle.poisson(x),
            paddle.poisson(x),
            paddle.standard_gamma(x),
            paddle.binomial(x, x / 10),
            chosen,
        )

    paddle.jit.save(paddle.jit.to_static(draws, [paddle.static.InputSpec([None])]), f"{tmp_path}/m")
    found = paddle.jit.load(f"{tmp_path}/m")(full(3))
    laws = stats.poisson(3), stats.poisson(3), stats.gamma(3), stats.binom(3, 0.3), stats.randint(0, 3)
    for drawn, law in zip(found, laws, strict=True):
        assert_fits(drawn, law)
    assert abs(np.corrcoef(found[0], found[1])[0, 1]) < 0.06


def test_parameters_at_the_edges():
    edges = paddle.to_tensor([0, -1, np.nan, np.inf])
    np.testing.assert_array_equal(paddle.poisson(edges), [0, np.nan, np.nan, np.inf])
    tiny = np.finfo("float32").tiny
    np.testing.assert_array_equal(paddle.standard_gamma(edges[:3]), [tiny, np.nan, np.nan])
    assert paddle.binomial(paddle.to_tensor([3, -3, 3, 3]), edges + 1).tolist() == [3, 0, 0, 3]


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, 0, 0], [1, np.nan, 1], [1, np.inf, 1]])
def test_multinomial_refuses_bad_weights(weights):
    with pytest.raises(ValueError, match="each row needs 2 positive weights"):
        paddle.multinomial(paddle.to_tensor(weights, "float32"), 2).tolist()


def test_a_generator_of_its_own_leaves_the_shared_one_alone():
    before = paddle.get_rng_state()
    first, second = (full().random_(generator=Generator(4)).tolist() for _ in range(2))
    assert first == second and paddle.get_rng_state() == before
