"""A logger for training scripts."""

from __future__ import annotations

import logging
import sys
from pathlib import Path

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed import get_rank

__all__ = ["setup_logger"]


def setup_logger(
    output: str | None = None, name: str = "hapi", log_level: int = logging.INFO
) -> logging.Logger:
    """It prints on rank 0. `output` is a `.txt` or `.log` file, or a folder, and other ranks add a suffix."""
    logger, rank = logging.getLogger(name), get_rank()
    logger.setLevel(log_level)
    logger.propagate = False
    handlers: list[logging.Handler] = [] if rank or logger.handlers else [logging.StreamHandler(sys.stdout)]
    if output is not None:
        path = Path(output) if output.endswith((".txt", ".log")) else Path(output, "log.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        handlers.append(logging.FileHandler(f"{path}.rank{rank}" if rank else path, encoding="utf-8"))
    for handler in handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s - %(name)s - %(levelname)s - %(message)s"))
        logger.addHandler(handler)
    return logger


__getattr__ = attribute_reader(__name__)
