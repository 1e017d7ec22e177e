"""Probability distributions, transforms of them, and divergences between them."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distribution import transform
from oarlock.paddle.distribution.bernoulli import Bernoulli
from oarlock.paddle.distribution.beta import Beta
from oarlock.paddle.distribution.binomial import Binomial
from oarlock.paddle.distribution.categorical import Categorical
from oarlock.paddle.distribution.cauchy import Cauchy
from oarlock.paddle.distribution.chi2 import Chi2
from oarlock.paddle.distribution.continuous_bernoulli import ContinuousBernoulli
from oarlock.paddle.distribution.dirichlet import Dirichlet
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.distribution.exponential import Exponential
from oarlock.paddle.distribution.exponential_family import ExponentialFamily
from oarlock.paddle.distribution.gamma import Gamma
from oarlock.paddle.distribution.geometric import Geometric
from oarlock.paddle.distribution.gumbel import Gumbel
from oarlock.paddle.distribution.independent import Independent
from oarlock.paddle.distribution.kl import kl_divergence, register_kl
from oarlock.paddle.distribution.laplace import Laplace
from oarlock.paddle.distribution.lkj_cholesky import LKJCholesky
from oarlock.paddle.distribution.lognormal import LogNormal
from oarlock.paddle.distribution.multinomial import Multinomial
from oarlock.paddle.distribution.multivariate_normal import MultivariateNormal
from oarlock.paddle.distribution.normal import Normal
from oarlock.paddle.distribution.poisson import Poisson
from oarlock.paddle.distribution.student_t import StudentT
from oarlock.paddle.distribution.transform import *
from oarlock.paddle.distribution.transformed_distribution import TransformedDistribution
from oarlock.paddle.distribution.uniform import Uniform

__all__ = [
    "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy", "Chi2", "ContinuousBernoulli", "Dirichlet",
    "Distribution", "Exponential", "ExponentialFamily", "Gamma", "Geometric", "Gumbel", "Independent",
    "LKJCholesky", "Laplace", "LogNormal", "Multinomial", "MultivariateNormal", "Normal", "Poisson",
    "StudentT", "TransformedDistribution", "Uniform", "kl_divergence", "register_kl", *transform.__all__,
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
