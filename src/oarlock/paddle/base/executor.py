"""The executor and its scopes, under their older names."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.static import Executor, global_scope, scope_guard

__all__ = ["Executor", "global_scope", "scope_guard"]

__getattr__ = attribute_reader(__name__)
