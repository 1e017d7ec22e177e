"""Where recorded work is cut, and which of it is compiled."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.runtime.execute import plans


@pytest.fixture
def default_compile(always_compile, monkeypatch):
    """The default setting, with nothing pending and no plans."""
    monkeypatch.setattr(plans, "always_compile", False)


def test_reducing_a_large_tensor_is_large_work_and_picking_from_it_is_not(default_compile):
    x = paddle.to_tensor(np.ones((2048, 1024), "float32"))
    with oarlock.observe() as seen:
        assert x[3, :2].tolist() == x[[1, 5]][:, 0].tolist() == [1, 1]
        assert not seen.compilations
        assert x.sum().item() == 2048 * 1024
    assert len(seen.compilations) == 1
