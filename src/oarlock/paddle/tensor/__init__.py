"""The functions on tensors. Importing this package also gives `Tensor` its methods and operators.

Called, it is `to_tensor`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oarlock.paddle._missing import attribute_reader, make_callable
from oarlock.paddle.tensor._registry import FUNCTIONS


def _reader(module: str) -> Callable[[str], Any]:
    """Paddle sorts the functions into families differently, so each family answers for them all."""
    lacking = attribute_reader(module)
    return lambda name: FUNCTIONS[name] if name in FUNCTIONS else lacking(name)


for _family in pkgutil.iter_modules(__path__):
    _module = importlib.import_module(f"{__name__}.{_family.name}")
    vars(_module)["__getattr__"] = _reader(_module.__name__)

make_callable(__name__, FUNCTIONS["to_tensor"])

if not TYPE_CHECKING:
    globals().update(FUNCTIONS)
    __all__ = sorted(FUNCTIONS)
    __getattr__ = attribute_reader(__name__, fill_constant="tensor.creation")
