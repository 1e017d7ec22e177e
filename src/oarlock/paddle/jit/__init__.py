"""Exporting layers as model files, and loading those as layers."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.jit._marking import (
    enable_to_static,
    ignore_module,
    not_to_static,
    set_code_level,
    set_verbosity,
    to_static,
)
from oarlock.paddle.jit._saving import save
from oarlock.paddle.jit.translated_layer import TranslatedLayer, load

__all__ = [
    "TranslatedLayer", "enable_to_static", "ignore_module", "load", "not_to_static", "save", "set_code_level",
    "set_verbosity", "to_static",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
