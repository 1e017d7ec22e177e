"""Cutting a model and its optimizer by a plan, over a job of one rank, whose share is the whole."""

from __future__ import annotations

from typing import Any, TypeVar

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet._model_group import checked_group

_T = TypeVar("_T")

has_parallelized_model = False


def parallelize_model(model: _T, mesh: Any = None, config: Any = None) -> _T:
    """The model, with each rank holding the share that `config` gives it."""
    global has_parallelized_model
    checked_group("parallelize_model", None)
    has_parallelized_model = True
    return model


def parallelize_optimizer(optimizer: _T, mesh: Any = None, config: Any = None) -> _T:
    """The optimizer, with each rank holding the state that `config` gives it."""
    checked_group("parallelize_optimizer", None)
    return optimizer


__getattr__ = attribute_reader(__name__)
