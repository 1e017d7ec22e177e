"""Whether this thread records steps for gradients."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any

from oarlock.runtime.tensor.state import grad_mode, thread


class _Outer(threading.local):
    """The modes to go back to. They are the thread's, since one guard may be used by several."""

    def __init__(self) -> None:
        self.modes: list[bool] = []


_outer = _Outer()


class _Mode:
    """A block or a decorator. A generator has the mode only while it runs."""

    _mode: bool

    def __new__(cls, func: Any = None, **keywords: Any) -> Any:
        guard = super().__new__(cls)
        return guard(func) if callable(func) else guard

    def __init__(self, func: None = None) -> None:
        pass

    def __enter__(self) -> None:
        _outer.modes.append(thread.grad_enabled)
        thread.grad_enabled = self._mode

    def __exit__(self, *error: object) -> None:
        thread.grad_enabled = _outer.modes.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def plain(*args: Any, **keywords: Any) -> Any:
            with grad_mode(self._mode):
                return function(*args, **keywords)

        def stepwise(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            steps = function(*args, **keywords)
            resume, given = steps.send, None
            while True:
                try:
                    with grad_mode(self._mode):
                        item = resume(given)
                except StopIteration as end:
                    return end.value
                try:
                    resume, given = steps.send, (yield item)
                except BaseException as error:
                    resume, given = steps.throw, error

        wrapper: Any = functools.wraps(function)(stepwise if inspect.isgeneratorfunction(function) else plain)
        if inspect.isfunction(function):  # `getfullargspec` does not look behind a wrapper
            wrapper.__signature__ = inspect.signature(function)
        return wrapper  # type: ignore[no-any-return]


class no_grad(_Mode):
    """Records nothing for gradients, in a block or a decorated function."""

    _mode = False


class enable_grad(_Mode):
    """Records for gradients again, inside `no_grad`."""

    _mode = True


class set_grad_enabled(_Mode):
    """Sets the mode at once. As a block or a decorator, it sets the mode only inside."""

    def __init__(self, mode: bool) -> None:
        self._mode = bool(mode)
        self._before: bool | None = thread.grad_enabled
        thread.grad_enabled = self._mode

    def _undo(self) -> None:
        if self._before is not None:
            thread.grad_enabled, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self._undo()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether this thread records steps for gradients."""
    return thread.grad_enabled
