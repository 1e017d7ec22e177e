"""Sizes: an `int`, or a `Dim` expression over sizes that are not known yet.

A symbol may carry an example value. A comparison that algebra cannot settle is then answered from the
examples and noted as a guard, so code written for plain integers also yields a result that holds for
all sizes that pass its guards.

A size without an example is *unknown*: it may be 0 or 1, and equal to another or not. Comparing it raises.
Code that must go on either asks what is `surely` so, and is right whatever the size is, or makes an
*assumption*, which is checked when the graph runs.

A *data symbol* is an unknown size that no input has: a node of the graph defines it while the graph runs.
"""

from __future__ import annotations

import itertools
import math
import operator
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

from oarlock.graph.location import user_line

Size: TypeAlias = "int | Dim"
Shape: TypeAlias = "tuple[Size, ...]"
_Terms: TypeAlias = "dict[tuple[_Atom, ...], int]"
_T = TypeVar("_T")

_RELATIONS: dict[str, Callable[[int, int], bool]] = {"==": operator.eq, ">=": operator.ge}
_serials = itertools.count()
_SYMBOL = re.compile(r"s\d+")
_LONGEST_SOURCE = 60  # a longer part of an unknown size gets a name, or nesting would double its text
_LONGEST_MINIMUM = 1000  # where there are examples, a guard settles a longer one, for the same reason
_MOST_TERMS = 8  # of a product of sizes from data, which are seldom of use multiplied out
_MISFIT = "the sizes that were unknown when this call was recorded do not fit it"


class UnknownSizeError(TypeError):
    """Python asked for the value of a size that is only known when the graph runs."""


class Assumption(NamedTuple):
    """It holds where `excess` is 0. Elsewhere, running the call at `line` raises `error`."""

    excess: Size
    error: type[Exception]
    problem: str
    line: str

    def judge(self) -> None:
        """Once `excess` is known."""
        if self.excess:
            raise self.error(f"{self.line}: {self.problem}")


class _Atom:
    """A symbol, or a quotient, minimum or broadcast that does not simplify."""

    __slots__ = ("data_symbols", "division", "example", "members", "natural", "serial", "source")

    def __init__(self, source: str, example: int | None, natural: bool, parts: Iterable[Size]) -> None:
        self.data_symbols = data_symbols(parts)
        self.source, self.example, self.serial = source, example, next(_serials)
        self.natural = natural  # it is never negative
        self.division: tuple[_Terms, int] | None = None  # if it is a quotient by a positive number
        self.members: dict[str, Dim] = {}  # if it is a broadcast, by their sources


class SizeScope:
    """The symbols of one graph, and the guards and assumptions about them."""

    def __init__(self) -> None:
        self.symbols: list[str] = []
        self.examples: list[int | None] = []
        self.guards: dict[str, None] = {}
        self.assumptions: list[Assumption] = []  # until a trace puts them into its graph
        self.data_symbols: dict[str, Dim] = {}
        self._atoms: dict[str, _Atom] = {}
        self.definitions: dict[str, str] = {}  # the sources of long parts, by the names that stand for them
        self._ties: dict[str, frozenset[str]] = {}  # for a symbol, all that guarded equations link it to

    def symbol(self, example: int | None = None) -> Dim:
        self.symbols.append(f"s{len(self.symbols)}")
        self.examples.append(example)
        return self._atom(self.symbols[-1], example, True)

    def data_symbol(self, natural: bool = True) -> Dim:
        """Unless `natural`, it may be negative, like a slice's bound."""
        name = f"u{len(self.data_symbols)}"
        self.data_symbols[name] = symbol = self._atom(name, None, natural)
        self._atoms[name].data_symbols = frozenset([name])
        return symbol

    def named(self) -> dict[str, Dim]:
        """The symbols that inputs have, by their names."""
        return {name: self._atom(name, None, True) for name in self.symbols}

    def take_assumptions(self) -> list[Assumption]:
        taken = self.assumptions.copy()
        self.assumptions.clear()
        return taken

    def _tied(self, size: Dim) -> frozenset[str]:
        """Its symbols, and those that are linked to them."""
        own = frozenset(_SYMBOL.findall(source(size)))
        return own.union(*(self._ties.get(symbol, ()) for symbol in own))

    def _atom(self, source: str, example: int | None, natural: bool, *parts: Size) -> Dim:
        if source not in self._atoms:
            name = source
            if example is None and len(source) > _LONGEST_SOURCE:
                name = f"d{len(self.definitions)}"
                self.definitions[name] = source
            self._atoms[source] = _Atom(name, example, natural, parts)
        return Dim(self, {(self._atoms[source],): 1})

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
        self._hash = hash(frozenset([(atoms, 2 * n) for atoms, n in terms.items()]))  # -1 and -2 hash alike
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

    def _inexact(self, operation: Callable[[Any, Any], Any], other: object) -> Any:
        """Arithmetic that leaves the integers is done on a tensor."""
        return (
            operation(Dim.as_float(self), other) if isinstance(other, int | float | Dim) else NotImplemented
        )

    def __truediv__(self, divisor: object) -> Any:
        return self._inexact(operator.truediv, divisor)

    def __rtruediv__(self, dividend: object) -> Any:
        return self._inexact(lambda size, other: other / size, dividend)

    def __pow__(self, exponent: object) -> Any:
        if isinstance(exponent, int) and exponent >= 0:
            return product([self] * exponent)
        return self._inexact(operator.pow, exponent)

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, int | Dim):
            return self._inexact(operator.add, other)
        if isinstance(other, int) and not other:
            return self
        terms = dict(self.terms)
        for atoms, factor in _terms(other).items():
            terms[atoms] = terms.get(atoms, 0) + factor
        return _normal(self.scope, terms)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, int | Dim):
            return self._inexact(operator.mul, other)
        if isinstance(other, int):
            return (
                self
                if other == 1
                else _normal(self.scope, {atoms: n * other for atoms, n in self.terms.items()})
            )
        factors: Iterable[Size] = self, other
        if len(self.terms) * len(other.terms) > _MOST_TERMS and data_symbols(factors):
            factors = map(enclosed, factors)
        terms: _Terms = {}
        for (left, a), (right, b) in itertools.product(*(_terms(x).items() for x in factors)):
            atoms = tuple(sorted(left + right, key=lambda atom: atom.serial))
            terms[atoms] = terms.get(atoms, 0) + a * b
        return _normal(self.scope, terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __abs__(self) -> Size:
        return self * (1 - 2 * negative(self))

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
            if other.scope is not self.scope:
                return False
            if self.terms == other.terms:
                return True
            # Programs assert that a sum has the shape of its terms.
            related = self.example is None and not _members(self).keys().isdisjoint(_members(other))
            return maybe_equal(self, other) if related else _holds(self - other, "==")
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
    return scope._atom(form.format(source(a), source(b)), known, min(_least(a), _least(b)) >= 0, a, b)


def enclosed(size: Size, natural: bool = False) -> Size:
    """An unknown sum as one term, which algebra does not look into. If `natural`, it is never negative."""
    if not is_unknown(size) or len(_terms(size)) == 1:
        return size
    assert isinstance(size, Dim)
    return size.scope._atom(source(size), None, natural or _least(size) >= 0, size)


def is_signed_symbol(size: object) -> bool:
    """Whether it is just the value of an integer tensor, which may be negative."""
    return isinstance(size, Dim) and source(size) in size.scope.data_symbols and _least(size) < 0


def _least(size: Size) -> float:
    """A lower bound."""
    terms = _terms(size)
    rising = all(n > 0 and all(atom.natural for atom in atoms) for atoms, n in terms.items() if atoms)
    return terms.get((), 0) if rising else -math.inf


def is_unknown(size: Size) -> bool:
    return isinstance(size, Dim) and size.example is None


def data_symbols(sizes: Iterable[Size]) -> frozenset[str]:
    """The names of those that the sizes depend on."""
    atoms = (atom for size in sizes if is_unknown(size) for atoms in _terms(size) for atom in atoms)
    return frozenset().union(*(atom.data_symbols for atom in atoms))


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
    if is_unknown(divisor) and _least(divisor) == 0:
        # Sizes are worked out for every branch, so this may fail only where it is used.
        assume(1 - minimum(divisor, 1), "a size is divided by zero", ZeroDivisionError)
        divisor = _opaque(scope, "max({}, {})", max, divisor, 1)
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
        proved = _equality(difference, 0) if relation == "==" else _order(-1, difference)
        if proved is None:
            raise UnknownSizeError(
                f"{user_line()}: a comparison depends on a size that is unknown until run time"
            )
        return proved
    answer = _RELATIONS[relation](difference.example, 0)
    _guard(difference, relation, answer)
    if answer and relation == "==":
        tied = difference.scope._tied(difference)
        difference.scope._ties |= dict.fromkeys(tied, tied)
    return answer


def _guard(difference: Dim, relation: str, answer: bool) -> None:
    difference.scope.guards[f"{'' if answer else 'not '}{source(difference)} {relation} 0"] = None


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


def example(size: Size) -> int:
    """A typical value, for choices that affect speed alone: it adds no guard."""
    if isinstance(size, int):
        return size
    return 64 if size.example is None else size.example


def _equality(a: Size, b: Size) -> bool | None:
    """None if it depends on unknown sizes."""
    difference = a - b
    if type(difference) is int or not is_unknown(difference):
        return difference == 0
    terms = _terms(difference)
    step = math.gcd(*(factor for atoms, factor in terms.items() if atoms))
    return False if terms.get((), 0) % step or max(_least(difference), _least(-difference)) > 0 else None


def _order(a: Size, b: Size) -> bool | None:
    """Whether `a` is less than `b`, or None if that depends on unknown sizes."""
    difference = a - b
    if type(difference) is int or not is_unknown(difference):
        return difference < 0
    return False if _least(difference) >= 0 else True if _least(-difference) > 0 else None


def surely_equal(a: Size, b: Size) -> bool:
    return _equality(a, b) is True


def surely_unequal(a: Size, b: Size) -> bool:
    return _equality(a, b) is False


def surely_less(a: Size, b: Size) -> bool:
    return _order(a, b) is True


class _Rules(threading.local):
    noted: list[Assumption] | None = None


_rules = _Rules()


def in_rule(work: Callable[[], _T], noted: list[Assumption] | None = None) -> _T:
    """Keeps the work's assumptions out of the trace: an operator's rules run again once sizes are known.

    Ctrl-C could skip the exit of a context manager, and later traces would then check nothing.
    """
    outer = _rules.noted
    try:
        _rules.noted = [] if noted is None else noted
        return work()
    finally:
        _rules.noted = outer


def assume(excess: Size, problem: str = _MISFIT, error: type[Exception] = ValueError) -> None:
    """Has the next recorded call check that an unknown `excess` is 0."""
    if isinstance(excess, Dim):
        notes = excess.scope.assumptions if _rules.noted is None else _rules.noted
        notes.append(Assumption(excess, error, problem, user_line()))


def maybe_equal(a: Size, b: Size, problem: str = _MISFIT, error: type[Exception] = ValueError) -> bool:
    """Whether they are equal, which is assumed if it is unknown."""
    if (answer := _equality(a, b)) is None:
        assume(a - b, problem, error)
    return answer is not False


def maybe_unequal(a: Size, b: Size, problem: str = _MISFIT) -> bool:
    """Whether they differ, which is assumed if it is unknown."""
    if (answer := _equality(a, b)) is None:
        assume(indicator(a, b), problem)
    return answer is not True


def maybe_at_most(a: Size, b: Size, problem: str = _MISFIT, error: type[Exception] = ValueError) -> bool:
    """Whether `a <= b`, which is assumed if it is unknown."""
    if (answer := _order(b, a)) is None:
        assume(minimum(b - a, 0), problem, error)
    return answer is not True


def all_at_least(sizes: Iterable[Size], least: Size) -> bool:
    """Whether none is less than `least`, which is assumed if it is unknown."""
    return all(maybe_at_most(least, size) for size in sizes)


def shapes_agree(
    a: Sequence[Size], b: Sequence[Size], problem: str = _MISFIT, error: type[Exception] = ValueError
) -> bool:
    """Whether they are equal, which is assumed if it is unknown."""
    if a is b:
        return True
    possible = len(a) == len(b) and not any(map(surely_unequal, a, b))
    return possible and all(maybe_equal(m, n, problem, error) for m, n in zip(a, b))


def indicator(a: Size, b: Size) -> Size:
    """1 where they are equal, and 0 elsewhere."""
    if (answer := _equality(a, b)) is not None:
        return int(answer)
    return 1 - minimum((a - b) * (a - b), 1)


def negative(size: Size) -> Size:
    """1 where it is negative, and 0 elsewhere."""
    answer = _order(size, 0)
    return minimum(-minimum(size, 0), 1) if answer is None else int(answer)


def broadcast(a: Size, b: Size) -> Size | None:
    """The size that two broadcast to, or None if they cannot."""
    if surely_equal(a, 1):
        return b
    if surely_equal(b, 1):
        return a
    firm = [size for size in (a, b) if surely_unequal(size, 1)]
    if len(firm) == 2 and not maybe_equal(a, b):
        return None
    if firm:
        return b if len(firm) == 2 and isinstance(b, int) else firm[0]
    assert isinstance(a, Dim) and isinstance(b, Dim)
    members = _members(a) | _members(b)
    if len(members) == 1:
        return a
    result = a.scope._atom(f"broadcast({', '.join(sorted(members))})", None, True, a, b)
    ((atom,),) = result.terms
    atom.members = members
    return result


def _members(size: Dim) -> dict[str, Dim]:
    (atoms, factor), *others = size.terms.items()
    return (not others and factor == len(atoms) == 1 and atoms[0].members) or {source(size): size}


def minimum(a: Size, b: Size) -> Size:
    difference = a - b
    if isinstance(difference, int):
        return a if difference < 0 else b
    if difference.example is None and max(_least(difference), _least(-difference)) >= 0:
        return b if _least(difference) >= 0 else a
    if difference.example is not None and len(source(a) + source(b)) > _LONGEST_MINIMUM:
        return a if a < b else b
    return _opaque(difference.scope, "min({}, {})", min, a, b)


def maximum(a: Size, b: Size) -> Size:
    return a + b - minimum(a, b)


def at_least(size: Size, least: int) -> Size:
    """`maximum`, except that a size with an example stays as it is, under a guard."""
    answer = _order(size, least)
    return maximum(size, least) if answer is None else least if answer else size


def scaled(size: Size, factor: float) -> Size:
    """`int(size * factor)`."""
    ratio = Fraction(factor).limit_denominator(1024)
    # A float that is a little above a simple fraction gives the same whole parts. One below may not.
    if isinstance(size, Dim) and (
        ratio == factor or (size.example is None and float(ratio) == factor > ratio)
    ):
        return size * ratio.numerator // ratio.denominator
    if isinstance(size, Dim) and size.example is None:
        return size.scope._atom(f"scaled({source(size)}, {float(factor)!r})", None, _least(size) >= 0, size)
    return int(int(size) * factor)


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def ceil_div(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def alike(a: Size, b: Size) -> bool:
    """Equality for optional optimisations: "no" adds no guard, and a coincidence is not trusted.

    It is one unless both sizes come from the same symbols, or from symbols that guards already link.
    """
    if isinstance(a, int):
        return isinstance(b, int) and a == b
    if isinstance(b, int):
        return False
    if example(a) != example(b):
        return False
    if a.terms == b.terms:
        return True
    difference = a - b
    if isinstance(difference, int) or difference.example is None:
        return surely_equal(a, b)
    if related := a.scope._tied(a) == a.scope._tied(b):
        _guard(difference, "==", True)
    return related
