"""Products that read a parameter where it lies, so that it exists only once."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.lower import weights

pytestmark = pytest.mark.usefixtures("always_compile")
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-8}


@pytest.fixture(autouse=True)
def inference():
    with paddle.no_grad():
        yield


@pytest.fixture
def large_model(monkeypatch):
    monkeypatch.setattr(weights, "_LARGE_MODEL", 0)
    monkeypatch.setattr(weights, "_FAR_BYTES", 0)


def tensor(shape, dtype):
    made = paddle.to_tensor(np.random.default_rng(shape).normal(size=shape)).astype(dtype)
    return made, made.astype("float64").numpy()


def parameter(shape, dtype):
    values, exact = tensor(shape, dtype)
    made = paddle.create_parameter(shape, dtype)
    made.set_value(values)
    made.numpy()
    return made, exact


def kernels_of_product(rows, depth, columns, dtype, transposed, batch=()):
    """The listing, after the result has been checked."""
    x, left = tensor((*batch, rows, depth), dtype)
    weight, right = parameter((*batch, columns, depth) if transposed else (*batch, depth, columns), dtype)
    with oarlock.observe() as seen:
        found = paddle.matmul(x, weight, transpose_y=transposed).abs().astype("float64").numpy()
    expected = abs(left @ (right.swapaxes(-1, -2) if transposed else right))
    np.testing.assert_allclose(
        found, expected, rtol=TOLERANCES[dtype], atol=min(TOLERANCES[dtype], 1e-5) * 30
    )
    return "\n".join(compilation.kernels for compilation in seen.compilations)


@pytest.mark.usefixtures("guarded", "large_model")
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype", "batch"),
    [
        (1, 97, 531, "float32", ()),
        (1, 1702, 70, "bfloat16", ()),
        (8, 64, 96, "float32", ()),
        (5, 2, 17, "float16", ()),
        (3, 35, 50, "float64", (2,)),
        (11, 300, 70, "float16", (2,)),
        (19, 1601, 37, "bfloat16", ()),
        (151, 518, 130, "bfloat16", ()),
        (290, 257, 19, "float32", ()),
    ],
)
def test_a_large_model_keeps_no_copy(rows, depth, columns, dtype, batch, transposed):
    kernels = kernels_of_product(rows, depth, columns, dtype, transposed, batch)
    assert "(cached)" not in kernels
    assert ("in place by columns" if transposed else "in place by rows") in kernels


@pytest.mark.usefixtures("guarded", "large_model")
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("counts", [(2, 3, 5, 2, 9, 40), (20, 15, 3, 200)])
def test_the_rows_may_change(counts, transposed):
    listings = [kernels_of_product(rows, 43, 45, "float32", transposed) for rows in counts]
    assert not any(listings[2:])


@pytest.mark.usefixtures("large_model")
def test_the_first_operand_may_be_transposed():
    (x, left), (weight, right) = tensor((40, 6), "float32"), parameter((24, 40), "float32")
    with oarlock.observe() as seen:
        np.testing.assert_allclose((x.T @ weight.T).numpy(), left.T @ right.T, atol=1e-4)
    assert "(cached)" not in seen.compilations[0].kernels


@pytest.mark.parametrize(("rows", "columns", "copied"), [(2, 1040, False), (64, 1040, True), (2, 512, True)])
def test_a_small_model_packs_all_but_large_weights_with_few_rows(rows, columns, copied):
    assert ("(cached)" in kernels_of_product(rows, 1024, columns, "float32", False)) == copied


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_no_copy_is_wider_than_its_weight(dtype, monkeypatch):
    monkeypatch.setattr(target.Target, "multiplies_pairs", False)
    assert "(cached)" not in kernels_of_product(30, 26, 48, dtype, False)
