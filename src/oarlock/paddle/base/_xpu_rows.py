"""Finds which rows of the XPU's tables really run, by running each on a card that may not fall back."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices import Device, UnsupportedError
from oarlock.devices.xpu.table import published
from oarlock.graph import DType, dtypes
from oarlock.paddle._core.nests import leaves
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.autograd import grad
from oarlock.runtime.tensor import generator, state


class _Ones(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType | None = None  # None is the row's


_X, _ROW, _PAIR, _ONE = _Ones((2, 4)), _Ones((4,)), _Ones((2,)), _Ones((1,))
_SQUARE, _IMAGE, _FILTERS = _Ones((2, 2)), _Ones((1, 4, 2, 2)), _Ones((4, 4, 1, 1))
_INDEX, _COLUMN, _MASK = _Ones((2,), dtypes.int64), _Ones((2, 1), dtypes.int64), _Ones((2, 4), dtypes.bool_)
_PLACES, _RATE = _Ones((2, 4), dtypes.int64), _Ones((1,), dtypes.float32)
_VOLUME, _STEPS, _FLAG = _Ones((1, 1, 2, 2, 2)), _Ones((1,), dtypes.int32), _Ones((1,), dtypes.bool_)
_MOMENTS = [_X, _X, _RATE, _X, _X, _RATE, _RATE]
_TESTED = object()  # stands for the row's dtype
_SLIDING = {"strides": [1, 1], "paddings": [0, 0]}

# Rows, with the operands and attributes of one call of their operator in `_models/operators`.
# fmt: off
_CALLS: list[tuple[str, list[Any], dict[str, Any]]] = [
    ("""abs assign bitwise_not cos elu exp flatten flatten2 flatten_contiguous_range floor gelu
     hard_sigmoid hard_swish increment isnan_v2 leaky_relu log log_softmax logical_not logsumexp mean mish
     p_norm reciprocal reduce_all reduce_any relu relu6 round rsqrt shape shape64 sigmoid sign silu sin size
     softmax softplus sqrt square squared_l2_norm swish tanh tril tril_triu triu unbind unstack argsort
     where_index fill_any_like acos atan tan diagonal empty_like fill_any""", [_X], {}),
    ("""bce_loss bitwise_and bitwise_or elementwise_add elementwise_div elementwise_floordiv elementwise_max
     elementwise_min elementwise_mod elementwise_mul elementwise_pow elementwise_sub equal expand_as_v2
     greater_equal greater_than kldiv_loss less_equal less_than log_loss logical_and logical_or logical_xor
     multiply not_equal fused_softmax_mask grad_add iou_similarity swiglu""", [_X, _X], {}),
    ("matmul matmul_v2 mul", [_SQUARE, _SQUARE], {}),
    ("bmm", [_Ones((1, 2, 2))] * 2, {}),
    ("addmm", [_SQUARE] * 3, {}),
    ("einsum", [[_SQUARE, _SQUARE]], {"equation": "ij,jk->ik"}),
    ("arg_max arg_min cumsum multinomial scale top_k top_k_v2", [_X, 1], {}),
    ("reduce_max reduce_mean reduce_min reduce_prod reduce_sum unsqueeze unsqueeze2", [_X, [1]], {}),
    ("squeeze squeeze2", [_IMAGE, [0]], {}),
    ("reshape reshape2", [_X, [8]], {}),
    ("expand_v2 tile", [_X, [2, 2, 4]], {}),
    ("transpose transpose2", [_X], {"perm": [1, 0]}),
    ("cast transfer_dtype", [_X], {"dtype": dtypes.float32}),
    ("pow", [_X], {"y": 3.0}),
    ("clip", [_X, 0, 2], {}),
    ("clip_by_norm", [_X], {"max_norm": 1.0}),
    ("norm", [_X], {"axis": 1}),
    ("where", [_MASK, _X, _X], {}),
    ("prelu", [_X, _ONE], {}),
    ("sum stack", [[_X, _X]], {}),
    ("concat", [[_X, _X], 0], {}),
    ("meshgrid", [[_ROW, _ROW]], {}),
    ("split", [_X, [1, 3], 1], {}),
    ("split_with_num", [_X, 1], {"num": 2}),
    ("flip", [_X], {"axis": [1]}),
    ("roll", [_X, [1]], {"axis": [1]}),
    ("repeat_interleave", [_X, 2], {"axis": 1}),
    ("repeat_interleave_with_tensor_index", [_X, _INDEX], {}),
    ("cumprod", [_X], {"dim": 1}),
    ("fill_diagonal_tensor", [_X, _PAIR], {}),
    ("temporal_shift", [_IMAGE], {"seg_num": 1}),
    ("unfold", [_IMAGE], {"kernel_sizes": [2, 2], "dilations": [1, 1], **_SLIDING}),
    ("affine_channel", [_IMAGE, _ROW, _ROW], {}),
    ("fused_gemm_epilogue", [_SQUARE, _X, _ROW], {"activation": "relu"}),
    ("rms_norm", [_X, _ROW], {}),
    ("conv3d", [_VOLUME, _VOLUME], {}),
    ("pool3d", [_VOLUME], {"kernel_size": [2, 2, 2], "pooling_type": "avg"}),
    ("grid_sampler", [_IMAGE, _Ones((1, 2, 2, 2))], {}),
    ("deformable_conv deformable_conv_v1", [_IMAGE, _Ones((1, 2, 2, 2)), _FILTERS, None], {}),
    ("roi_align", [_IMAGE, _X, None], {"sampling_ratio": 2}),
    ("rnn", [_Ones((1, 2, 2)), [_Ones((1, 2, 2))], [_SQUARE, _SQUARE, _PAIR, _PAIR], None],
     {"mode": "RNN_RELU"}),
    ("flash_attn", [_IMAGE, _IMAGE, _IMAGE, None, None], {}),
    ("prior_box", [_IMAGE, _IMAGE], {"min_sizes": [1.0], "variances": [1.0] * 4}),
    ("yolo_box", [_Ones((1, 6, 2, 2)), _Ones((1, 2), dtypes.int32)], {"anchors": [1, 1], "class_num": 1}),
    ("diag_v2", [_ROW], {}),
    ("slice", [_X, [1], [3]], {"axes": [1]}),
    ("strided_slice", [_X, [0], [4], [2]], {"axes": [1]}),
    ("set_value set_value_with_tensor", [_X, _SQUARE, [0], [2], [1]], {"axes": [1]}),
    ("pad", [_X, 0], {"paddings": [1, 1, 1, 1]}),
    ("pad3d", [_VOLUME, [1] * 6], {}),
    ("pixel_shuffle", [_IMAGE], {"upscale_factor": 2}),
    ("gather", [_X, _INDEX, 0], {}),
    ("index_select", [_X, _INDEX], {}),
    ("gather_nd index_sample", [_X, _COLUMN], {}),
    ("take_along_axis", [_X, _COLUMN], {"axis": 1}),
    ("put_along_axis", [_X, _PLACES, _X], {"axis": 1, "reduce": "assign"}),
    ("scatter index_add", [_X, _INDEX, _X], {}),
    ("scatter_nd_add", [_X, _COLUMN, _X], {}),
    ("index_put", [_X, [_INDEX], _X], {}),
    ("masked_select", [_X, _MASK], {}),
    ("embedding lookup_table_v2", [_INDEX, _X], {}),
    ("one_hot one_hot_v2", [_Ones((4, 1)), 3], {}),
    ("conv2d depthwise_conv2d", [_IMAGE, _FILTERS], _SLIDING),
    ("conv2d_transpose depthwise_conv2d_transpose", [_IMAGE, _FILTERS, None], _SLIDING),
    ("pool2d", [_IMAGE, [2, 2]], {"pooling_type": "avg"}),
    ("max_pool2d_with_index", [_IMAGE], {"kernel_size": [2, 2], **_SLIDING}),
    ("batch_norm", [_IMAGE, *[_ROW] * 4], {"is_test": False}),
    ("layer_norm", [_X, _ROW, _ROW], {}),
    ("instance_norm", [_IMAGE, _ROW, _ROW], {}),
    ("group_norm", [_IMAGE, _ROW, _ROW], {"groups": 2}),
    ("dropout", [_X, None, 0.5], {"is_test": False}),
    ("nearest_interp nearest_interp_v2", [_IMAGE, [3, 3], None, None],
     {"interp_method": "nearest", "align_corners": False}),
    ("bilinear_interp bilinear_interp_v2", [_IMAGE, [3, 3], None, None], {"interp_method": "bilinear"}),
    ("softmax_with_cross_entropy", [_X, _COLUMN], {}),
    ("sigmoid_cross_entropy_with_logits", [_X, _X, None], {}),
    ("huber_loss", [_X, _X], {"delta": 1.0}),
    ("nll_loss", [_X, _INDEX, None], {}),
    ("label_smooth", [_X, None], {"epsilon": 0.1}),
    ("accuracy", [_X, _PLACES, _COLUMN], {}),
    ("check_finite_and_unscale", [[_X], _RATE], {}),
    ("update_loss_scaling", [[_X], _FLAG, _RATE, _STEPS, _STEPS, False],
     {"incr_every_n_steps": 9, "decr_every_n_nan_or_inf": 2, "incr_ratio": 2.0, "decr_ratio": 0.5}),
    ("sgd", [_X, _X, _RATE, None], {}),
    ("momentum", [_X, _X, _X, _RATE, None], {"mu": 0.9}),
    ("adam", [*_MOMENTS, None, None, 0.9, 0.999, 1e-8, None], {}),
    ("adamw", [*_MOMENTS, None, None, 0.9, 0.999, 1e-8, None], {"with_decay": True}),
    ("lamb", [*_MOMENTS, None, None], {"weight_decay": 0.01}),
    ("adagrad", [_X, _X, _RATE, _X, None], {}),
    ("adadelta", [_X, _X, _RATE, _X, _X, None], {}),
    ("rmsprop", [_X, _X, _RATE, _X, _X, None, None], {}),
    ("fill", [], {"shape": [2], "value": [1, 0], "dtype": _TESTED}),
    ("randperm", [], {"n": 5, "dtype": _TESTED}),
    ("truncated_gaussian_random", [], {"shape": [5, 5], "dtype": _TESTED}),
    ("fill_constant", [[5, 5], 1], {"dtype": _TESTED}),
    ("full", [], {"shape": [5, 5], "value": 1, "dtype": _TESTED}),
    ("fill_constant_batch_size_like full_batch_size_like", [_X],
     {"shape": [1, 9], "value": 1, "dtype": _TESTED}),
    ("empty gaussian_random", [[5, 5]], {"dtype": _TESTED}),
    ("assign_value", [None, [1, 0]], {"shape": [2], "dtype": _TESTED}),
    ("uniform_random", [[5, 5], 0, 2], {"dtype": _TESTED}),
    ("randint", [[5, 5]], {"low": 0, "high": 9, "dtype": _TESTED}),
    ("range linspace", [0, 8, 2], {"dtype": _TESTED}),
    ("eye", [3, 3], {"dtype": _TESTED}),
]
# fmt: on
_BY_ROW = {row: (operands, attrs) for rows, operands, attrs in _CALLS for row in rows.split()}


@functools.cache
def _strict_card(generation: int) -> Device:
    from oarlock.devices.xpu.device import Xpu

    card = Xpu(0, generation)
    card.name, card.falls_back = "xpu", False
    return card


def _made(operand: Any, dtype: DType, tracked: bool) -> Any:
    if isinstance(operand, _Ones):
        tensor = tensor_from_array(np.ones(operand.shape, (operand.dtype or dtype).numpy))
        tensor.stop_gradient = not tracked or operand.dtype is not None
        return tensor
    return [_made(x, dtype, tracked) for x in operand] if isinstance(operand, list) else operand


def _runs(row: str, dtype: DType) -> bool:
    from oarlock.paddle._opset import (
        operators,  # noqa: F401
        schema,
    )

    forward = row.removesuffix("_grad")
    spelling, backward = schema.find(forward, legacy=True) or schema.find(forward), forward != row
    if spelling is None or forward not in _BY_ROW or (backward and not dtype.differentiable):
        return False
    operands, attrs = _BY_ROW[forward]
    given = _made(operands, dtype, backward)
    try:
        results = spelling.function(*given, **{k: dtype if x is _TESTED else x for k, x in attrs.items()})
        if backward:
            outputs, inputs = (
                [x for x in leaves(nest) if isinstance(x, Tensor) and x._tracked] for nest in (results, given)
            )
            grad(outputs, inputs, allow_unused=True)
    except (UnsupportedError, TypeError):  # the card lacks a part of it, or Oarlock lacks the dtype
        return False
    return True


def names(generation: int) -> list[str]:
    return list(published(generation))


@functools.cache
def running(row: str, generation: int) -> list[DType]:
    kept = generator.default.state
    try:
        with state.isolated(), state.on(_strict_card(generation)), state.grad_mode(True):
            listed = [dtypes.BY_NAME[name] for name in published(generation).get(row, ())]
            return [dtype for dtype in listed if _runs(row, dtype)]
    finally:
        generator.default.state = kept
