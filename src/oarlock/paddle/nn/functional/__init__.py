"""The layers as plain functions."""

from oarlock.paddle._missing import attribute_reader, public_names
from oarlock.paddle.nn.functional.activation import *
from oarlock.paddle.nn.functional.adaptive_pooling import *
from oarlock.paddle.nn.functional.attention import *
from oarlock.paddle.nn.functional.common import *
from oarlock.paddle.nn.functional.conv import *
from oarlock.paddle.nn.functional.distance import *
from oarlock.paddle.nn.functional.flash_attention import (  # noqa: F401
    flash_attn_qkvpacked,
    flash_attn_varlen_qkvpacked,
    flashmask_attention,
    sdp_kernel,
)
from oarlock.paddle.nn.functional.loss import *
from oarlock.paddle.nn.functional.many_classes import *
from oarlock.paddle.nn.functional.margin_loss import *
from oarlock.paddle.nn.functional.norm import *
from oarlock.paddle.nn.functional.padding import *
from oarlock.paddle.nn.functional.pooling import *
from oarlock.paddle.nn.functional.resize import *
from oarlock.paddle.nn.functional.sequence import *
from oarlock.paddle.nn.functional.unpooling import *
from oarlock.paddle.nn.functional.vision import *

__all__ = public_names(globals())

__getattr__ = attribute_reader(__name__)
