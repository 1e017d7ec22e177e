"""Rectified Adam (Liu and others, 2020)."""

from __future__ import annotations

import math
from typing import Any

from oarlock.ops import optimizers
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._adam_variant import AdamVariant, Numbers
from oarlock.paddle.optimizer._types import Clip, Decay, Parameters
from oarlock.paddle.optimizer.lr import LRScheduler


class RAdam(AdamVariant):
    """Steps by momentum alone until the second moment averages over five gradients, then fades Adam in."""

    _number_slots = ("beta1_pow", "beta2_pow", "rho")  # at step t, rho is t * beta2_pow / (1 - beta2_pow)
    _operator = optimizers.radam

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._check_settings()
        self._refuse_negative("RAdam")

    def _advanced(self, numbers: Numbers, settings: Numbers) -> tuple[Numbers, list[Any]]:
        beta2 = settings["beta2"]
        power1, power2 = numbers["beta1_pow"] * settings["beta1"], numbers["beta2_pow"] * beta2
        rho = (numbers["rho"] * (beta2 - power2) + power2) / (1 - power2)
        limit = 2 / (1 - beta2) - 1
        span = limit - 2 * rho
        weights = [1.0, 0.0]
        if span > 5:
            trust = (span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span)
            weights = [0.0, math.sqrt(trust * (1 - power2))]
        return dict(zip(self._number_slots, (power1, power2, rho))), [x / (1 - power1) for x in weights]
