"""The classes of programs."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.base.framework import Block, Program
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.tracing import Traced

__all__ = ["Block", "Program", "Value"]


class _OfTracedTensors(type):
    def __instancecheck__(cls, instance: object) -> bool:
        if not isinstance(instance, Tensor):
            return False
        is_stored = instance.persistable and state.current_program() is not None
        return is_stored or isinstance(value_of(instance), Traced)


class Value(Tensor, metaclass=_OfTracedTensors):
    """For `isinstance`: a tensor that a program computes, or in static mode a parameter."""


__getattr__ = attribute_reader(__name__)
