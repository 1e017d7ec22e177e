"""The classes of programs."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.base.framework import Block, Program
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.tracing import Traced

__all__ = ["Block", "Program", "Value"]


class _OfTracedTensors(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and isinstance(value_of(instance), Traced)


class Value(Tensor, metaclass=_OfTracedTensors):
    """For `isinstance`: a tensor that belongs to a program, and so has no elements."""


__getattr__ = attribute_reader(__name__)
