"""The direct tier's kernels, by family. Importing a module puts its kernels into the table."""

from oarlock.devices.cpu.direct.kernels import elementwise, loops, movement, products, reductions, writes

__all__ = ["elementwise", "loops", "movement", "products", "reductions", "writes"]
