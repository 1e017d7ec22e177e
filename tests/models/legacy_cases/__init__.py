"""Calls of operators under their legacy names, each with the results that NumPy gives, by family."""

from . import basics, graphs, losses, matrices, miscellany, sequences, steps  # noqa: F401
from .basics import COMMON
from .kit import CASES, INT32, one

__all__ = ["CASES", "COMMON", "INT32", "one"]
