"""Checks of what is installed, and marks on what is going away."""

from __future__ import annotations

import functools
import importlib
import re
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from oarlock.paddle.version import full_version

__all__ = ["deprecated", "require_version", "run_check", "try_import"]


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """The module, or an `ImportError` that says how to get it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"this needs the module {module_name}; install it with pip") from error


def _numbers(version: str) -> list[int]:
    if not isinstance(version, str) or not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ValueError(f"require_version: {version!r} is not a version such as '2.6.0'")
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raises unless the version of Paddle whose API this is lies in that range."""
    if not _numbers(min_version) <= _numbers(full_version) <= _numbers(max_version or full_version):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or later"
        raise RuntimeError(f"this program needs Paddle {wanted}, but Oarlock has the API of {full_version}")


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator. At level 0 it only adds to the docstring; at 1 a call warns, and at 2 it raises."""

    def mark(function: Callable[..., Any]) -> Callable[..., Any]:
        parts = [f"{function.__name__} is deprecated", since and f" since {since}", reason and f": {reason}"]
        text = "".join([*parts, ".", update_to and f" Use {update_to}."])

        @functools.wraps(function)
        def marked(*args: Any, **kwargs: Any) -> Any:
            if level > 1:
                raise RuntimeError(text)
            if level:
                warnings.warn(text, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        marked.__doc__ = f"{text}\n\n{function.__doc__ or ''}"
        return marked

    return mark


def run_check() -> None:
    """Trains a tiny layer on the current device, and says so if that works."""
    from oarlock import paddle

    with paddle.base.dygraph.guard(), paddle.enable_grad():
        layer, x = paddle.nn.Linear(4, 1, paddle.nn.initializer.Constant(1)), paddle.ones([2, 4])
        layer(x).mean().backward()
        paddle.optimizer.SGD(0.5, layer.parameters()).step()
        if (found := layer(x).tolist()) != [[1.5], [1.5]]:
            raise RuntimeError(f"run_check: {paddle.get_device()} computed {found}, where each must be 1.5")
    print(f"Oarlock works on {paddle.get_device()}.")
