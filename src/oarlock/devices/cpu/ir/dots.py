"""Dot-product instructions, which add several products of narrow numbers to each 32-bit lane."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.graph import DType
from oarlock.graph.dtypes import bfloat16, float32, int8, int16, int32

WORD_BYTES = 4


class Dot(NamedTuple):
    """A lane of each operand is a *word*: the elements of `steps` neighbouring steps of the sum."""

    name: str
    operand: DType
    total: DType
    bias: int = 0  # what it needs added to its first operand, to make that unsigned

    def __str__(self) -> str:
        return self.name

    @property
    def steps(self) -> int:
        return WORD_BYTES // self.operand.itemsize


BFLOAT16_PAIRS = Dot("vdpbf16ps", bfloat16, float32)
VNNI = Dot("vpdpbusd", int8, int32, bias=128)
# Without VNNI, x86's instruction for bytes saturates its sums. So bytes are stored in 16 bits, for this one.
INT16_PAIRS = Dot("pmaddwd", int16, int32)
ARM_BYTES = Dot("sdot", int8, int32)
