"""The record of an operator's samples, from which all its tests derive.

    record(
        softmax,
        case(tensor(3, 37), axis=1),                  # the first case is tried in every dtype
        case(tensor(0, 3), axis=0),
        case(tensor(4, 5, domain=SPOILED), axis=1),   # so are those with NaN or extremes
        expected=lambda x, axis: ...,                 # an independent NumPy formula, for composites
        invalid=[case(tensor(3), axis=1)],
    )

Every case costs kernel compilations, so each should reach code that the others do not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from oarlock.conformance.operands import ANY, SPECIAL, Domain, Operand, scalar, tensor
from oarlock.graph import Attrs, DType, Op
from oarlock.graph.dtypes import float32, int8, int32

RECORDS: dict[str, Record] = {}


@dataclass(frozen=True)
class ByDtype:
    """An attribute that depends on the dtype under test."""

    make: Callable[[DType], Any]


TESTED = ByDtype(lambda dtype: dtype)


@dataclass(frozen=True)
class Case:
    operands: tuple[Operand | None, ...]
    attrs: Attrs

    @property
    def present(self) -> list[Operand]:
        return [operand for operand in self.operands if operand is not None]

    @property
    def smooth(self) -> bool:
        return all(operand.domain.smooth for operand in self.present)

    @property
    def tame(self) -> bool:
        return all(operand.domain.tame for operand in self.present)

    def attrs_for(self, dtype: DType) -> Attrs:
        return {name: x.make(dtype) if isinstance(x, ByDtype) else x for name, x in self.attrs.items()}


@dataclass(frozen=True)
class Record:
    op: Op
    cases: tuple[Case, ...]
    expected: Callable[..., Any] | None
    invalid: tuple[Case, ...]
    dtypes: tuple[DType, ...]
    gradient: bool
    slack: float
    kept: tuple[int, ...] = ()
    canonical: Callable[..., Any] | None = None

    @property
    def main_dtype(self) -> DType:
        """The dtype in which every case is tried."""
        return next(dtype for dtype in (float32, int32, *self.dtypes) if dtype in self.dtypes)

    def cases_in(self, dtype: DType) -> list[Case]:
        if dtype is self.main_dtype:
            return list(self.cases)
        return [self.cases[0], *(case for case in self.cases[1:] if not case.tame)]


def case(*operands: Operand | None, **attrs: Any) -> Case:
    """One call: its operands, None for those that are absent, and all its attributes."""
    return Case(operands, attrs)


def record(
    op: Op,
    *cases: Case,
    expected: Callable[..., Any] | None = None,
    invalid: Sequence[Case] = (),
    dtypes: Sequence[DType] | None = None,
    gradient: bool = True,
    slack: float = 1,
    kept: Sequence[int] = (),
    canonical: Callable[..., Any] | None = None,
) -> None:
    """Registers the operator's samples.

    `expected(*arrays, **attrs)` gives the result, or a list of the leading results; it is tried on the tame
    cases, in float64 where that is accepted. `invalid` calls must be refused, when built or when run.
    `dtypes` are those to test, if not the ones that the first operand accepts. Without `gradient`, none is
    checked. `slack` multiplies the tolerances. Samples derived from the first case leave its `kept` sizes
    as they are. Where several results are right, `canonical(*results)` gives those that are compared.
    """
    if op.name in RECORDS:
        raise ValueError(f"{op.name} already has a record")
    RECORDS[op.name] = Record(
        op,
        cases,
        expected,
        tuple(invalid),
        tuple(dtypes or op.dtypes),
        gradient,
        slack,
        tuple(kept),
        canonical,
    )


def unary_cases(domain: Domain = ANY, special: bool = True, **attrs: Any) -> list[Case]:
    """The usual cases of an elementwise operator: past a vector's edge, 0-d, empty and special values."""
    cases = [case(tensor(*shape, domain=domain), **attrs) for shape in [(3, 37), (), (2, 0)]]
    return [*cases, case(tensor(17, domain=SPECIAL), **attrs)] if special else cases


def binary_cases(left: Domain = ANY, right: Domain = ANY, special: bool = True, **attrs: Any) -> list[Case]:
    """The same for two operands, with broadcasting, a Python number and every pair of special values."""
    shapes = [((3, 37), (3, 37)), ((2, 1, 19), (3, 1)), ((0, 3), ())]
    cases = [case(tensor(*a, domain=left), tensor(*b, domain=right), **attrs) for a, b in shapes]
    cases.append(case(tensor(domain=left), scalar(2), **attrs))
    pairs = case(tensor(17, 1, domain=SPECIAL), tensor(17, domain=SPECIAL), **attrs)
    return [*cases, pairs] if special else cases


def mismatched_pairs(**attrs: Any) -> list[Case]:
    """Calls that every elementwise operator with two operands refuses."""
    return [case(tensor(2, 3), tensor(4), **attrs), case(tensor(2), tensor(2, dtype=int8), **attrs)]
