"""Samples of linear systems and decompositions."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import Domain, Operand, between, exactly, index, tensor
from oarlock.conformance.records import case, record
from oarlock.graph import DType
from oarlock.graph.dtypes import bool_, int32
from oarlock.ops import decompositions, solving


def _matrices(*shape: int, swapped: bool = False) -> Operand:
    """Near a diagonal of distinct values, so that each is well conditioned. `swapped` makes LU pivot."""
    centre = np.eye(shape[-2], shape[-1]) * np.arange(shape[-1] + 1, 1, -1)

    def draw(rng: np.random.Generator, count: int, dtype: DType) -> Any:
        noise = between(-0.2, 0.2).draw(rng, count, dtype)
        return np.resize(np.roll(centre, swapped, 0), count) + noise

    return tensor(*shape, domain=Domain(draw))


_SQUARES, _SIDES = _matrices(2, 3, 3), (3, 4)
_OBLONG = [case(tensor(2, 3)), case(tensor(3))]

record(
    solving.unless_failed,
    case(tensor(2, 3, 3), exactly([0, 0], bool_), problem=""),
    expected=lambda x, failed, problem: x,
    invalid=[case(tensor(2, 3, 3), exactly([0, 1], bool_), problem="matrix {value} is singular")],
    dtypes=solving.solve.dtypes,
    kept=_SIDES,
)
record(
    solving.solve,
    case(_matrices(2, 3, 3, swapped=True), tensor(3, 4)),
    invalid=[case(tensor(2, 3), tensor(2, 1)), case(tensor(2, 2), tensor(3, 1))],
    kept=_SIDES,
)
record(
    solving.triangular_solve,
    case(_SQUARES, tensor(3, 4), upper=True, unitriangular=False),
    case(_matrices(3, 3), tensor(2, 3, 1), upper=False, unitriangular=True),
    invalid=[case(tensor(2, 2), tensor(2), upper=True, unitriangular=False)],
    kept=_SIDES,
)
record(
    solving.cholesky,
    case(_SQUARES),
    expected=lambda x: np.linalg.cholesky(np.tril(x) + np.tril(x, -1).swapaxes(-1, -2)),
    invalid=_OBLONG,
    kept=_SIDES,
)
record(solving.lu, case(_matrices(2, 3, 4, swapped=True)), case(_matrices(4, 3)), kept=_SIDES)
record(
    solving.lu_permutation,
    case(tensor(2, 4, 3), index(2, 3, least=1, below=5, dtype=int32)),
    invalid=[case(tensor(3, 3), index(2, below=2, dtype=int32))],
    kept=_SIDES,
)
record(
    solving.det,
    case(_matrices(2, 3, 3, swapped=True)),
    expected=np.linalg.det,
    invalid=_OBLONG,
    kept=_SIDES,
    slack=3,
)
# More than one column that completes a basis would be free to turn.
record(
    decompositions.qr,
    case(_matrices(2, 3, 4), complete=False),
    case(_matrices(4, 3), complete=True),
    kept=_SIDES,
    slack=3,
)
record(
    decompositions.svd,
    case(_matrices(2, 4, 3), full_matrices=False),
    case(_matrices(3, 4), full_matrices=True),
    kept=_SIDES,
    slack=3,
)
record(
    decompositions.eigh,
    case(_SQUARES, upper=False),
    case(_matrices(3, 3), upper=True),
    invalid=[case(tensor(2, 3), upper=False)],
    kept=_SIDES,
    slack=3,
)
record(decompositions.eig, case(_SQUARES), invalid=_OBLONG, kept=_SIDES, slack=3)
