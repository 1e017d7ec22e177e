"""Paddle's published weights, and the functions that load them into a new model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from oarlock.paddle.framework.io import load
from oarlock.paddle.nn import Layer
from oarlock.paddle.utils.download import get_weights_path_from_url

HAPI = "https://paddle-hapi.bj.bcebos.com/models/{}.pdparams"
IMAGENET = "https://paddle-imagenet-models-name.bj.bcebos.com/dygraph/{}_pretrained.pdparams"

_Model = TypeVar("_Model", bound=Layer)
_Urls = Mapping[str, tuple[str, str]]


def named_alike(md5sums: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """The `model_urls` of files that are named for their models."""
    return {name: (HAPI.format(name), md5sum) for name, md5sum in md5sums.items()}


def with_weights(model: _Model, pretrained: bool, name: str, urls: _Urls) -> _Model:
    """The model. Published weights that do not fit it, such as another classifier's, are skipped."""
    if pretrained:
        if name not in urls:
            raise ValueError(f"{name}: has no published weights; these have: {', '.join(urls)}")
        model.set_state_dict(load(get_weights_path_from_url(*urls[name])))
    return model


def constructor(
    name: str, urls: _Urls, kind: type[_Model], *arguments: Any, **settings: Any
) -> Callable[..., _Model]:
    """The function `name(pretrained=False, **kwargs)`, which makes one size of a model."""

    def construct(pretrained: bool = False, **kwargs: Any) -> _Model:
        return with_weights(kind(*arguments, **settings | kwargs), pretrained, name, urls)

    construct.__name__ = construct.__qualname__ = name
    construct.__module__ = kind.__module__
    construct.__doc__ = f"A `{kind.__name__}`, which takes the keywords. `pretrained` loads ImageNet weights."
    return construct
