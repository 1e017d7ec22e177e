"""The direct tier's kernels, by family. Importing a module puts its kernels into the table."""

from oarlock.devices.cpu.direct.kernels import (
    convolution,
    elementwise,
    halves,
    indexing,
    loops,
    losses,
    movement,
    pooling,
    products,
    random,
    reductions,
    writes,
)

__all__ = [
    "convolution",
    "elementwise",
    "halves",
    "indexing",
    "loops",
    "losses",
    "movement",
    "pooling",
    "products",
    "random",
    "reductions",
    "writes",
]
