"""Sizes that change from run to run must soon stop costing compilations."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.graph import SizeScope, sizes
from oarlock.runtime.execute import families

pytestmark = pytest.mark.usefixtures("always_compile")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def test_sizes_are_alike_only_if_something_links_them():
    scope = SizeScope()
    a, b, c, d = (scope.symbol(12) for _ in range(4))
    assert not sizes.alike(a * 3, b * 3)
    assert not scope.guards
    assert sizes.alike(a // 2 * 2, a)
    assert scope.evaluator(())(13, 12, 12, 12) is None
    assert a == b and b == c
    assert sizes.alike(a * 3, c * 3)
    assert not sizes.alike(a, d)


def test_branches_whose_sizes_meet_by_chance_may_part_again():
    with oarlock.observe() as seen:
        for counts in [(40, 50), (60, 60), (70, 45), (33, 90)]:
            a, b = (normal(count, 8) for count in counts)
            x, y = paddle.to_tensor(a), paddle.to_tensor(b)
            shift = x.mean(0) * 2
            found = [x + shift, y * shift]
            np.testing.assert_allclose(found[1].numpy(), b * a.mean(0) * 2, atol=1e-5)
    assert len(seen.compilations) == 2


def test_sizes_that_have_parted_never_share_a_symbol_again(monkeypatch):
    monkeypatch.setattr(families, "_VARIANTS", 1)
    with oarlock.observe() as seen:
        for shape in [(3, 4), (5, 5), (70, 70), (70, 40000), (70, 70), (80, 60)]:
            found = paddle.to_tensor(np.ones(shape, "float32")).sum(1).numpy()
            assert found.tolist() == [shape[1]] * shape[0]
    assert all("s1" in later.optimized for later in seen.compilations[1:])


def test_a_product_may_get_fewer_rows_than_its_tile(guarded):
    weight = normal(24, 40)
    with oarlock.observe() as seen:
        for rows in [20, 16, *range(2, 16)]:
            x = normal(rows, 24)
            found = (paddle.to_tensor(x) @ paddle.to_tensor(weight)).numpy()
            np.testing.assert_allclose(found, x @ weight, atol=1e-4)
    assert len(seen.compilations) == 2
