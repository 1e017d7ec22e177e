"""The executor and its scopes, under their older names."""

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.static import Executor, Scope, global_scope, scope_guard

__all__ = ["Executor", "global_scope", "scope_guard"]


def _fetch_var(name: str, scope: Scope | None = None, return_numpy: bool = True) -> Any:
    """What the scope holds under that name."""
    held = (scope or global_scope())._get(name)
    return held.numpy() if return_numpy else held.get_tensor()


__getattr__ = attribute_reader(__name__)
