"""The compilations of one graph, for different sizes and layouts."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.devices import Buffer, Compiled, Device, Executable, observation
from oarlock.devices.protocol import Numbers
from oarlock.runtime.execute import reasons
from oarlock.runtime.execute.compilation import Job, Sources, Template
from oarlock.runtime.execute.patterns import SizePattern, Sizes

_VARIANTS = 8


class _Variant(NamedTuple):
    pattern: SizePattern
    sources: Sources
    compiled: Compiled

    def bind(self, sizes: Sizes) -> Executable | None:
        values = self.pattern.values(sizes)
        return None if values is None else self.compiled.bind(values)


class Rearranging:
    """Runs code that was compiled for other layouts, on copies of the inputs that differ."""

    def __init__(self, executable: Executable, given: Sources, needed: Sources, device: Device) -> None:
        self._executable, self._device = executable, device
        self.layouts = {n: y.layout for n, (x, y) in enumerate(zip(given, needed)) if x.layout != y.layout}

    def __call__(self, buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        layouts, rearranged, started = self.layouts, self._device.rearranged, time.perf_counter()
        moved = [rearranged(x, layouts[n]) if n in layouts else x for n, x in enumerate(buffers)]
        observation.note_kernel("rearranging", time.perf_counter() - started)
        return self._executable(moved, numbers)


class Family:
    def __init__(self, template: Template, device: Device, novelty: Callable[[], str]) -> None:
        """`novelty` says why the first compilation is needed."""
        self.template, self.device, self._novelty = template, device, novelty
        self._variants: deque[_Variant] = deque(maxlen=_VARIANTS)
        self._seen: SizePattern | None = None
        self.compilations = 0

    def find(self, sizes: Sizes, sources: Sources) -> Executable | None:
        for variant in list(self._variants):
            if variant.sources == sources and (executable := variant.bind(sizes)) is not None:
                return executable
        return None

    def find_for_other_layouts(self, sizes: Sizes, sources: Sources) -> Rearranging | None:
        for variant in list(self._variants)[::-1]:
            if variant.sources != sources and (executable := variant.bind(sizes)) is not None:
                return Rearranging(executable, sources, variant.sources, self.device)
        return None

    def note_sizes(self, sizes: Sizes) -> None:
        """The next compilation will serve these too, as far as its guards allow."""
        if self.template.symbols:
            self._seen = self._seen or SizePattern(sizes, range(len(sizes)))
        elif self._seen is None or not self.device.symbolic:
            self._seen = SizePattern(sizes)
        elif self._seen.values(sizes) is None:
            self._seen = self._seen.widened(sizes)

    def job(self, sizes: Sizes, sources: Sources) -> Job:
        """It makes its choices for these sizes."""
        self.note_sizes(sizes)
        assert self._seen is not None
        return Job(self.template, SizePattern(sizes, self._seen.symbols), sources, self.device)

    def reason(self, job: Job) -> str:
        if not self._variants:
            return self._novelty()
        pattern, sources, _ = self._variants[-1]
        return reasons.changed_input(job.sources, sources) or reasons.resized(
            pattern.sizes, job.pattern.sizes
        )

    def add(self, job: Job, compiled: Compiled) -> None:
        self._variants.append(_Variant(job.pattern, job.sources, compiled))
        self.compilations += 1

    def compiled(self, sizes: Sizes, sources: Sources) -> Executable:
        """Compiles here and now, if need be."""
        if (executable := self.find(sizes, sources)) is not None:
            return executable
        job = self.job(sizes, sources).settled()
        if job.sources == sources or (executable := self.find(sizes, job.sources)) is None:
            compiled = job.compile(lambda: self.reason(job))
            self.add(job, compiled)
            executable = compiled.bind(job.pattern.values(sizes) or ())
            assert executable is not None, "guards hold for the sizes that they came from"
        return (
            executable
            if job.sources == sources
            else Rearranging(executable, sources, job.sources, self.device)
        )
