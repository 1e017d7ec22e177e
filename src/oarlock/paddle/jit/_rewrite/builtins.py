"""What rewritten code calls in place of built-in functions. On Python's values, each is the built-in one."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from oarlock.graph import Dim
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._rewrite import iterables, numbers
from oarlock.paddle.jit._rewrite.iterables import Counted, counted, has_unknown_length
from oarlock.paddle.jit._rewrite.numbers import Number, is_unknown, kind_of, number
from oarlock.paddle.jit._rewrite.operators import (
    any_of,
    compare,
    is_unsettled_key,
    looked_up,
    truth,
    with_fixed_keys,
)
from oarlock.paddle.jit._rewrite.regions import branch, not_
from oarlock.paddle.jit._rewrite.unusable import ABSENT, Partial, TensorTuple, Unusable, like, usable
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.capture.lists import TensorList

Function = Callable[..., Any]
REPLACED: dict[int, Function] = {}  # by the id of the built-in function, or of a method's function


def _is_special(x: Any) -> bool:
    if isinstance(x, Unusable):
        return False
    return is_unknown(x) or has_unknown_length(x) or isinstance(x, TensorList | Number)


def _always_for(*originals: Function) -> Callable[[Function], Function]:
    """The function gets the one that it replaces, and then the arguments."""

    def register(function: Function) -> Function:
        REPLACED.update({id(original): functools.partial(function, original) for original in originals})
        return function

    return register


def _for(*originals: Function) -> Callable[[Function], Function]:
    """The same, but only where a positional argument depends on the data."""

    def register(function: Function) -> Function:
        def chosen(original: Function, /, *args: Any, **keywords: Any) -> Any:
            is_needed = any(map(_is_special, args))
            return function(original, *args, **keywords) if is_needed else original(*args, **keywords)

        return _always_for(*originals)(chosen)

    return register


@_for(range)
def _range(original: Function, *bounds: Any) -> Any:
    if not any(map(is_unknown, bounds)) or any(
        isinstance(x, Tensor) and x.dtype.differentiable for x in bounds
    ):
        return original(*bounds)
    start, stop, *step = [
        _int(int, x) if is_unknown(x) else operator.index(x) for x in (0, *bounds)[len(bounds) > 1 :]
    ]
    return iterables.counted_range(start, stop, *step or [1])


@_always_for(len)
def _len(original: Function, items: Any) -> Any:
    return counted(items).length if has_unknown_length(items) else original(with_fixed_keys(items))


@_for(enumerate)
def _enumerate(original: Function, items: Any, start: Any = 0) -> Any:
    if not has_unknown_length(items):
        return ((start + position, x) for position, x in original(items))
    at = (items := counted(items)).at
    return Counted(items.length, lambda position: (start + position, at(position)), items.most)


@_for(zip)
def _zip(original: Function, *sequences: Any, strict: bool = False) -> Any:
    if not any(map(has_unknown_length, sequences)):
        return original(*sequences, strict=strict)
    members = list(map(counted, sequences))
    lengths, ats = [x.length for x in members if x.length is not None], [x.at for x in members]
    if strict:
        iterables.require(
            not_(any_of(compare(n, "NotEq", lengths[0]) for n in lengths)), "zip: the lengths differ"
        )
    length = functools.reduce(functools.partial(iterables.extreme, "Lt"), lengths)
    most = min((x.most for x in members if x.most is not None), default=None)
    return Counted(length, lambda position: tuple(at(position) for at in ats), most)


@_for(reversed)
def _reversed(original: Function, items: Any) -> Any:
    if not has_unknown_length(items):
        return original(items)
    length, at = (items := counted(items)).length, items.at
    return Counted(length, lambda position: at(length - 1 - position))


@_for(list, tuple)
def _list(original: type, items: Any) -> Any:
    return like(original, iterables.joined(items)) if has_unknown_length(items) else original(items)


@_for(int, float)
def _int(original: Function, x: Any, *more: Any) -> Any:
    if not is_unknown(x):
        return original(x, *more)
    return x if isinstance(x, Dim) and original is int else number(x, original.__name__)


@_for(bool)
def _bool(_: Function, x: Any) -> Any:
    return truth(x)


@_for(Tensor.item)
def _item(original: Function, x: Tensor, *index: int) -> Any:
    if not is_unknown(x):
        return original(x, *index)
    return number(x.reshape([-1])[index[0]] if len(index) == 1 else x[index])


@_for(Tensor.numpy)
def _numpy(original: Function, x: Tensor) -> Any:
    return iterables.elements(x.detach().clone()) if is_unknown(x) else original(x)


@_for(math.floor, math.ceil, math.trunc, round)
def _whole(original: Function, x: Any, *digits: Any) -> Any:
    if not is_unknown(x) or digits:
        return original(x, *digits)
    return x if kind_of(x) == "int" else number(getattr(number(x, "float"), original.__name__)(), "int")


@_for(math.sqrt, math.exp, math.log, math.log2, math.log10, math.sin, math.cos, math.tanh)
def _real(original: Function, x: Any, *base: Any) -> Any:
    if base:
        return REPLACED[id(math.log)](x) / REPLACED[id(math.log)](*base)
    return number(getattr(number(x, "float"), original.__name__)())


@_for(divmod)
def _divmod(_: Function, a: Any, b: Any) -> Any:
    return a // b, a % b


@_always_for(min, max)
def _extreme(original: Function, *args: Any, **keywords: Any) -> Any:
    if len(args) == 1 and isinstance(args[0], Iterator) and not keywords:
        args = (list(args[0]),)
    items = args[0] if len(args) == 1 else args
    if has_unknown_length(items) and isinstance(items, Tensor | TensorList) and not keywords:
        items = items.joined(0, True) if isinstance(items, TensorList) else items
    if isinstance(items, Tensor) and is_unknown(items) and items.ndim == 1 and not keywords:
        return getattr(items, original.__name__)()
    if keywords or not isinstance(items, list | tuple) or not any(map(_is_special, items)):
        return original(*args, **keywords)
    return functools.reduce(functools.partial(iterables.extreme, "Lt" if original is min else "Gt"), items)


@_for(sum)
def _sum(original: Function, items: Any, /, start: Any = 0) -> Any:
    if not has_unknown_length(items):
        return original(items, start)

    def add(x: Any) -> None:
        nonlocal start
        start = start + x

    iterables.for_(items, add, lambda: False, None)
    return start


@_always_for(any, all)
def _any(original: Function, items: Any) -> Any:
    def is_decisive(x: Any) -> Any:
        return truth(x) if original is any else not_(truth(x))

    found: Any = False

    def look(x: Any) -> None:
        nonlocal found
        found = is_decisive(x)

    if has_unknown_length(items):
        iterables.for_(items, look, lambda: found, None)
    else:
        found = any_of(map(is_decisive, items))
    return found if original is any else not_(found)


def _python_type(x: Any) -> type:
    """The type that eager code would have there."""
    if isinstance(x, Dim | Number):
        return numbers.TYPES[kind_of(x) or ""]
    return {TensorList: list, TensorTuple: tuple}.get(type(x), type(x))


@_for(isinstance)
def _isinstance(original: Function, x: Any, kinds: Any) -> Any:
    return original(x, kinds) if _python_type(x) is type(x) else issubclass(_python_type(x), kinds)


@_always_for(type)
def _type(original: Function, *args: Any, **keywords: Any) -> Any:
    return _python_type(usable(args[0])) if len(args) == 1 else original(*args, **keywords)


@_always_for(hasattr)
def _hasattr(_: Function, thing: Any, name: str) -> Any:
    found = getattr(thing, name, ABSENT)
    return found.defined if type(found) is Partial else found is not ABSENT


@_always_for(getattr)
def _getattr(original: Function, thing: Any, name: str, *default: Any) -> Any:
    found = original(thing, name, *default)
    if type(found) is not Partial or not default:
        return found
    value = found.value
    return branch(found.defined, lambda: value, lambda: default[0])


@_always_for(dict.get, dict.pop, dict.setdefault)
def _or_default(original: Function, mapping: dict[Any, Any], key: Any, *default: Any) -> Any:
    if not is_unsettled_key(mapping, key):
        return original(mapping, key, *default)
    if original is dict.pop and not default:
        found = iterables.item(mapping, key)
    else:
        found = looked_up(mapping, key, lambda: default[0] if default else None)
    if original is dict.pop:
        mapping.pop(key)  # which fails for a key that only the data can find
    if original is dict.setdefault:
        mapping[key] = found
    return found


@_for(to_tensor)
def _to_tensor(original: Function, data: Any, *args: Any, **keywords: Any) -> Any:
    is_list = isinstance(data, TensorList)
    return original(stack(data) if is_list else numbers.alone(data), *args, **keywords)


@_for(print)
def _print(original: Function, *args: Any, **keywords: Any) -> None:
    original(*(numbers.alone(x) if type(x) is Number else x for x in args), **keywords)


REPLACED[id(TensorList.append)] = iterables.append
REPLACED[id(TensorList.extend)] = iterables.extend
