"""Quicker forms of the operators whose sizes depend on the data. Each has its reference's signature."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.devices.cpu.direct.suppression import QuickSuppression
from oarlock.graph import Op
from oarlock.ops import detection

_QUICK = QuickSuppression()

KERNELS: dict[Op, Callable[..., Any]] = {
    detection.nms: _QUICK.nms,
    detection.multiclass_nms3: _QUICK.multiclass_nms3,
    detection.matrix_nms: _QUICK.matrix_nms,
    detection.generate_proposals: _QUICK.generate_proposals,
}
