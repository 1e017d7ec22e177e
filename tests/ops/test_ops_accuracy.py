"""The transcendental functions over their whole range, to a relative error, which the samples do not ask."""

import numpy as np
import pytest

from oarlock.conformance import running
from oarlock.conformance.operands import exactly
from oarlock.conformance.records import case
from oarlock.conformance.samples import RECORDS
from oarlock.conformance.trials import trial_of
from oarlock.graph.dtypes import float32, float64

ULPS = 8
NAMES = "exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sqrt"


@pytest.mark.parametrize("dtype", [float32, float64], ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("name", NAMES.split())
def test_error_is_a_few_units_in_the_last_place(name, dtype, device, tier):
    info, rng = np.finfo(dtype.numpy), np.random.default_rng(0)
    sizes = np.exp2(
        np.concatenate([rng.uniform(info.minexp, info.maxexp - 1, 2000), rng.uniform(-12, 10, 4000)])
    )
    elements = np.concatenate([sizes, -sizes, 1 + rng.uniform(-0.01, 0.01, 500)])
    trial = trial_of(RECORDS[name], case(exactly(elements)), dtype)
    with np.errstate(all="ignore"):
        formula = RECORDS[name].expected or RECORDS[name].op.reference
        wanted = formula(trial.arrays[0].astype(np.float64)).astype(dtype.numpy)
    (found,) = running.run(trial, device, tier)
    wrong = ~np.isclose(found, wanted, ULPS * info.eps, info.tiny, equal_nan=True)
    assert not wrong.any(), f"at {trial.arrays[0][wrong][:4]}, {found[wrong][:4]} for {wanted[wrong][:4]}"


def test_atan2_tells_the_signs_of_zeros_and_infinities_apart(device, tier):
    sizes = np.array([0, 1e-30, 2, 1e30, np.inf])
    elements = np.concatenate([sizes, -sizes, [np.nan]])
    trial = trial_of(RECORDS["atan2"], case(exactly(elements[:, None]), exactly(elements)), float32)
    np.testing.assert_allclose(running.run(trial, device, tier)[0], np.arctan2(*trial.arrays), 1e-6, 1e-37)
