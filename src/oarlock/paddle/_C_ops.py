"""Paddle's operators, called directly: the operands and then the attributes, by position.

They are those of model files. A file names its attributes, so a declaration's order is not always that of a
direct call. Only the operators whose order has been compared with Paddle's are here.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from oarlock.paddle._core import custom
from oarlock.paddle._core.aliasing import updated
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.publish import overwrite
from oarlock.paddle._opset import (
    operators,  # noqa: F401
    schema,
)
from oarlock.paddle._place import at
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor import creation
from oarlock.runtime.tensor.placement import follows_inputs

_COMPARED = """add argsort bce_loss box_coder cast clip_by_norm concat conv2d cross_entropy_with_softmax
deformable_conv distribute_fpn_proposals divide embedding flash_attn flatten gather gelu generate_proposals
grid_sample label_smooth log_loss log_softmax matmul matrix_nms mean multiclass_nms3 multiply nms
pixel_shuffle prior_box psroi_pool relu reshape roi_align roi_pool scale sigmoid
sigmoid_cross_entropy_with_logits silu softmax squared_l2_norm subtract sum swiglu transpose unfold yolo_box
yolo_loss bicubic_interp bilinear_interp interp_antialias linear_interp nearest_interp trilinear_interp
fused_linear_param_grad_add abs acos acosh addmm all amax amin any asin asinh assign atan atan2 atanh bmm ceil
celu channel_shuffle cholesky cos cosh cross cumprod cumsum det diag diagonal dist dot elementwise_pow elu
equal erf exp expand expm1 flip floor frobenius_norm gather_nd greater_equal greater_than hardshrink
hardsigmoid hardswish hardtanh increment index_sample index_select inverse isfinite isinf isnan lerp
less_equal less_than log log10 log1p log2 logcumsumexp logit logsigmoid logsumexp masked_select matrix_power
max maximum maxout mean_all min minimum not_equal pad3d pixel_unshuffle pool2d pool3d prelu prod reciprocal
relu6 remainder roll rsqrt selu share_data sign sin sinh softplus softshrink softsign split sqrt square
squeeze stack stanh swish take_along_axis tan tanh tanh_shrink temporal_shift tile trace tril triu trunc
unbind unsqueeze where"""
_IN_PLACE = "add exp multiply relu scale sqrt subtract tanh"


def computed(results: Any) -> Any:
    """The results, with those that a declaration leaves for later."""
    if not isinstance(results, tuple):
        return results
    return tuple(result() if isinstance(result, FunctionType) else result for result in results)


def _direct(name: str) -> Callable[..., Any]:
    spelling = schema.CURRENT[name]
    attributes = [key for key, x in spelling.parameters.items() if x.annotation != "Legacy"]
    count = len(inspect.signature(spelling.function).parameters) - len(spelling.parameters)

    @follows_inputs
    def direct(*given: Any) -> Any:
        if not count <= len(given) <= count + len(attributes):
            raise TypeError(
                f"{name}: takes {count} operands and then {attributes}, not {len(given)} arguments"
            )
        return computed(spelling.function(*given[:count], **dict(zip(attributes, given[count:]))))

    direct.__name__ = direct.__qualname__ = name
    return direct


def _run_custom_op(op_name: str, *given: Any) -> list[Any]:
    """The results of a plug-in's operator, on its operands and then its attributes."""
    return custom.call_by_position(custom.named(op_name), given)


def in_place(direct: Callable[..., Any]) -> Callable[..., Any]:
    """The form that overwrites its first operand."""
    return lambda x, *more: updated(x, direct(x, *more), f"{direct.__name__}_")


globals().update({name: _direct(name) for name in _COMPARED.split()})
globals().update({f"{name}_": in_place(_direct(name)) for name in _IN_PLACE.split()})


def _filled(shape: Any, value: Any, dtype: Any, place: Any) -> Tensor:
    with at(place):
        result: Tensor = creation.full(shape, value, dtype)
    return result


def full_(output: Tensor, shape: Any, value: Any, dtype: Any, place: Any, /) -> Tensor:
    """Overwrites `output`."""
    return overwrite(output, _filled(shape, value, dtype, place), "full_")


def ones(shape: Any, dtype: Any, place: Any, /) -> Tensor:
    """`paddle.ones`, on that place."""
    return _filled(shape, 1, dtype, place)


def zeros(shape: Any, dtype: Any, place: Any, /) -> Tensor:
    """`paddle.zeros`, on that place."""
    return _filled(shape, 0, dtype, place)


__getattr__ = attribute_reader(__name__, moe_combine_grad="incubate.nn.functional._routing")
