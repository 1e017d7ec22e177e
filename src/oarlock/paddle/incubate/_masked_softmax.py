"""The softmax of attention scores under a mask."""

from __future__ import annotations

import math

from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import converted, widened
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.activation import softmax
from oarlock.paddle.tensor.creation import arange
from oarlock.runtime.tensor.placement import follows_inputs


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: Name = None) -> Tensor:
    """`softmax(x + mask)` over the keys of `[batch, heads, queries, keys]`. The mask has one head."""
    shape_of("softmax_mask_fuse", x, 4)
    wide = widened(x)
    return converted(softmax(wide + converted(mask, wide.dtype)), x.dtype)


@follows_inputs
def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """The softmax of `[batch, heads, queries, keys]` scores, in which query `i` sees keys 0 to `i`."""
    _, _, queries, keys = shape_of("softmax_mask_fuse_upper_triangle", x, 4)
    return softmax(x.masked_fill(arange(queries)[:, None] < arange(keys), -math.inf))
