"""The names of `paddle.jit`, and switches that programs import from here."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._marking import (
    ProgramTranslator,
    StaticFunction,
    ignore_module,
    not_to_static,
    to_static,
)
from oarlock.paddle.jit._saving import save
from oarlock.paddle.jit.translated_layer import TranslatedLayer, load

__all__ = [
    "ProgramTranslator", "StaticFunction", "TranslatedLayer", "ignore_module", "load", "not_to_static",
    "save", "set_dynamic_shape", "sot_mode_guard", "to_static",
]  # fmt: skip


def set_dynamic_shape(variable: Tensor, shape_list: Sequence[int]) -> None:
    """Says that a tensor's sizes will change in a loop. An export finds that out by itself."""


def sot_mode_guard(value: bool) -> contextlib.AbstractContextManager[None]:
    """Has no effect: it chooses between Paddle's two translators, and a marked function runs as it is."""
    return contextlib.nullcontext()


__getattr__ = attribute_reader(__name__)
