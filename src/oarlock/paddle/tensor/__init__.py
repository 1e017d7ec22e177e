"""The functions on tensors. Importing this package also gives `Tensor` its methods and operators.

Called, it is `to_tensor`.
"""

from typing import TYPE_CHECKING

from oarlock.paddle._core.missing import attribute_reader, make_callable, share_names
from oarlock.paddle._core.publish import FUNCTIONS

share_names(__name__, FUNCTIONS)

make_callable(__name__, FUNCTIONS["to_tensor"])

if not TYPE_CHECKING:
    globals().update(FUNCTIONS)
    __all__ = sorted(FUNCTIONS)
    __getattr__ = attribute_reader(
        __name__,
        fill_constant="tensor.creation",
        **dict.fromkeys(["array_length", "array_read", "array_write", "create_array"], "tensor.array"),
    )
