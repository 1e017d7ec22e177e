"""Lists of places."""

from __future__ import annotations

import os
from collections.abc import Sequence

from oarlock.paddle._place import CPUPlace, CUDAPlace, Place, XPUPlace, card_at


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """That many places, by default one."""
    return [CPUPlace() for _ in range(device_count or 1)]


def _cards(name: str, device_ids: int | Sequence[int] | None) -> Sequence[int]:
    if device_ids is not None:
        return [device_ids] if isinstance(device_ids, int) else device_ids
    selected = os.environ.get(f"FLAGS_selected_{name}s", "").replace(",", " ").split()
    return [*map(int, selected)] or range(card_at(name, None).count())


def cuda_places(device_ids: int | Sequence[int] | None = None) -> list[Place]:
    """Those GPUs, by default those of `FLAGS_selected_gpus`, or else all."""
    return [*map(CUDAPlace, _cards("gpu", device_ids))]


def xpu_places(device_ids: int | Sequence[int] | None = None) -> list[Place]:
    """Those cards of the XPU simulator, by default those of `FLAGS_selected_xpus`, or else all."""
    return [*map(XPUPlace, _cards("xpu", device_ids))]
