"""How near vectors are to each other."""

from __future__ import annotations

from oarlock.paddle._core.call import converted, expanded, widened
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.linalg import pdist, vector_norm

__all__ = ["cosine_similarity", "pairwise_distance", "pdist"]


@public
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-08) -> Tensor:
    """The inner product along `axis`, over the product of the norms, or over `eps` if that is greater."""
    a, b = (widened(x) for x in (x1, x2))
    products = a * b
    a_squared, b_squared = (expanded(x * x, products._shape).sum(axis) for x in (a, b))
    cosines: Tensor = products.sum(axis) / (a_squared * b_squared).clip(min=eps * eps).sqrt()
    return converted(cosines, x1.dtype) if x1.dtype is x2.dtype else cosines


@public
def pairwise_distance(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    epsilon: float = 1e-06,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The p-norm of `x - y + epsilon` along the last axis."""
    return vector_norm(x - y + epsilon, p, -1, keepdim)
