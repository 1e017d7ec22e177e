"""Quicker forms of the operators whose sizes depend on the data. Each has its reference's signature."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.graph import Op

KERNELS: dict[Op, Callable[..., Any]] = {}
