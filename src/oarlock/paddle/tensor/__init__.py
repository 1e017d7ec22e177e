"""The functions on tensors. Importing this package also gives `Tensor` its methods and operators."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from oarlock.paddle._missing import attribute_reader
from oarlock.paddle.tensor._registry import FUNCTIONS

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

if not TYPE_CHECKING:
    globals().update(FUNCTIONS)
    __all__ = sorted(FUNCTIONS)
    __getattr__ = attribute_reader(__name__)
