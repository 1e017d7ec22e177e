"""Ways to fill a parameter. Pass one in a `ParamAttr`, or call it on an existing parameter."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.nn.initializer.assign import Assign
from oarlock.paddle.nn.initializer.bilinear import Bilinear
from oarlock.paddle.nn.initializer.constant import Constant
from oarlock.paddle.nn.initializer.dirac import Dirac
from oarlock.paddle.nn.initializer.initializer import Initializer, calculate_gain
from oarlock.paddle.nn.initializer.kaiming import KaimingNormal, KaimingUniform
from oarlock.paddle.nn.initializer.normal import Normal, TruncatedNormal
from oarlock.paddle.nn.initializer.orthogonal import Orthogonal
from oarlock.paddle.nn.initializer.uniform import Uniform
from oarlock.paddle.nn.initializer.xavier import XavierNormal, XavierUniform

__all__ = [
    "Assign", "Bilinear", "Constant", "Dirac", "Initializer", "KaimingNormal", "KaimingUniform", "Normal",
    "Orthogonal", "TruncatedNormal", "Uniform", "XavierNormal", "XavierUniform", "calculate_gain",
    "set_global_initializer",
]  # fmt: skip

_global: dict[str, Initializer | None] = {"weight": None, "bias": None}


def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Overrides the layers' own defaults, though not a `ParamAttr`. None restores them."""
    for given in weight_init, bias_init:
        if not isinstance(given, Initializer | None):
            raise TypeError(
                f"set_global_initializer: needs an Initializer or None, not {type(given).__name__}"
            )
    _global.update(weight=weight_init, bias=bias_init)


__getattr__ = attribute_reader(__name__)
