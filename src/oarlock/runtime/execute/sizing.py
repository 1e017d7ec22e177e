"""Runs the operators whose sizes depend on the data, and those on lists, on the host."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.devices import Device, observation
from oarlock.devices.cpu.direct.sizing import KERNELS
from oarlock.devices.reference import Reference
from oarlock.graph import Attrs, DType, Sizing
from oarlock.ops import lists
from oarlock.ops.lists import Items

# They only pass their tensors on, so those stay on the device.
_HOLDING = (lists.new_list, lists.list_write, lists.list_pop, lists.list_read, lists.list_length)


def run(
    op: Sizing, operands: Sequence[Any], attrs: Attrs, dtypes: Sequence[DType], device: Device
) -> list[Any]:
    """From buffers and lists of them to the same. `dtypes` are those of the results."""
    if op in _HOLDING:
        return [_hold(op, [*operands], attrs, device)]

    def on_host(x: Any) -> Any:
        if isinstance(x, Items):
            return Items([item and device.read(item) for item in x.store[: x.length]], x.length)
        return x and device.read(x)

    started = time.perf_counter()
    function = op.reference if isinstance(device, Reference) else KERNELS.get(op, op.reference)
    with np.errstate(all="ignore"):
        found = function(*map(on_host, operands), **attrs)
    arrays = zip(found if isinstance(found, list | tuple) else [found], dtypes, strict=True)
    results = [device.write(np.asarray(array).astype(dtype.numpy, copy=False)) for array, dtype in arrays]
    if observation.watching:
        observation.note_kernel(f"{op.name} (direct)", time.perf_counter() - started)
    return results


def _hold(op: Sizing, operands: list[Any], attrs: Attrs, device: Device) -> Any:
    if op is lists.list_length:
        return device.write(op.reference(*operands))
    if op in (lists.list_write, lists.list_read):
        operands[-1] = device.read(operands[-1])
    for operand in operands:
        if not isinstance(operand, Items | np.ndarray):
            operand.shared = True  # the list holds it too
    return op.reference(*operands, **attrs)
