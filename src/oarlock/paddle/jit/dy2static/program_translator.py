"""Marked functions and their programs."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.jit._marking import ProgramCache, ProgramTranslator, StaticFunction
from oarlock.paddle.jit._tracing import ConcreteProgram

__all__ = ["ConcreteProgram", "ProgramCache", "ProgramTranslator", "StaticFunction"]

__getattr__ = attribute_reader(__name__)
