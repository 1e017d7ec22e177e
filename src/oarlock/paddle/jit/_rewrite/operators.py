"""Python's expressions, for values that may be known only when the graph runs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from oarlock.graph import Dim, sizes
from oarlock.graph.location import user_line
from oarlock.paddle._tensor import Size, Tensor
from oarlock.paddle.jit._rewrite.numbers import Number, is_unknown, kind_of, number
from oarlock.paddle.jit._rewrite.regions import Truth, branch, check, export, not_
from oarlock.paddle.jit._rewrite.unusable import ABSENT, Partial, Unusable, followed, usable
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor.tracing import UntraceableError

Later = Callable[[], Any]

_COMPARISONS = {
    "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt,
    "GtE": operator.ge,
}  # fmt: skip
ARITHMETIC = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "MatMult": "matmul", "Div": "truediv", "FloorDiv": "floordiv",
    "Mod": "mod", "Pow": "pow", "LShift": "lshift", "RShift": "rshift", "BitOr": "or", "BitXor": "xor",
    "BitAnd": "and",
}  # fmt: skip


def current(value: Any) -> Any:
    """Every value that rewritten code reads passes through here."""
    if type(value) is Partial:
        check(value.defined, f"{user_line()}: {value.reason}")
        value = value.value
    if not isinstance(value, Unusable):
        export.aliases.check(value := followed(value))
    return value


def with_fixed_keys(value: Any) -> Any:
    """Refuses a dict that has a key on some paths only."""
    if isinstance(value, dict):
        for item in dict.values(value):
            if type(item) is Partial:
                item.refuse()
    return value


def truth(value: Any) -> Truth:
    if isinstance(value, TensorList):
        value = value.length()
    if isinstance(value, Dim):
        return _of_sizes(value, "NotEq", 0)
    if is_unknown(value) and not sizes.surely_unequal(value._type.size, 1):
        return number(value, "bool")
    return bool(with_fixed_keys(value))


def both(first: Truth, second: Callable[[], Truth]) -> Truth:
    return branch(first, second, lambda: False)  # type: ignore[no-any-return]


def either(first: Truth, second: Callable[[], Truth]) -> Truth:
    return branch(first, lambda: True, second)  # type: ignore[no-any-return]


def and_(first: Any, second: Later) -> Any:
    return branch(truth(first), second, lambda: first)


def or_(first: Any, second: Later) -> Any:
    return branch(truth(first), lambda: first, second)


def any_of(truths: Iterable[Truth]) -> Truth:
    """It stops at the first that is known to hold."""
    found: list[Any] = []
    for one in truths:
        if one is True:
            return True
        found += [] if one is False else [one]
    return functools.reduce(operator.or_, found) if found else False


def _asks_if_unknown(size: Any, other: Any) -> bool:
    """As in Paddle, a program does that by comparing one of a tensor's sizes with -1."""
    return type(other) is int and other == -1 and export.asks_for_unknowns and id(size) not in export.computed


def _of_sizes(a: Any, comparison: str, b: Any) -> Truth:
    if comparison in ("Eq", "NotEq"):
        is_equal = _asks_if_unknown(a, b) or _asks_if_unknown(b, a) or sizes.surely_equal(a, b)
        if is_equal or sizes.surely_unequal(a, b):
            return is_equal == (comparison == "Eq")
    else:
        try:
            return _COMPARISONS[comparison](a, b)  # type: ignore[no-any-return]
        except sizes.UnknownSizeError:
            pass
    return _COMPARISONS[comparison](number(a), b)  # type: ignore[no-any-return]


def _has_unknowns(value: Any) -> bool:
    return isinstance(value, Dim | Number) or (
        type(value) in (list, tuple, Size) and any(map(_has_unknowns, value))
    )


def _differ(a: Any, b: Any) -> Truth:
    return a is not b and not_(truth(_compared(a, "Eq", b)))


def _holds(container: Any, item: Any) -> Any:
    if isinstance(container, Tensor) and (is_unknown(container) or is_unknown(item)):
        return truth((container == item).any())
    if isinstance(container, list | tuple) and (is_unknown(item) or _has_unknowns((item, container))):
        return any_of(not_(_differ(member, item)) for member in container)
    if isinstance(container, dict) and is_unsettled_key(container, item):
        return any_of(found for found, _ in _entries(container, item))
    if isinstance(container, set | frozenset | range) and _has_unknowns(item):
        return _holds(list(container), item)
    return item in container


def is_unsettled_key(mapping: dict[Any, Any], key: Any) -> bool:
    """Whether the data decides which entry, if any, has that key."""
    held = dict.get(mapping, key, ABSENT) if isinstance(key, Hashable) else None
    return type(held) is Partial or (held is ABSENT and _has_unknowns(key))


def _entries(mapping: dict[Any, Any], key: Any) -> list[tuple[Truth, Any]]:
    """Those that may have the key, the latest first: whether each does, and its value."""
    keys = list(mapping)[::-1] if _has_unknowns(key) else [key]
    found: list[tuple[Any, Any]] = []
    for matches, value in ((not_(_differ(x, key)), dict.get(mapping, x)) for x in keys):
        if matches is not False:
            found.append(
                (value.defined & matches, value.value) if type(value) is Partial else (matches, value)
            )
    return found


def looked_up(mapping: dict[Any, Any], key: Any, missing: Later) -> Any:
    """The value for an unsettled key."""

    def among(entries: list[tuple[Truth, Any]]) -> Any:
        return (
            branch(entries[0][0], lambda: entries[0][1], lambda: among(entries[1:])) if entries else missing()
        )

    return among(_entries(mapping, key))


def _compared(a: Any, comparison: str, b: Any) -> Any:
    usable(a), usable(b)
    if comparison in ("In", "NotIn"):
        return _holds(b, a) if comparison == "In" else not_(_holds(b, a))
    if comparison in ("Is", "IsNot"):
        if kind_of(a) == kind_of(b) == "bool" and Number in (type(a), type(b)):
            return a == b if comparison == "Is" else a != b
        if a is not b and export.aliases.may_be(a, b):
            raise UntraceableError(f"{user_line()}: whether these are the same object depends on the data")
        return (a is b) == (comparison == "Is")
    if isinstance(a, Dim) or isinstance(b, Dim):
        if isinstance(a, int | Dim) and isinstance(b, int | Dim):
            return _of_sizes(a, comparison, b)
        if all(kind_of(x) or isinstance(x, Tensor) for x in (a, b)):
            a, b = (number(x) if isinstance(x, Dim) else x for x in (a, b))
    kinds = {type(a), type(b)}
    are_alike = kinds <= {list, Size} or kinds <= {tuple, Size}
    if are_alike and comparison in ("Eq", "NotEq") and _has_unknowns((a, b)):
        differ = len(a) != len(b) or any_of(map(_differ, a, b))
        return differ if comparison == "NotEq" else not_(differ)
    return _COMPARISONS[comparison](a, b)


def compare(a: Any, comparison: str, b: Any, *chain: Any) -> Any:
    """`chain` has further comparisons, each with a function for its right side."""
    result = _compared(a, comparison, b)
    return and_(result, lambda: compare(b, chain[0], chain[1](), *chain[2:])) if chain else result


def as_python_computes(a: Any, operation: str, b: Any) -> tuple[Any, Any]:
    """Where an unknown size leaves the integers, it becomes a `Number`, which has Python's precision."""
    if operation == "Pow" and type(b) in (Dim, Number) and kind_of(usable(a)) == kind_of(b) == "int":
        check(compare(b, "GtE", 0), f"{user_line()}: for a negative power, write the base as a float")
    if Dim not in (type(a), type(b)) or not (kind_of(usable(a)) and kind_of(usable(b))):
        return a, b
    a, b = (x.item() if hasattr(x, "flat") else x for x in (a, b))  # NumPy's scalars
    is_power = operation == "Pow" and isinstance(b, int) and b >= 0
    if kind_of(a) == kind_of(b) == "int" and (
        is_power or operation in ("Add", "Sub", "Mult", "FloorDiv", "Mod")
    ):
        return a, b
    return tuple(number(x) if isinstance(x, Dim) else x for x in (a, b))  # type: ignore[return-value]
