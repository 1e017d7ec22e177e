"""The logger that `fleet`'s users write to."""

from __future__ import annotations

import logging

from oarlock.paddle._core.missing import attribute_reader

logger = logging.getLogger("paddle.distributed.fleet")

__getattr__ = attribute_reader(__name__)
