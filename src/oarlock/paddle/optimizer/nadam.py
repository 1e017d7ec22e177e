"""Adam with Nesterov's momentum (Dozat, 2016)."""

from __future__ import annotations

from typing import Any

from oarlock.ops import optimizers
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._adam_variant import AdamVariant, Numbers
from oarlock.paddle.optimizer._types import Clip, Decay, Parameters
from oarlock.paddle.optimizer.lr import LRScheduler

_BASE = 0.96


class NAdam(AdamVariant):
    """Looks one step of momentum ahead. That rises towards `beta1`, as fast as `momentum_decay` says."""

    _number_slots = ("momentum_decay_pow", "beta2_pow", "mu_product")
    _settings = (*AdamVariant._settings, "momentum_decay")
    _operator = optimizers.nadam

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.002,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._beta1, self._beta2, self._epsilon, self._momentum_decay = beta1, beta2, epsilon, momentum_decay
        self._check_settings()
        self._refuse_negative("NAdam", momentum_decay=momentum_decay)

    def _advanced(self, numbers: Numbers, settings: Numbers) -> tuple[Numbers, list[Any]]:
        decayed, power2 = numbers["momentum_decay_pow"] * _BASE, numbers["beta2_pow"] * settings["beta2"]
        now, ahead = (
            settings["beta1"] * (1 - x ** settings["momentum_decay"] / 2) for x in (decayed, decayed * _BASE)
        )
        product = numbers["mu_product"] * now
        factors = [(1 - now) / (1 - product), ahead / (1 - product * ahead), power2]
        return dict(zip(self._number_slots, (decayed, power2, product))), factors
