"""The instruction set that code is generated for."""

from __future__ import annotations

import functools
import importlib
from typing import NamedTuple

from oarlock import settings
from oarlock.devices.cpu.ir import dots
from oarlock.graph import DType
from oarlock.graph.dtypes import bfloat16, int8

_VNNI = {"avx512": "+avx512vnni", "avx2": "+avxvnni"}


class Target(NamedTuple):
    name: str
    vector_bytes: int
    registers: int
    cpu: str  # LLVM's name for it
    features: str = ""

    @property
    def lanes(self) -> int:
        """Of float32."""
        return self.vector_bytes // 4

    @property
    def attributes(self) -> str:
        """Of a kernel's function, in LLVM IR."""
        width = 8 * self.vector_bytes
        return f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}" "no-builtins"'

    @property
    def multiplies_pairs(self) -> bool:
        """Whether one instruction adds two products of bfloat16 to each float32 lane."""
        return "+avx512bf16" in self.features

    def dot(self, dtype: DType) -> dots.Dot | None:
        """The best instruction for sums of products of that dtype, if it beats float32."""
        features = self.features.split(",")
        if dtype is not int8:
            return dots.BFLOAT16_PAIRS if dtype is bfloat16 and self.multiplies_pairs else None
        if self.name == "neon":
            return dots.ARM_BYTES if "+dotprod" in features else None
        return dots.VNNI if _VNNI.get(self.name) in features else dots.INT16_PAIRS


_NEON = Target("neon", 16, 32, "generic")  # every AArch64 has it

# Best first, each with the features that it needs. The host's best takes the host's own model and features.
_X86 = {
    Target("avx512", 64, 32, "x86-64-v4"): ("avx512f", "avx512bw", "avx512dq", "avx512vl"),
    Target("avx2", 32, 16, "x86-64-v3"): ("avx2", "fma", "bmi2"),
    Target("sse", 16, 16, "x86-64-v2"): (),
}


@functools.cache
def _runnable() -> dict[str, Target]:
    import llvmlite.binding as llvm

    architecture = llvm.get_process_triple().partition("-")[0]
    if architecture in ("aarch64", "arm64"):
        # NumPy is asked, as LLVM cannot list an Arm's features on every system.
        has_dots = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__["ASIMDDP"]
        return {_NEON.name: _NEON._replace(features="+dotprod" * has_dots)}
    if architecture != "x86_64":
        raise RuntimeError(
            f"the cpu device needs x86-64 or AArch64, not {architecture}; set OARLOCK_DEVICE=reference"
        )
    features = llvm.get_host_cpu_features()
    # A model's name implies more than those needs, and a virtual machine may hide any of it.
    lacking = ",".join(f"-{name}" for name, present in sorted(features.items()) if not present)
    targets = [x._replace(features=lacking) for x, needs in _X86.items() if all(map(features.get, needs))]
    targets[0] = targets[0]._replace(cpu=llvm.get_host_cpu_name(), features=features.flatten())
    return {target.name: target for target in targets}


def available() -> tuple[str, ...]:
    """The instruction sets that this host runs, best first."""
    return tuple(_runnable())


def select(name: str | None = None) -> Target:
    return _runnable()[name or settings.choice("OARLOCK_CPU_ISA", available())]
