"""A whole device plug-in, with every optional part of the protocol. It is a simulator."""

import os

import numpy as np

from oarlock.plugin import KernelDevice, Properties
from oarlock_abacus import driver, extras, fused, links, primitives  # noqa: F401  # four add kernels
from oarlock_abacus.library import kernels


class Abacus(KernelDevice):
    description = "An example plug-in, on NumPy"
    simulated = True
    kernels = kernels
    fused_operators = (fused.abacus_linear_relu, fused.abacus_multiply_add)
    defers_checks = True
    narrows_int64 = os.environ.get("ABACUS_INTEGER_BITS") == "32"

    @classmethod
    def count(cls):
        return 2

    def __init__(self, index):
        super().__init__(index)
        self.allocated = self.peak = 0

    def open_stream(self):
        return driver.Stream()

    def upload(self, array):
        memory = driver.Allocation(self, array.shape, array.dtype)
        driver.enqueue(self, np.asarray, [array.copy()], [memory])  # the program may change its own array
        return memory

    def download(self, memory):
        array = np.empty_like(memory.cells)
        self.current_stream().call(lambda: np.copyto(array, memory.read()))
        return array

    def copy_from(self, card, memory):
        copy = driver.Allocation(self, memory.cells.shape, memory.cells.dtype)
        driver.enqueue(self, np.asarray, [memory], [copy])
        return copy

    def memory(self):
        """It keeps no pool, so it reserves only what is allocated."""
        now, most = self.allocated, self.peak
        return {"allocated": now, "reserved": now, "max_allocated": most, "max_reserved": most}

    def reset_peak(self, figure):
        self.peak = self.allocated

    def device_properties(self):
        return Properties(
            "Abacus (simulated)", major=1, minor=0, total_memory=1 << 30, multi_processor_count=1
        )
