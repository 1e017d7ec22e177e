"""Gives the rewritten form of anything that can be called."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from oarlock.paddle.jit._rewrite import sources
from oarlock.paddle.jit._rewrite.ownership import is_users
from oarlock.paddle.jit._rewrite.regions import export

left_alone: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()  # by `not_to_static`
ignored_modules: set[str] = set()  # with the modules inside them


def _is_ignored(function: FunctionType) -> bool:
    module = f"{function.__globals__.get('__name__')}."
    return function in left_alone or any(module.startswith(f"{name}.") for name in ignored_modules)


def _twin(function: FunctionType, code: CodeType, replaced: dict[str, CellType]) -> FunctionType:
    """It shares the function's globals, and its closure but for the `replaced` variables."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ())) | replaced
    closure = tuple(cells.get(name, CellType()) for name in code.co_freevars)
    twin = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _unwrapped(wrapper: FunctionType, calls: ModuleType) -> FunctionType:
    """A library's decorator, such as `no_grad`, around the rewritten form of what it decorates."""
    inner = vars(wrapper).get("__wrapped__")
    if inner is None or (new := rewritten(inner, calls)) is inner:
        return wrapper
    cells = zip(wrapper.__code__.co_freevars, wrapper.__closure__ or ())
    holders = [name for name, cell in cells if cell != CellType() and cell.cell_contents is inner]
    return _twin(wrapper, wrapper.__code__, dict.fromkeys(holders, CellType(new)))


def rewritten(function: Any, calls: ModuleType) -> Any:
    """It is the same object unless the user's own Python lies behind it."""
    kind = type(function)
    if kind is MethodType:
        new = rewritten(function.__func__, calls)
        return function if new is function.__func__ else MethodType(new, function.__self__)
    if kind is functools.partial:
        return functools.partial(rewritten(function.func, calls), *function.args, **function.keywords)
    if kind is not FunctionType:
        call = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
        is_changed = type(call) is FunctionType and (new := rewritten(call, calls)) is not call
        return MethodType(new, function) if is_changed else function
    if not is_users(function.__globals__):
        return function if function in left_alone else _unwrapped(function, calls)
    for snapshot in export.snapshots:
        snapshot.watch_globals(function)
    code = None if _is_ignored(function) else sources.rewritten_code(function, calls)
    if code is None:
        export.not_rewritten[function.__code__] = (
            "it is marked to be left alone"
            if _is_ignored(function)
            else "its source is missing or has changed"
        )
    return function if code is None or code is function.__code__ else _twin(function, code, {})
