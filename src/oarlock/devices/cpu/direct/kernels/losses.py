"""The usual cross entropy: of logits along the last axis, with one class for each row and no weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct.kernels.indexing import checked
from oarlock.devices.cpu.direct.kernels.reductions import maximum, total
from oarlock.devices.cpu.direct.table import kernel
from oarlock.graph import Array, Node, Size
from oarlock.ops import loss
from oarlock.ops.autodiff import gradient_operator


def _is_usual(node: Node) -> bool:
    attrs: Mapping[str, Any] = dict(node.attrs.get("forward") or node.attrs)
    x, label, weight = node.inputs[:3]
    is_plain = attrs["use_softmax"] and not (weight or attrs["soft_label"] or attrs["smoothing"])
    return bool(is_plain and x and label and attrs["axis"] == x.ndim - 1)


def _work(node: Node) -> Size:
    return 80_000 + 8 * node.operands[0].type.size


def _shifted_rows(x: Array) -> Any:
    rows = np.ascontiguousarray(x).reshape(-1, x.shape[-1] or 1)
    return rows - maximum(rows, axis=(1,), keepdim=True)


def _places(x: Array, label: Array, ignore_index: int) -> tuple[Array, Array, int]:
    """Each class's place in the flattened `x`, which rows are ignored, and the divisor of a mean."""
    classes = label.reshape(-1).astype(np.int64)
    ignored = classes == ignore_index
    classes[ignored] = 0
    places = checked(classes, x.shape[-1], negative=False) + np.arange(0, x.size, x.shape[-1] or 1)
    counted = len(classes) - int(np.count_nonzero(ignored))
    return places, ignored, len(classes) if ignore_index < 0 else counted or 1


@kernel(loss.cross_entropy, takes=_is_usual, halves="widened", work=_work)
def _cross_entropy(x: Array, label: Array, _: None, *, ignore_index: int, reduction: str, **__: Any) -> Any:
    (places, ignored, divisor), shifted = _places(x, label, ignore_index), _shifted_rows(x)
    picked = shifted.take(places)
    losses = np.log(total(np.exp(shifted, out=shifted), axis=(1,), keepdim=False)) - picked
    losses[ignored] = 0
    if reduction == "none":
        return losses.reshape(label.shape)
    return total(losses, axis=(0,), keepdim=False) / x.dtype.type(divisor if reduction == "mean" else 1)


@kernel(gradient_operator(loss.cross_entropy), takes=_is_usual, halves="widened", work=_work)
def _cross_entropy_grad(
    x: Array, label: Array, _: None, _loss: Any, g: Array, *, forward: Any, **__: Any
) -> Any:
    attrs = dict(forward)
    (places, ignored, divisor), shares = _places(x, label, attrs["ignore_index"]), _shifted_rows(x)
    by_row = np.empty(len(shares), x.dtype)
    by_row[:] = g.reshape(-1) / x.dtype.type(divisor if attrs["reduction"] == "mean" else 1)
    by_row[ignored] = 0
    shares *= (by_row / total(np.exp(shares, out=shares), axis=(1,), keepdim=False))[:, None]
    shares.reshape(-1)[places] -= by_row
    return shares.reshape(x.shape)
