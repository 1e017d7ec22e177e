"""Seeding, under its older names."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.tensor.random import get_rng_state, seed, set_rng_state

__all__ = ["get_rng_state", "seed", "set_rng_state"]

_manual_program_seed = seed  # programs draw from the same generator as eager code

__getattr__ = attribute_reader(__name__)
