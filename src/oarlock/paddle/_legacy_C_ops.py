"""Operators under their legacy names: the operands, and then each attribute's name and its value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.formats.model import Operation
from oarlock.paddle._C_ops import computed, in_place
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._opset import schema
from oarlock.paddle._opset.interpreter import _legacy_operand
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.placement import follows_inputs

# Those whose operands and results have been compared with Paddle's.
_COMPARED = """argsort box_coder generate_proposals_v2 matrix_nms multiclass_nms3 prior_box roi_align
softmax_with_cross_entropy yolo_box elementwise_add elementwise_div elementwise_mul elementwise_sub matmul_v2
mean mul relu scale sigmoid softmax sum tanh"""


def _direct(name: str) -> Callable[..., Any]:
    declared = schema.LEGACY[name]

    @follows_inputs
    def direct(*given: Any) -> Any:
        count = next((n for n, x in enumerate(given) if isinstance(x, str)), len(given))
        names, values, later = given[count::2], given[count + 1 :: 2], declared.operands[count:]
        # Operands that may also be attributes, such as `ScaleTensor|scale`, can be left out.
        lacking = count > len(declared.operands) or not all("|" in text for text in later)
        if lacking or len(names) != len(values) or not all(isinstance(x, str) for x in names):
            raise TypeError(f"{name}: takes {list(declared.operands)}, and then pairs of a name and a value")
        operation = Operation(name, {}, dict(zip(names, values)), {})
        operands = *given[:count], *(_legacy_operand(text, operation, {}) for text in later)
        return computed(declared.function(*operands, **declared.attributes(operation.attrs)))

    direct.__name__ = direct.__qualname__ = name
    return direct


globals().update({name: _direct(name) for name in _COMPARED.split()})
scale_ = in_place(_direct("scale"))


@follows_inputs
def check_finite_and_unscale(x: list[Any], scale: Any, out: list[Any], found_infinite: Any) -> Any:
    """Writes each of `x` divided by `scale` to `out`, and whether any was not finite to `found_infinite`."""
    unscaled, found = schema.serving("check_finite_and_unscale").function(x, scale)
    for target, value in zip(
        [*out, found_infinite], [*unscaled, found.reshape(found_infinite.shape)], strict=True
    ):
        views.write(target, value, "check_finite_and_unscale")
    return out, found_infinite


__getattr__ = attribute_reader(__name__)
