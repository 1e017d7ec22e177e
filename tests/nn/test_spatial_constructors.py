"""The 1-D, 2-D and 3-D forms of a layer share a constructor, and each keeps its own default layout."""

import inspect

import pytest

from oarlock.paddle import nn

_FAMILIES = {
    "Conv{}D": ("123", (2, 2, 1)),
    "Conv{}DTranspose": ("123", (2, 2, 1)),
    "BatchNorm{}D": ("123", (2,)),
    "InstanceNorm{}D": ("123", (2,)),
    "MaxPool{}D": ("23", (2,)),
    "AvgPool{}D": ("23", (2,)),
    "LPPool{}D": ("12", (2, 2)),
    "MaxUnPool{}D": ("123", (2,)),
    "Pad{}D": ("123", (1,)),
    "Dropout{}D": ("23", ()),
}
_LAYOUTS = {"1": "NCL", "2": "NCHW", "3": "NCDHW"}


@pytest.mark.parametrize("family", _FAMILIES)
def test_each_rank_shows_and_uses_its_own_layout(family):
    ranks, arguments = _FAMILIES[family]
    for rank in ranks:
        kind = getattr(nn, family.format(rank))
        assert inspect.signature(kind).parameters["data_format"].default == _LAYOUTS[rank]
        kept = vars(kind(*arguments))
        assert kept.get("data_format", kept.get("_data_format")) == _LAYOUTS[rank]
