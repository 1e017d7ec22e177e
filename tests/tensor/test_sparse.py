"""Sparse tensors agree with their dense forms, in values and in the gradients of the stored elements."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import sparse, static
from oarlock.paddle.nn import functional as F

S = sparse.nn.functional


def holey(*shape, blocks=0):
    rng = np.random.default_rng(sum(shape))
    kept = rng.random([*shape[: len(shape) - blocks], *[1] * blocks]) < 0.5
    return (rng.uniform(-1, 1, shape) * kept).astype("float32")


def assert_like_dense(array, on_sparse, on_dense, form):
    x = paddle.to_tensor(array, stop_gradient=False)
    stored = x.detach().to_sparse_csr() if form == "csr" else x.detach().to_sparse_coo(form)
    stored.stop_gradient = False
    found, wanted = on_sparse(stored), on_dense(x)
    found = found if isinstance(found, paddle.Tensor) else found.to_dense()
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=1e-5)
    weights = paddle.to_tensor(np.random.default_rng(0).normal(size=wanted.shape), "float32")
    found.backward(weights), wanted.backward(weights)
    np.testing.assert_allclose(stored.grad.numpy(), x.grad.numpy() * (array != 0), atol=1e-5)


OTHER, MATRICES = paddle.to_tensor(holey(2, 3, 4)[::-1].copy()), paddle.to_tensor(holey(2, 4, 5))
FUNCTIONS = {
    "tanh": (sparse.tanh, paddle.tanh),
    "transpose": (lambda x: sparse.transpose(x, [2, 0, 1]), lambda x: x.transpose([2, 0, 1])),
    "reshape": (lambda x: sparse.reshape(x, [-1, 6]), lambda x: x.reshape([4, 6])),
    "sum": (lambda x: sparse.sum(x, -1), lambda x: x.sum(-1)),
    "total": (sparse.sum, lambda x: x.sum().reshape([1])),
    "slice": (lambda x: sparse.slice(x, [1, 2], [1, -3], [9, 3]), lambda x: x[:, 1:, 1:3]),
    "subtract": (lambda x: sparse.subtract(x, OTHER.to_sparse_coo(3)), lambda x: x - OTHER),
    "multiply": (lambda x: sparse.multiply(x, OTHER.to_sparse_coo(3)), lambda x: x * OTHER),
    "matmul": (lambda x: sparse.matmul(x, MATRICES), lambda x: x @ MATRICES),
    "softmax": (S.softmax, lambda x: F.softmax(x.masked_fill(x == 0, -1e9)) * (x != 0)),
}


@pytest.mark.parametrize("form", [3, "csr"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_its_dense_form(name, form):
    assert_like_dense(holey(2, 3, 4), *FUNCTIONS[name], form)


@pytest.mark.parametrize("axes", [[2], [0, 2], [1]])
@pytest.mark.parametrize("keepdim", [False, True])
def test_sums_of_dense_blocks(axes, keepdim):
    forms = lambda x: sparse.sum(x, axes, keepdim=keepdim), lambda x: x.sum(axes, keepdim=keepdim)
    assert_like_dense(holey(3, 4, 2, blocks=1), *forms, 2)


def test_convolutions_and_pooling_are_the_dense_ones_where_they_store_elements():
    images, weight = holey(2, 5, 6, 3, blocks=1), paddle.to_tensor(holey(3, 3, 3, 4))

    def dense(x, **window):
        return F.conv2d(x, weight.transpose([3, 2, 0, 1]), data_format="NHWC", **window)

    window = {"stride": 2, "padding": [1, 2], "dilation": [1, 2]}
    assert_like_dense(images, lambda x: S.conv2d(x, weight, **window), lambda x: dense(x, **window), 3)
    inside = paddle.to_tensor(images[..., :1] != 0)
    assert_like_dense(images, lambda x: S.subm_conv2d(x, weight), lambda x: dense(x, padding=1) * inside, 3)
    pooled = sparse.nn.MaxPool3D(2), lambda x: F.max_pool3d(x, 2, data_format="NDHWC")
    assert_like_dense(np.abs(holey(1, 4, 4, 4, 2, blocks=1)), *pooled, 4)


def test_rows_of_a_batch_start_again_at_zero():
    crows, cols = [0, 2, 2, 0, 1, 1, 0, 0, 0], [0, 1, 1]
    x = sparse.sparse_csr_tensor(crows, cols, [1.0, 2.0, 5.0])
    assert x.numpy().tolist() == [[[1, 2], [0, 0]], [[0, 5], [0, 0]], [[0, 0], [0, 0]]]
    again = x.to_dense().to_sparse_csr()
    assert (again.crows().tolist(), again.cols().tolist()) == (crows, cols)


def test_equal_coordinates_add_up_and_stray_ones_are_refused():
    x = sparse.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], [1.0, 2.0, 4.0]).coalesce()
    assert (x.indices().tolist(), x.values().tolist()) == ([[0, 1], [1, 0]], [2, 5])
    with pytest.raises(IndexError, match="a coordinate must be from 0 to 1, not 2"):
        sparse.sparse_coo_tensor([[0], [2]], [1.0], [2, 2]).numpy()


def test_a_program_takes_any_number_of_stored_elements():
    paddle.enable_static()
    try:
        with static.program_guard(program := static.Program(), static.Program()):
            result = sparse.sum(sparse.square(static.data("x", [3, 4]).to_sparse_coo(2)), 0).to_dense()
        for x in holey(3, 4), np.ones((3, 4), "float32"):
            np.testing.assert_allclose(
                static.Executor().run(program, {"x": x}, [result])[0], (x * x).sum(0), 1e-6
            )
    finally:
        paddle.disable_static()


def test_a_compressed_tensor_keeps_its_gradient():
    x = paddle.to_tensor([[1.0, 0], [0, 2]], stop_gradient=False)
    compressed = x.to_sparse_csr()
    sparse.square(compressed).backward()
    assert compressed.grad.to_dense().tolist() == x.grad.tolist() == [[2, 0], [0, 4]]


def test_the_batch_of_a_compressed_tensor_is_neither_sparse_nor_dense():
    x = paddle.ones([2, 2, 3])
    assert [(y.sparse_dim(), y.dense_dim()) for y in (x.to_sparse_csr(), x.to_sparse_coo(3))] == [
        (2, 0),
        (3, 0),
    ]
