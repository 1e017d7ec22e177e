"""Works sizes out from values for their symbols. A size's source holds only arithmetic and our own names."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

from oarlock.graph.sizes import Dim, Size, in_rule, minimum, scaled, source


def evaluate(size: Size, symbols: Mapping[str, Any], least: Callable[[Any, Any], Any] = min) -> Any:
    """The size for these values of its symbols, which may be anything that has arithmetic.

    For values that are not sizes, `least` takes a minimum, and `symbols` gives a function for `scaled`.
    A data symbol that is given no value stays as it is.
    """
    if isinstance(size, int):
        return size
    known = {**size.scope.data_symbols, **symbols}
    return eval(_compiled(_tuple_source([size])), _functions(least), known)[0]


def replaced(size: Dim, symbols: Mapping[str, Size]) -> Size:
    """The size with others in the place of some of its symbols."""
    # Whatever has the size has its assumptions already.
    return in_rule(lambda: evaluate(size, {**size.scope.named(), **symbols}, minimum))  # type: ignore[no-any-return]


def evaluating(wanted: Sequence[Dim]) -> Callable[[Mapping[str, int]], tuple[int, ...]]:
    """From the values of symbols, by name, to those of the sizes."""
    code, functions = _compiled(_tuple_source(wanted)), _functions(min)
    return lambda symbols: eval(code, functions, {**symbols})


def _tuple_source(wanted: Sequence[Dim]) -> str:
    """An expression for the sizes, which first works out the named parts that they need."""
    text = f"({''.join(f'{source(size)},' for size in wanted)})"
    needed, parts = set(_compiled(text).co_names), list[str]()
    for name, part in reversed(wanted[0].scope.definitions.items() if wanted else {}.items()):
        if name in needed:  # each uses only earlier ones
            needed.update(_compiled(part).co_names)
            parts.append(f"{name} := {part}")
    return f"[{', '.join([*parts[::-1], text])}][-1]"


def evaluate_source(
    text: int | str, symbols: Mapping[str, Any], least: Callable[[Any, Any], Any] = min
) -> Any:
    return text if isinstance(text, int) else eval(_compiled(text), _functions(least), symbols)


@functools.lru_cache(maxsize=4096)
def _compiled(text: str) -> CodeType:
    return compile(text, "<size>", "eval")


@functools.cache
def _functions(least: Callable[[Any, Any], Any]) -> dict[str, Any]:
    """What a source may call, built from one way to take a minimum."""

    def greatest(a: Any, b: Any) -> Any:
        return a + b - least(a, b)

    def stretched(*members: Any) -> Any:
        return functools.reduce(greatest, members) * least(functools.reduce(least, members), 1)

    return {"min": least, "max": greatest, "broadcast": stretched, "scaled": scaled}
