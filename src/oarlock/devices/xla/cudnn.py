"""NVIDIA's libraries. JAX has no public way to their versions, or to attention's statistics in float32."""

from __future__ import annotations

import importlib
from typing import Any

from jax import Array


def _attention() -> Any:
    return importlib.import_module("jax._src.cudnn.fused_attention_stablehlo")


def versions() -> tuple[int, int]:
    """CUDA's and cuDNN's, as in 13000 and 91900."""
    known = importlib.import_module("jax._src.lib").cuda_versions
    return known.cuda_runtime_get_version(), known.cudnn_get_version()


def attend(
    query: Array, key: Array, value: Array, mask: Array | None, scale: float, causal: bool
) -> tuple[Array, Array]:
    """The result, and the logarithm of each query's sum of exponentials. Heads come first, as in a graph."""
    library = _attention()
    result, logarithms = library.dot_product_attention(
        *(x.swapaxes(1, 2) for x in (query, key, value)),
        mask=mask,
        scale=scale,
        mask_type=library.MaskType.CAUSAL if causal else library.MaskType.NO_MASK,
        return_residual=True,
    )
    return result.swapaxes(1, 2), logarithms[..., None]
