"""The checks are only worth running if they can fail."""

import numpy as np
import pytest

from oarlock.conformance import judging, running
from oarlock.conformance.operands import tensor
from oarlock.conformance.records import Record, case
from oarlock.conformance.trials import trial_of, trial_on
from oarlock.devices.reference import Reference
from oarlock.graph import Composite
from oarlock.graph.dtypes import complex128, float64
from oarlock.ops.creation import positions
from oarlock.ops.elementwise import detach, expm1, maximum, where

from . import comparing


def cube(gradient, dtype=float64, holomorphic=True):
    op = Composite("cube", lambda x: x * x * x)
    op.grad, op.holomorphic = gradient, holomorphic
    sample = case(tensor(3, 37))
    return trial_of(Record(op, (sample,), None, (), (dtype,), True, 1), sample, dtype)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda g, out, x: None,
        lambda g, out, x: g * 0,
        lambda g, out, x: g * 3.01 * x * x,
        lambda g, out, x: 3 * x * x,
        lambda g, out, x: where(positions(x, 1) < 36, g * 3 * x * x, 0),
        lambda g, out, x: g * np.nan,
    ],
    ids=["missing", "zero", "slightly off", "ignores g", "drops the tail", "nan"],
)
def test_a_wrong_gradient_is_rejected(wrong):
    with pytest.raises(AssertionError, match="finite differences"):
        comparing.assert_like_finite_differences(cube(wrong))


def test_a_complex_gradient_without_the_conjugate_is_rejected():
    comparing.assert_like_finite_differences(cube(lambda g, out, x: g * 3 * x * x, complex128))
    with pytest.raises(AssertionError, match="finite differences"):
        comparing.assert_like_finite_differences(cube(lambda g, out, x: g * 3 * x * x, complex128, False))


def test_a_gradient_that_is_right_to_first_order_only_is_rejected():
    trial = cube(lambda g, out, x: g * 3 * x * detach(x))
    comparing.assert_like_finite_differences(trial)
    with pytest.raises(AssertionError, match="finite differences"):
        comparing.assert_like_finite_differences(comparing.gradients_alone(trial))


@pytest.mark.parametrize(
    ("found", "wanted", "fault"),
    [
        (np.float32([[1, 2]]), np.float32([1, 2]), "shape"),
        (np.float64([1, 2]), np.float32([1, 2]), "dtype"),
        (np.float32([1, 2.001]), np.float32([1, 2]), "values"),
        (np.float32([1, 0]), np.float32([1, np.nan]), "values"),
        (np.float32([1, np.nan]), np.float32([1, 0]), "values"),
        (np.float32([np.inf]), np.float32([-np.inf]), "values"),
        (np.float32([3e38, 3e38, 1]), np.float32([3e38, 3e38, 2]), "values"),
        (np.int64([2**60]), np.int64([2**60 + 1]), "values"),
    ],
)
def test_shape_dtype_and_values_are_judged_apart(found, wanted, fault):
    with pytest.raises(AssertionError, match=fault):
        judging.assert_agree("result", found, wanted)


def test_an_overwritten_input_is_noticed():
    def careless(buffers, numbers):
        buffers[0].memory **= 3
        return list(buffers)

    with pytest.raises(AssertionError, match="input 0 was overwritten"):
        running.execute(careless, cube(None), Reference())


def test_a_zero_of_the_wrong_sign_is_rejected_where_the_sign_is_defined():
    zeros = np.float32([0.0, -0.0])
    with pytest.raises(AssertionError, match=r"0\.0 for -0\.0"):
        comparing.assert_like_reference(trial_on(expm1, [zeros], {}), [abs(zeros)])
    comparing.assert_like_reference(trial_on(maximum, [zeros, -zeros], {}), [-abs(zeros)])
