"""Printing tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import dtypes
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.host_constants import HostConstant
from oarlock.runtime.tensor.tracing import Traced

_MARGIN = " " * len("Tensor(")
_options: dict[str, Any] = {
    "precision": 8,
    "threshold": 1000,
    "edgeitems": 3,
    "sci_mode": False,
    "linewidth": 80,
}


@api(method=False)
def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Sets how tensors print.

    Past `threshold` elements, only `edgeitems` are shown at each end of an axis.
    """
    given = zip(_options, (precision, threshold, edgeitems, sci_mode, linewidth))
    _options.update({key: value for key, value in given if value is not None})


def _number(value: Any) -> str:
    if not isinstance(value, np.floating):
        return str(value)
    if _options["sci_mode"]:
        return f"{value:.{_options['precision']}e}"
    return f"{value:.0f}." if value.is_integer() else f"{value:.{_options['precision']}f}"


def _text(x: Tensor) -> str:
    value = value_of(x)
    if isinstance(value, Traced) or (isinstance(value, HostConstant) and value.symbolic):
        return f"Value(name={x.name}, shape={list(x._shape)}, dtype={x.dtype.name})"
    array = value.to_numpy().astype(
        np.float32 if x.dtype in (*dtypes.HALVES, *dtypes.FLOAT8) else x.dtype.numpy
    )
    shown: list[str] = []

    def lay_out(element: Any) -> str:
        return np.array2string(
            array, _options["linewidth"], separator=", ", prefix=_MARGIN, formatter={"all": element},
            threshold=_options["threshold"], edgeitems=_options["edgeitems"],
        )  # fmt: skip

    def measure(value: Any) -> str:
        shown.append(_number(value))
        return shown[-1]

    lay_out(measure)
    width = max(map(len, shown), default=0)
    head = f"shape={list(x._shape)}, dtype={x.dtype.name}, place={x.place}, stop_gradient={x.stop_gradient}"
    body = lay_out(lambda value: _number(value).ljust(width))
    return "Parameter containing:\n" * x._is_parameter + f"Tensor({head},\n{_MARGIN}{body})"


Tensor.__repr__ = _text  # type: ignore[method-assign, assignment]
