"""Linear algebra."""

from oarlock.paddle._missing import attribute_reader
from oarlock.paddle.tensor.linalg import matmul, norm, vector_norm

__all__ = ["matmul", "norm", "vector_norm"]

__getattr__ = attribute_reader(__name__)
