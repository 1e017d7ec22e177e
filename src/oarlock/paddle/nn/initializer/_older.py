"""The initialisers' older names and arguments. A `seed` other than 0 fixes the values."""

from __future__ import annotations

from oarlock.graph import DType
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._drawing import Shape
from oarlock.paddle.nn.initializer.initializer import Initializer
from oarlock.paddle.nn.initializer.kaiming import KaimingNormal, KaimingUniform
from oarlock.paddle.nn.initializer.normal import Normal, TruncatedNormal
from oarlock.paddle.nn.initializer.uniform import Uniform
from oarlock.paddle.nn.initializer.xavier import XavierNormal, XavierUniform
from oarlock.runtime.tensor import generator

__all__ = [
    "MSRAInitializer", "NormalInitializer", "TruncatedNormalInitializer", "UniformInitializer",
    "XavierInitializer",
]  # fmt: skip


class _Seeded(Initializer):
    def __init__(self, drawing: Initializer, seed: int) -> None:
        self._drawing, self._seed = drawing, seed

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if not self._seed:
            return self._drawing._values(shape, dtype)
        with generator.default.borrowed((self._seed, 0)):
            return self._drawing._values(shape, dtype)


class UniformInitializer(_Seeded):
    """`Uniform`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        super().__init__(Uniform(low, high), seed)


class NormalInitializer(_Seeded):
    """`Normal`."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(Normal(loc, scale), seed)


class TruncatedNormalInitializer(_Seeded):
    """`TruncatedNormal`."""

    def __init__(
        self, loc: float = 0.0, scale: float = 1.0, seed: int = 0, a: float = -2.0, b: float = 2.0
    ) -> None:
        super().__init__(TruncatedNormal(loc, scale, a, b), seed)


class XavierInitializer(_Seeded):
    """`XavierUniform` or `XavierNormal`."""

    def __init__(
        self, uniform: bool = True, fan_in: float | None = None, fan_out: float | None = None, seed: int = 0,
        gain: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__((XavierUniform if uniform else XavierNormal)(fan_in, fan_out, gain), seed)


class MSRAInitializer(_Seeded):
    """`KaimingUniform` or `KaimingNormal`."""

    def __init__(
        self, uniform: bool = True, fan_in: float | None = None, seed: int = 0, negative_slope: float = 0,
        nonlinearity: str = "relu", mode: str = "fan_in",
    ) -> None:  # fmt: skip
        kind = KaimingUniform if uniform else KaimingNormal
        super().__init__(kind(fan_in, negative_slope, nonlinearity, mode), seed)
