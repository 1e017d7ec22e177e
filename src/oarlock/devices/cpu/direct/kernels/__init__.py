"""The direct tier's kernels, by family. Importing a module puts its kernels into the table."""

from oarlock.devices.cpu.direct.kernels import (
    attention,
    convolution,
    elementwise,
    indexing,
    loops,
    losses,
    movement,
    ordering,
    pooling,
    products,
    random,
    reductions,
    regions,
    sampling,
    streamed_products,
    writes,
)

__all__ = [
    "attention",
    "convolution",
    "elementwise",
    "indexing",
    "loops",
    "losses",
    "movement",
    "ordering",
    "pooling",
    "products",
    "random",
    "reductions",
    "regions",
    "sampling",
    "streamed_products",
    "writes",
]
