"""The layers as plain functions."""

from oarlock.paddle._core.missing import attribute_reader, public_names, share_names
from oarlock.paddle.nn.functional._adaptive_pooling import *
from oarlock.paddle.nn.functional._attention import *
from oarlock.paddle.nn.functional._many_classes import *
from oarlock.paddle.nn.functional._margin_loss import *
from oarlock.paddle.nn.functional._padding import *
from oarlock.paddle.nn.functional._resize import *
from oarlock.paddle.nn.functional._sequence import *
from oarlock.paddle.nn.functional._unpooling import *
from oarlock.paddle.nn.functional.activation import *
from oarlock.paddle.nn.functional.common import *
from oarlock.paddle.nn.functional.conv import *
from oarlock.paddle.nn.functional.distance import *
from oarlock.paddle.nn.functional.extension import *
from oarlock.paddle.nn.functional.flash_attention import (  # noqa: F401
    flash_attn_qkvpacked,
    flash_attn_varlen_qkvpacked,
    flashmask_attention,
    sdp_kernel,
)
from oarlock.paddle.nn.functional.input import *
from oarlock.paddle.nn.functional.loss import *
from oarlock.paddle.nn.functional.norm import *
from oarlock.paddle.nn.functional.pooling import *
from oarlock.paddle.nn.functional.vision import *

__all__ = public_names(globals())
share_names(__name__, {name: globals()[name] for name in __all__})

__getattr__ = attribute_reader(__name__)
