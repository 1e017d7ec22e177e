"""Paddle's requests to search for the best kernels, layouts and number of workers."""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import Any

from oarlock.paddle._core.flags import set_flags
from oarlock.paddle._core.missing import attribute_reader

__all__ = ["set_config"]

_FLAGS = {"kernel": "FLAGS_use_autotune", "layout": "FLAGS_use_layout_autotune", "dataloader": None}


def set_config(config: dict[str, Any] | str | None = None) -> None:
    """Only sets Paddle's flags, from a dict or a JSON file. Oarlock always chooses kernels and layouts."""
    given = json.loads(Path(config).read_text("utf-8")) if isinstance(config, str) else config
    for part, flag in _FLAGS.items():
        enable = True if given is None else given.get(part, {}).get("enable")
        if not isinstance(enable, bool | None):
            warnings.warn(f"set_config: {part}'s enable is left out, as it is not a bool", stacklevel=2)
        elif flag and enable is not None:
            set_flags({flag: enable})


__getattr__ = attribute_reader(__name__)
