"""How long a call takes in the direct tier, and to compile. They were fitted on one Zen 5 core."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.graph import Node
from oarlock.ops import convolution
from oarlock.ops.attention import flash_attention
from oarlock.ops.autodiff import forward_of

CALL, WORK = 0.8e-6, 0.15e-9  # seconds for one kernel's call, and for a unit of its work

LOADING = 0.03  # one kernel that takes all sizes as arguments
COMPILING = 0.35  # any graph, with the start of a process
COMPILING_EACH = 0.22e-3  # each kernel's share of the compiler's stages
# Machine code, which equal calls share: for a kernel, a convolution, and one that may use Winograd's method.
_CODE, _CONVOLUTION, _WINOGRAD = 0.8e-3, 0.02, 0.115
_ATTENTION = 0.08

_CONVOLUTIONS = (convolution.conv2d, convolution.conv2d_transpose, convolution.conv2d_filter)


def _code_seconds(node: Node) -> float:
    if forward_of(node.op) is flash_attention:
        return _ATTENTION
    if node.op not in _CONVOLUTIONS:
        return _CODE
    window = (node.attrs.get("filters") or node.operands[1].shape)[2:]
    is_plain = node.attrs["groups"] == 1 and node.attrs["strides"] == (1, 1)
    return _WINOGRAD if is_plain and window == (3, 3) else _CONVOLUTION


def code_seconds(kernels: Sequence[Node]) -> float:
    return sum(map(_code_seconds, kernels))
