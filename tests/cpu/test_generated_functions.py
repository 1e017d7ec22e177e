"""Our own float32 functions and half-precision conversions, across their whole range."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

from oarlock.devices import InputInfo
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.ir import target
from oarlock.graph import OPS, SizeScope, build, dtypes

EVERY_MAGNITUDE = np.arange(0, 2**32, 4099, dtype=np.uint64).astype(np.uint32).view(np.float32)
EDGES = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 88.7, 88.8, -87.4, -103.9, -104.1], np.float32)


def run(isa, function, array):
    device = Cpu(isa)
    buffer = device.write(array)
    (result,) = device.compile(build(function, [buffer.type]), [InputInfo()], SizeScope()).bind([])(
        [buffer], []
    )
    return device.read(result).copy()


@pytest.mark.parametrize("isa", target.available())
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "erf"])
def test_within_four_units_in_the_last_place(isa, name):
    x = np.concatenate([EVERY_MAGNITUDE, EDGES])
    found = run(isa, OPS[name], x)
    with np.errstate(all="ignore"):
        exact = (scipy.special.erf if name == "erf" else getattr(np, name))(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    assert (np.abs(found[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= 4


@pytest.mark.parametrize("isa", target.available())
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_conversions_are_exact(isa, half):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(run(isa, lambda x: OPS["cast"](x, dtype=dtypes.float32), every), wide)
        values = np.concatenate([EVERY_MAGNITUDE, EDGES, wide[:-1] / 2 + wide[1:] / 2])  # ties included
        found = run(isa, lambda x: OPS["cast"](x, dtype=dtypes.find(np.dtype(half))), values)
        np.testing.assert_array_equal(found.astype(np.float32), values.astype(half).astype(np.float32))


def test_a_long_sum_does_not_drift():
    found = run(
        None, lambda x: OPS["sum"](x, axis=(0,), keepdim=False), np.full((3_000_001, 3), 0.1, np.float32)
    )
    np.testing.assert_allclose(found, 300_000.1, rtol=1e-4)
