"""All that the process remembers of the graphs that it has run, and when it forgets.

A graph's tier follows from its history. So that an experiment which is repeated in one process gives the
same bits, a seed starts the history again: at once for work without parameters, and for the rest as soon as a
new model is made. A program that seeds each of its steps thus keeps its model's code.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.devices import Device, InputInfo
from oarlock.devices.cpu.device import Cpu
from oarlock.graph import Graph
from oarlock.passes.resizing import split_sizes
from oarlock.runtime.execute import reasons, tiers
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.execute.compilation import Template
from oarlock.runtime.execute.families import Family

# The caches weigh an entry by its calls, which take some hundreds of bytes each, and by this many more.
OVERHEAD = 256
_CALLS = 1 << 17


class Memory:
    def __init__(self) -> None:
        self.recordings: BoundedCache[Any] = BoundedCache(_CALLS)  # by their calls' forms
        self.executables: BoundedCache[Any] = BoundedCache(
            _CALLS
        )  # of recordings, by their sizes and layouts
        self.histories: BoundedCache[tiers.History] = BoundedCache(_CALLS)

    def clear(self) -> None:
        for cache in self.recordings, self.executables, self.histories:
            cache.clear()


# Apart, so that a batch of samples that all differ does not push out a model's plans.
of_models, of_data = Memory(), Memory()
of_other_devices = Memory()  # they have one tier, so they have no reason to forget
_seeded = False


def memory(device: Device, has_parameters: bool) -> Memory:
    return (of_models if has_parameters else of_data) if isinstance(device, Cpu) else of_other_devices


def note_seed() -> None:
    global _seeded
    if tiers.mode == "auto":
        _seeded = True
        of_data.clear()


def note_new_parameter() -> None:
    global _seeded
    if _seeded:
        _seeded = False
        of_models.clear()


def keyed(
    graph: Graph, sources: Sequence[InputInfo], device: Device, prompt: bool
) -> tuple[reasons.Key, Template]:
    """For a graph without symbols. Graphs that differ only in their sizes and layouts have one key."""
    parameters = [n for n, source in enumerate(sources) if source.parameter]
    structure, sizes = split_sizes(graph, {graph.inputs[n] for n in parameters})
    roles = tuple([source._replace(layout=None) for source in sources])
    key = reasons.Key(device, structure, roles, tuple([node.origin for node in graph.nodes]), prompt)
    return key, Template(graph, (), sizes, parameters)


def shared(key: reasons.Key, template: Template) -> tiers.History:
    histories = memory(key.device, bool(template.parameters)).histories
    if (history := histories.get(key)) is None:
        family = Family(template, key.device, lambda: reasons.novel(key, histories.keys()))
        history = histories.put(key, tiers.History(family, key.prompt), len(key.origins) + OVERHEAD)
    return history
