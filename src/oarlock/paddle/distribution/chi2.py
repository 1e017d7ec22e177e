"""The chi-squared distribution."""

from __future__ import annotations

from typing import Any

from oarlock.paddle.distribution._parameters import parameters, positive
from oarlock.paddle.distribution.gamma import Gamma


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal draws."""

    def __init__(self, df: Any) -> None:
        (self.df,) = parameters(positive("Chi2", "df", df))
        super().__init__(self.df / 2, 0.5)
