"""Between a list of parameters and one vector."""

from __future__ import annotations

from collections.abc import Iterable

from oarlock.paddle._core.arguments import Name, shape_of, tensors_of
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat


def parameters_to_vector(parameters: Iterable[Tensor], name: Name = None) -> Tensor:
    """The elements of all the parameters, end to end."""
    return concat([x.flatten() for x in tensors_of("parameters_to_vector", parameters)])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: Name = None) -> None:
    """Overwrites the parameters with successive pieces of `vec`."""
    targets = tensors_of("vector_to_parameters", parameters)
    counts = [x._type.size for x in targets]
    if shape_of("vector_to_parameters", vec, 1) != (sum(counts),):
        raise ValueError(f"vector_to_parameters: needs {sum(counts)} elements, not {vec._type.size}")
    for target, piece in zip(targets, vec.detach().split(counts)):
        target.set_value(piece.reshape(target.shape))
