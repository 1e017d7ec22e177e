"""How a card is to compute, as its kind and Paddle's flags say."""

from __future__ import annotations

import os
from typing import NamedTuple

from oarlock import settings

TF32_PRODUCTS, TF32_CONVOLUTIONS = "FLAGS_cublas_allow_tf32", "FLAGS_cudnn_allow_tf32"
DETERMINISTIC = "FLAGS_cudnn_deterministic", "FLAGS_embedding_deterministic"
FLAGS = {TF32_PRODUCTS: False, TF32_CONVOLUTIONS: True} | dict.fromkeys(DETERMINISTIC, False)


class Abilities(NamedTuple):
    accelerator: bool = False
    tf32: bool = False
    fused_attention: bool = False


class Modes(NamedTuple):
    """With a graph, this is all that an executable depends on."""

    accelerator: bool
    fused_attention: bool
    tf32_products: bool
    tf32_convolutions: bool
    deterministic: bool


def is_on(flag: str) -> bool:
    return settings.flag(flag, FLAGS[flag])


def current(abilities: Abilities) -> Modes:
    tf32 = abilities.tf32 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    return Modes(
        abilities.accelerator,
        abilities.fused_attention,
        tf32 and is_on(TF32_PRODUCTS),
        tf32 and is_on(TF32_CONVOLUTIONS),
        any(map(is_on, DETERMINISTIC)),
    )
