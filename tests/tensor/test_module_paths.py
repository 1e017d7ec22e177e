"""Names at Paddle's other module paths."""

import importlib
import pkgutil

import pytest

from oarlock import paddle
from oarlock.paddle._core.missing import other_paths


@pytest.mark.parametrize("path", sorted(other_paths()))
def test_a_module_has_the_names_of_its_rows(path):
    module = importlib.import_module(path)
    for home, names in other_paths()[path]:
        owner = pkgutil.resolve_name(home)
        for name in owner.__all__ if names == ["*"] else names:
            assert getattr(module, name.partition("=")[0]) is getattr(owner, name.rpartition("=")[2]), name


def test_a_module_of_rows_is_an_attribute_and_lacks_other_names():
    assert paddle.base.dygraph.base.no_grad is paddle.no_grad
    with pytest.raises(AttributeError, match="Oarlock does not have it"):
        paddle.base.dygraph.base.conv2d  # noqa: B018
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("oarlock.paddle.base.dygraph.other")
