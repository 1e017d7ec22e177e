"""What the optimizers of `fleet` share."""

from __future__ import annotations

from typing import Any


class WrappedOptimizer:
    """Its attributes are those of the optimizer that it holds. A wrapper's own go in `vars(self)`."""

    _inner_opt: Any

    def __init__(self, optimizer: Any) -> None:
        vars(self)["_inner_opt"] = optimizer

    def __getattr__(self, name: str) -> Any:
        if name == "_inner_opt":  # of a copy that is being made
            raise AttributeError(name)
        return getattr(self._inner_opt, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner_opt, name, value)
