"""All that rewritten code calls."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from oarlock.graph.location import user_line
from oarlock.graph.sizes import UnknownSizeError
from oarlock.paddle.jit._rewrite import functions, iterables, regions
from oarlock.paddle.jit._rewrite.builtins import REPLACED
from oarlock.paddle.jit._rewrite.iterables import comprehension, filtered, for_, item, keep_if, unpacked
from oarlock.paddle.jit._rewrite.numbers import Number, alone
from oarlock.paddle.jit._rewrite.operators import (
    ARITHMETIC,
    and_,
    as_python_computes,
    both,
    compare,
    current,
    either,
    or_,
    truth,
)
from oarlock.paddle.jit._rewrite.ownership import is_ours
from oarlock.paddle.jit._rewrite.regions import Block, Guard, Truth, branch, export, not_
from oarlock.paddle.jit._rewrite.unusable import ABSENT, Partial, usable
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor.tracing import UntraceableError

__all__ = [
    "Guard", "and_", "arithmetic", "both", "branch", "callee", "compare", "comprehension", "current",
    "either", "exception", "filtered", "for_", "in_place", "item", "keep_if", "not_", "nothing", "or_",
    "returned", "truth", "unpacked", "usable", "while_",
]  # fmt: skip


def rewritten(function: Any) -> Any:
    return functions.rewritten(function, sys.modules[__name__])


def _for_paddle(x: Any) -> Any:
    """Paddle's functions give a Python float the default dtype."""
    if type(x) in (list, tuple) and any(type(part) is Number for part in x):
        return type(x)(map(_for_paddle, x))
    return alone(x) if type(x) is Number else x


def _call_paddle(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    return function(*map(_for_paddle, args), **{name: _for_paddle(x) for name, x in keywords.items()})


def callee(function: Any) -> Any:
    """What is called in a function's place."""
    if id(function) in REPLACED:
        return REPLACED[id(function)]
    if function is map:
        return lambda mapped, /, *args, **keywords: map(callee(mapped), *args, **keywords)
    if type(function) is BuiltinMethodType and type(function.__self__) is dict and function.__name__ == "get":
        return functools.partial(REPLACED[id(dict.get)], function.__self__)
    if type(function) is MethodType and id(function.__func__) in REPLACED:
        return functools.partial(REPLACED[id(function.__func__)], function.__self__)
    if type(function) in (FunctionType, MethodType) and is_ours(function):
        return functools.partial(_call_paddle, function)
    return rewritten(function)


def arithmetic(a: Any, operation: str, b: Any) -> Any:
    if operation == "Add" and TensorList in (type(a), type(b)):
        iterables.extend(made := a.copy() if type(a) is TensorList else iterables.joined(a), b)
        return made
    return getattr(operator, f"__{ARITHMETIC[operation]}__")(*as_python_computes(a, operation, b))


def in_place(a: Any, operation: str, b: Any) -> Any:
    if operation == "Add" and type(a) is TensorList:
        iterables.extend(a, b)
        return a
    return getattr(operator, f"__i{ARITHMETIC[operation]}__")(*as_python_computes(a, operation, b))


def while_(test: Callable[[], Truth], body: Block, stop: Callable[[], Truth], dead: Block) -> None:
    def turn() -> Truth:
        body()
        return both(not_(stop()), test)

    going = test()
    while going is True:
        going = turn()
    regions.loop(going, turn, dead)


def exception(make: Block) -> Any:
    """What a `raise` raises. In a branch or a loop, that becomes a check."""
    line = user_line()
    try:
        made = make()
    except (UntraceableError, UnknownSizeError):
        if len(export.snapshots) < 2:
            raise
        made, export.failure = ValueError("its message depends on the data"), None
    made = made() if isinstance(made, type) and issubclass(made, BaseException) else made
    export.raised = made, line
    return made


def nothing() -> Any:
    """A function's result before it has one."""
    return ABSENT


def returned(result: Any) -> Any:
    """Every path that gets here has returned, so the result needs no check."""
    return result.value if type(result) is Partial else None if result is ABSENT else result
