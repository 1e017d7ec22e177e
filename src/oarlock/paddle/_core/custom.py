"""Calls the operators that plug-ins define."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Sequence
from typing import Any

from oarlock.devices import registry
from oarlock.graph import Attrs, Op
from oarlock.ops.custom import CUSTOM
from oarlock.paddle._core.call import Scalar, call_many
from oarlock.paddle._tensor import Tensor


def named(name: str) -> Op:
    """A plug-in defines its operators when it is imported, which no program may have asked for yet."""
    for plug_in in () if name in CUSTOM else registry.plug_ins():
        with contextlib.suppress(Exception):  # a broken one harms no other
            registry.class_of(plug_in)
    if name not in CUSTOM:
        raise ValueError(f"no plug-in defines an operator named {name!r}")
    return CUSTOM[name].op


def _hashable(attr: Any) -> Any:
    return tuple(map(_hashable, attr)) if isinstance(attr, list) else attr


def call_custom(op: Op, operands: Sequence[Any], attrs: Attrs) -> list[Tensor]:
    """A number among the operands takes the dtype of the first tensor."""
    if (first := next((x for x in operands if isinstance(x, Tensor)), None)) is None:
        raise TypeError(f"{op.name}: needs a Tensor among its operands")
    given = [Scalar(x, first.dtype) if isinstance(x, int | float) else x for x in operands]
    return call_many(op, *given, **{name: _hashable(attr) for name, attr in attrs.items()})


def call_by_position(op: Op, given: Sequence[Any]) -> list[Tensor]:
    names = [x.name for x in inspect.signature(op._signature).parameters.values() if x.kind is x.KEYWORD_ONLY]
    count = max(len(given) - len(names), 0)
    return call_custom(op, given[:count], dict(zip(names, given[count:])))
