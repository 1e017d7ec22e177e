"""All that rewritten code calls."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from oarlock.graph import Dim
from oarlock.paddle.jit._rewrite import functions, iterables, regions
from oarlock.paddle.jit._rewrite.builtins import REPLACED
from oarlock.paddle.jit._rewrite.iterables import (
    Items,
    comprehension,
    filtered,
    for_,
    item,
    keep_if,
    unpacked,
)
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
from oarlock.paddle.jit._rewrite.regions import Block, Guard, Truth, branch, exception, export, not_
from oarlock.paddle.jit._rewrite.unusable import ABSENT, Partial, followed, like, usable
from oarlock.runtime.capture.lists import TensorList

__all__ = [
    "Guard", "and_", "arithmetic", "both", "branch", "callee", "compare", "comprehension", "current",
    "either", "exception", "filtered", "for_", "Items", "item", "keep_if", "not_", "nothing", "or_",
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


def _extend(target: list[Any], items: Any, /) -> None:
    (iterables.extend if iterables.has_unknown_length(items) else list.extend)(target, items)


def callee(function: Any) -> Any:
    """What is called in a function's place."""
    if id(function) in REPLACED:
        return REPLACED[id(function)]
    if function is map:
        return lambda mapped, /, *args, **keywords: map(callee(mapped), *args, **keywords)
    if type(function) is BuiltinMethodType and isinstance(owner := function.__self__, dict):
        method = getattr(type(owner), function.__name__, None)
        return functools.partial(REPLACED[id(method)], owner) if id(method) in REPLACED else function
    if (
        type(function) is BuiltinMethodType
        and type(function.__self__) is list
        and function.__name__ == "extend"
    ):
        return functools.partial(_extend, function.__self__)
    if type(function) is MethodType and id(function.__func__) in REPLACED:
        return functools.partial(REPLACED[id(function.__func__)], function.__self__)
    if type(function) in (FunctionType, MethodType) and is_ours(function):
        return functools.partial(_call_paddle, function)
    return rewritten(function)


def arithmetic(a: Any, operation: str, b: Any, prefix: str = "") -> Any:
    """With the prefix "i", it is an augmented assignment's."""
    if operation == "Add" and any(issubclass(type(x), TensorList) for x in (a, b)):
        if not (prefix and type(a) in (list, TensorList)):
            a = like(type(a), a if isinstance(a, TensorList) else iterables.joined(a))
        iterables.extend(a, b)
        return followed(a)
    result = getattr(operator, f"__{prefix}{ARITHMETIC[operation]}__")(*as_python_computes(a, operation, b))
    if type(result) is Dim and result is not a and result is not b:
        export.computed[id(result)] = result
    return result


def while_(test: Callable[[], Truth], body: Block, stop: Callable[[], Truth], dead: Block) -> None:
    def turn() -> Truth:
        body()
        return both(not_(stop()), test)

    export.asks_for_unknowns = False
    try:
        going = test()
    finally:
        export.asks_for_unknowns = True
    while going is True:
        going = turn()
    regions.loop(going, turn, dead)


def nothing() -> Any:
    """A function's result before it has one."""
    return ABSENT


def returned(result: Any) -> Any:
    """Every path that gets here has returned, so the result needs no check."""
    return result.value if type(result) is Partial else None if result is ABSENT else result
