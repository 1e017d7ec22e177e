"""Sizes: an `int`, or a `Dim` expression over sizes that are not known yet.

A symbol may carry an example value. A comparison that algebra cannot settle is then answered from the
examples and noted as a guard, so code written for plain integers also yields a result that holds for
all sizes that pass its guards. Without examples such a comparison raises.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

from oarlock.graph.location import user_line

Size: TypeAlias = "int | Dim"
Shape: TypeAlias = "tuple[Size, ...]"
_Terms: TypeAlias = "dict[tuple[_Atom, ...], int]"

_RELATIONS: dict[str, Callable[[int, int], bool]] = {"==": operator.eq, ">=": operator.ge}
_serials = itertools.count()


class UnknownSizeError(TypeError):
    """Python asked for the value of a size that is only known when the graph runs."""


class _Atom:
    """A symbol, or a quotient, minimum or maximum that does not simplify."""

    __slots__ = ("division", "example", "serial", "source")

    def __init__(self, source: str, example: int | None) -> None:
        self.source, self.example, self.serial = source, example, next(_serials)
        self.division: tuple[_Terms, int] | None = None  # if it is a quotient by a positive number


class SizeScope:
    """The symbols of one graph, and the guards that were assumed about them."""

    def __init__(self) -> None:
        self.symbols: list[str] = []
        self.examples: list[int | None] = []
        self.guards: dict[str, None] = {}
        self._atoms: dict[str, _Atom] = {}

    def symbol(self, example: int | None = None) -> Dim:
        self.symbols.append(f"s{len(self.symbols)}")
        self.examples.append(example)
        return self._atom(self.symbols[-1], example)

    def _atom(self, source: str, example: int | None) -> Dim:
        return Dim(self, {(self._atoms.setdefault(source, _Atom(source, example)),): 1})

    def evaluator(
        self, wanted: Iterable[Size | str], more_guards: Iterable[str] = ()
    ) -> Callable[..., list[int] | None]:
        """From the symbols' values to the `wanted` sizes or sources, or to None if a guard fails."""
        sizes = ", ".join(size if isinstance(size, str) else source(size) for size in wanted)
        guards = " and ".join(self.guards | dict.fromkeys(more_guards)) or "True"
        # The text holds only integers, arithmetic and our own symbol names.
        function: Callable[..., list[int] | None] = eval(
            f"lambda {', '.join(self.symbols)}: [{sizes}] if {guards} else None", {}
        )
        return function


class Dim:
    """A polynomial in sizes. To programs it looks like Paddle's -1, but it is never used as one."""

    __slots__ = ("_hash", "example", "scope", "terms")
    # The public API replaces this with a function that gives a tensor.
    as_float: ClassVar[Callable[[Dim], Any]] = float

    def __init__(self, scope: SizeScope, terms: _Terms) -> None:
        self.scope, self.terms = scope, terms
        self._hash = hash(frozenset(terms.items()))
        self.example: int | None = 0
        for atoms, value in terms.items():
            for atom in atoms:
                if atom.example is None:
                    self.example = None
                    return
                value *= atom.example
            self.example += value

    def __repr__(self) -> str:
        return "-1"

    def __hash__(self) -> int:
        return self._hash

    def _inexact(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        """Arithmetic that leaves the integers is done on a tensor."""
        return (
            operation(Dim.as_float(self), other) if isinstance(other, int | float | Dim) else NotImplemented
        )

    def __truediv__(self, divisor: Any) -> Any:
        return self._inexact(operator.truediv, divisor)

    def __rtruediv__(self, dividend: Any) -> Any:
        return self._inexact(lambda size, other: other / size, dividend)

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, int) and exponent >= 0:
            return product([self] * exponent)
        return self._inexact(operator.pow, exponent)

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, int | Dim):
            return self._inexact(operator.add, other)
        terms = dict(self.terms)
        for atoms, factor in _terms(other).items():
            terms[atoms] = terms.get(atoms, 0) + factor
        return _normal(self.scope, terms)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, int | Dim):
            return self._inexact(operator.mul, other)
        terms: _Terms = {}
        for (left, a), (right, b) in itertools.product(self.terms.items(), _terms(other).items()):
            atoms = tuple(sorted(left + right, key=lambda atom: atom.serial))
            terms[atoms] = terms.get(atoms, 0) + a * b
        return _normal(self.scope, terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, divisor: Size) -> Size:
        return _quotient(self.scope, self, divisor)

    def __rfloordiv__(self, dividend: int) -> Size:
        return _quotient(self.scope, dividend, self)

    def __mod__(self, divisor: Size) -> Size:
        return self - self // divisor * divisor

    def __rmod__(self, dividend: int) -> Size:
        return dividend - dividend // self * self

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Dim):
            return other.scope is self.scope and (self.terms == other.terms or _holds(self - other, "=="))
        if not isinstance(other, int):
            return NotImplemented
        return (other == -1 and self.example is None) or _holds(self - other, "==")

    def __ge__(self, other: Size) -> bool:
        return _holds(self - other, ">=")

    def __gt__(self, other: Size) -> bool:
        return _holds(self - other - 1, ">=")

    def __le__(self, other: Size) -> bool:
        return not self > other

    def __lt__(self, other: Size) -> bool:
        return not self >= other

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        if self.example is None or self != self.example:  # the comparison adds the guard
            raise UnknownSizeError(
                f"{user_line()}: a size that is unknown until run time is used as an integer"
            )
        return self.example


def _terms(size: Size) -> _Terms:
    return size.terms if isinstance(size, Dim) else {(): size}


def _normal(scope: SizeScope, terms: _Terms) -> Size:
    terms = {atoms: factor for atoms, factor in terms.items() if factor}
    return Dim(scope, terms) if any(terms) else terms.get((), 0)


def _opaque(scope: SizeScope, form: str, function: Callable[[int, int], int], a: Size, b: Size) -> Dim:
    left, right = (size.example if isinstance(size, Dim) else size for size in (a, b))
    known = None if left is None or right is None else function(left, right)
    return scope._atom(form.format(source(a), source(b)), known)


def _quotient(scope: SizeScope, dividend: Size, divisor: Size) -> Size:
    """Divides the terms that divide exactly, and leaves the others under one opaque quotient."""
    whole: _Terms = {}
    rest = dict(_terms(dividend))
    if isinstance(dividend, Dim) and isinstance(divisor, Dim) and dividend.terms == divisor.terms:
        return 1
    if len(_terms(divisor)) == 1:
        ((lower, by),) = _terms(divisor).items()
        for atoms, factor in list(rest.items()):
            if factor % by == 0 and all(atoms.count(atom) >= lower.count(atom) for atom in lower):
                left = list(atoms)
                for atom in lower:
                    left.remove(atom)
                whole[tuple(left)] = rest.pop(atoms) // by
    exact, remainder = _normal(scope, whole), _normal(scope, rest)
    if isinstance(remainder, int) and (remainder == 0 or isinstance(divisor, int)):
        return exact + (remainder and remainder // divisor)
    if isinstance(divisor, int) and divisor > 0:
        return exact + _by_number(scope, rest, divisor)
    return exact + _opaque(scope, "({} // {})", operator.floordiv, remainder, divisor)


def _by_number(scope: SizeScope, terms: _Terms, divisor: int) -> Size:
    """In one form, so that equal quotients look equal: they do not nest, and their constant is small."""
    whole, constant = divmod(terms.pop((), 0), divisor)
    (atoms, factor), *others = terms.items()
    if not others and factor == len(atoms) == 1 and atoms[0].division:
        inner, by = atoms[0].division
        return whole + _quotient(scope, _normal(scope, inner) + constant * by, by * divisor)
    dividend = _normal(scope, terms) + constant
    quotient = _opaque(scope, "({} // {})", operator.floordiv, dividend, divisor)
    ((atom,),) = quotient.terms
    atom.division = _terms(dividend), divisor
    return whole + quotient


def _holds(difference: Size, relation: str) -> bool:
    if isinstance(difference, int):
        return _RELATIONS[relation](difference, 0)
    if difference.example is None:
        raise UnknownSizeError(
            f"{user_line()}: a comparison depends on a size that is unknown until run time"
        )
    answer = _RELATIONS[relation](difference.example, 0)
    difference.scope.guards[f"{'' if answer else 'not '}{source(difference)} {relation} 0"] = None
    return answer


def source(size: Size) -> str:
    """The size as a Python expression over its scope's symbols."""
    if isinstance(size, int):
        return str(size)
    products = [
        "*".join(([str(factor)] if factor != 1 or not atoms else []) + [atom.source for atom in atoms])
        for atoms, factor in size.terms.items()
    ]
    alone = [(len(atoms), factor) for atoms, factor in size.terms.items()] == [(1, 1)]
    return products[0] if alone else f"({' + '.join(sorted(products))})"


def evaluate(size: Size, symbols: Mapping[str, Any], least: Callable[[Any, Any], Any] = min) -> Any:
    """The size for these values of its symbols, which may be anything that has arithmetic."""
    return evaluate_source(size if isinstance(size, int) else source(size), symbols, least)


def evaluate_source(
    text: int | str, symbols: Mapping[str, Any], least: Callable[[Any, Any], Any] = min
) -> Any:
    return text if isinstance(text, int) else eval(text, {"min": least}, symbols)


def example(size: Size) -> int:
    """A typical value, for choices that affect speed alone: it adds no guard."""
    if isinstance(size, int):
        return size
    return 64 if size.example is None else size.example


def _decide(compare: Callable[[Any, Any], bool], a: Size, b: Size, otherwise: bool) -> bool:
    difference = a - b
    unknown = isinstance(difference, Dim) and difference.example is None
    return otherwise if unknown else compare(difference, 0)


def surely_equal(a: Size, b: Size) -> bool:
    return _decide(operator.eq, a, b, False)


def maybe_equal(a: Size, b: Size) -> bool:
    return _decide(operator.eq, a, b, True)


def surely_less(a: Size, b: Size) -> bool:
    return _decide(operator.lt, a, b, False)


def shapes_agree(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(maybe_equal, a, b))


def minimum(a: Size, b: Size) -> Size:
    difference = a - b
    if isinstance(difference, int):
        return a if difference < 0 else b
    return _opaque(difference.scope, "min({}, {})", min, a, b)


def maximum(a: Size, b: Size) -> Size:
    return a + b - minimum(a, b)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def ceil_div(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def alike(a: Size, b: Size) -> bool:
    """Equality for optional optimisations: "no" adds no guard, and a coincidence is not trusted."""
    return isinstance(a, int) == isinstance(b, int) and example(a) == example(b) and surely_equal(a, b)
