"""The compiler's stages in order, and their result written down as a schedule."""

from __future__ import annotations

import functools
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from oarlock.devices.cpu.codegen.kernel import generate
from oarlock.devices.cpu.codegen.runner import ARENA, FIRST_INPUT
from oarlock.devices.cpu.ir.expressions import Storage
from oarlock.devices.cpu.ir.kernels import Kernel, Signature
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower import lowering
from oarlock.devices.cpu.native import compile_workers, jit
from oarlock.devices.cpu.optimize import fusion, loops, memory_plan, split_reductions, tile_fusion
from oarlock.devices.cpu.optimize.memory_plan import Lifetime
from oarlock.devices.cpu.run import threads
from oarlock.devices.cpu.run.derived import Form
from oarlock.devices.cpu.run.schedule import SCRATCH, Block, Formula, Group, Launch, Place, Schedule, formula
from oarlock.devices.protocol import InputInfo
from oarlock.graph import Graph, Size, SizeScope, sizes

# No kernel reads a complex number, but a call that was dropped may leave one behind. "?" packs any object.
_NUMBER_FORMATS = {"int": "q", "float": "d", "complex": "?7x"}


def compile_graph(
    graph: Graph, infos: Sequence[InputInfo], scope: SizeScope, target: Target
) -> tuple[Schedule, dict[str, jit.Code]]:
    """The schedule, and the code for each of its kernels' texts."""
    lowered = lowering.lower(graph, infos, target)
    kept = lowered.check_flags | {storage for storage, _ in lowered.outputs}
    fused = fusion.fuse(lowered.kernels, kept)
    split = [part for kernel in fused for part in split_reductions.split(kernel, target)]
    tiled = tile_fusion.fuse_tiles(split, kept, target, threads.count())
    kernels = [x if x.fixed else loops.plan_loops(x, target, threads.count()) for x in tiled]
    builder = _ScheduleBuilder(lowered, kernels, kept)
    return builder.build(graph, scope), _code(builder.kernels_by_text, target)


def _code(kernels: Mapping[str, tuple[Kernel, Signature]], target: Target) -> dict[str, jit.Code]:
    @functools.cache
    def ir(text: str) -> str:
        return generate(*kernels[text], target)

    missing = [text for text in kernels if not jit.is_cached(text, target)]
    count = compile_workers.worth_starting(len(missing), threads.count())
    with compile_workers.compiling({text: ir(text) for text in missing}, target, count):
        return {text: jit.load(text, target, functools.partial(ir, text)) for text in kernels}


def _work(kernel: Kernel) -> Size:
    """Roughly the time that one thread takes, in units of one vector lane's simple operation."""
    points = sizes.product(kernel.extents + kernel.reduced)
    if kernel.serial:
        return 0
    if kernel.condition or kernel.fixed:
        return points // 2
    return points // min(kernel.tile.rows, 2) if kernel.tile else points * (kernel.operations + 2)


def _writing(steps: Sequence[Sequence[Kernel]], storages: Collection[Storage]) -> list[int]:
    return [
        n for n, step in enumerate(steps) if any(not kernel.written.isdisjoint(storages) for kernel in step)
    ]


def _forms(cached: Sequence[Kernel], inputs: Sequence[Storage]) -> dict[Storage, Form]:
    """How each storage that these kernels write comes from parameters, in terms that hold in any graph."""
    forms = {storage: Form("parameter", 0, [n], []) for n, storage in enumerate(inputs)}
    for step, kernel in enumerate(cached):
        signature = Signature(kernel)
        read = [forms[x] for x in signature.storages if x not in kernel.written]
        parameters = list(dict.fromkeys(n for form in read for n in form.parameters))
        operands = [(form.recipe, [parameters.index(n) for n in form.parameters]) for form in read]
        steps = sorted({step}.union(*(form.steps for form in read)))
        for position, storage in enumerate(signature.storages):
            if storage in kernel.written:
                size = int(storage.size) * storage.dtype.itemsize
                recipe = hashlib.sha256(f"{signature.text} {operands} {position} {size}".encode())
                forms[storage] = Form(recipe.hexdigest(), size, parameters, steps)
    return forms


class _ScheduleBuilder:
    """Gives each storage its place, and turns sizes into formulas."""

    def __init__(self, lowered: lowering.Lowered, kernels: Sequence[Kernel], kept: set[Storage]) -> None:
        self._lowered = lowered
        self._cached, others = memory_plan.split_cached(kernels, lowered.inputs, kept)
        used_later = memory_plan.lifetimes(others)
        filled = dict.fromkeys(store.storage for kernel in self._cached for store in kernel.stores)
        self._cache = [storage for storage in filled if storage in used_later]
        checked = max(_writing([[kernel] for kernel in others], lowered.check_flags), default=-1) + 1
        self._alias_roots = memory_plan.overwrites(others, {*lowered.inputs, *self._cache}, kept, checked)
        self._kernels = self._cached + [x for x in others if not memory_plan.is_no_op(x, self._alias_roots)]
        self._lives = memory_plan.lifetimes(self._kernels)
        self._formulas: dict[str, None] = {}
        self._places: dict[Storage, Place] = {}
        self.kernels_by_text: dict[str, tuple[Kernel, Signature]] = {}

    def _alias_root(self, storage: Storage) -> Storage:
        return self._alias_roots.get(storage, storage)

    def _needed(self, size: Size) -> Formula:
        if isinstance(text := formula(size), str):
            self._formulas[text] = None
        return text

    def _blocks(self, slot: int, lives: dict[Storage, Lifetime]) -> list[Block]:
        self._places |= {storage: (slot, number) for number, storage in enumerate(lives)}
        return [(self._needed(x.size * x.dtype.itemsize), *life) for x, life in lives.items()]

    def _arena(self, steps: Sequence[Sequence[Kernel]], checked: int) -> list[Block]:
        """All that has no place yet. Check flags are read when the step `checked` is reached."""
        lives: dict[Storage, Lifetime] = {}
        checking, flags = sum(map(len, steps[:checked])), self._lowered.check_flags
        for storage, life in self._lives.items():
            if (root := self._alias_root(storage)) not in self._places and not root.local:
                first, last = lives.get(root, life)
                read = checking if storage in flags else 0
                lives[root] = Lifetime(min(first, life.first), max(last, life.last, read))
        return self._blocks(ARENA, lives)

    def build(self, graph: Graph, scope: SizeScope) -> Schedule:
        lowered = self._lowered
        steps = [list(step) for _, step in itertools.groupby(self._kernels, key=lambda x: x.loop or x)]
        numbers = [storage for storage in lowered.inputs if storage.number]
        count = len(lowered.inputs) - len(numbers)
        sharers = Counter(self._alias_root(storage) for storage, _ in lowered.outputs)
        given = set(lowered.inputs)
        fresh = [storage for storage in sharers if storage not in given]
        framed = enumerate([*lowered.inputs[:count], *fresh, *numbers, *self._cache], FIRST_INPUT)
        self._places |= {storage: (slot, 0) for slot, storage in framed}
        checked = max(_writing(steps, lowered.check_flags), default=-1) + 1
        forms = _forms(self._cached, lowered.inputs)
        arena, groups = self._arena(steps, checked), [self._group(step) for step in steps]

        outputs = []
        for value, (storage, layout) in zip(graph.outputs, lowered.outputs):
            root = self._alias_root(storage)
            shared = sharers[root] > 1 or (root in given and not root.donated)
            outputs.append((self._places[root][0] - FIRST_INPUT, list(layout) if layout else None, shared))
            for size in value.shape:
                self._needed(size)
        positions = {node: number for number, node in enumerate(graph.nodes)}
        checks = [
            (positions[node], [self._places[self._alias_root(x)][1] for x in found])
            for node, found in lowered.checks
        ]
        fresh_bytes = [self._needed(storage.size * storage.dtype.itemsize) for storage in fresh]
        derived = [forms[storage] for storage in self._cache]
        over_inputs = {storage for storage, root in self._alias_roots.items() if root.donated}
        return Schedule(
            groups, list(self._formulas), list(scope.guards), arena, derived, fresh_bytes, outputs, checks,
            inputs=count,
            number_format="".join(_NUMBER_FORMATS[storage.dtype.kind] for storage in numbers),
            cached_steps=len(self._cached),
            checked=checked,
            overwriting=min(_writing(steps, over_inputs), default=len(steps)),
        )  # fmt: skip

    def _group(self, kernels: Sequence[Kernel]) -> Group:
        loop, scratch = kernels[0].loop, None
        if loop and loop.counter.local:  # it comes first, where the runner writes it
            local = [loop.counter, *(x for kernel in kernels for x in kernel.storages if x.local)]
            scratch = self._blocks(SCRATCH, {storage: self._lives[storage] for storage in local})
        return Group(
            [self._launch(kernel) for kernel in kernels],
            self._needed(loop.iterations) if loop else None,
            scratch,
        )

    def _launch(self, kernel: Kernel) -> Launch:
        signature = Signature(kernel)
        self.kernels_by_text[signature.text] = kernel, signature
        accesses = defaultdict(list)
        for read in kernel.loads:
            accesses[read.data].append(sorted(read.axes))
        for store in kernel.stores:
            accesses[store.storage].append(list(range(len(kernel.extents))))
        return Launch(
            kernel.name,
            signature.text,
            [self._places[self._alias_root(storage)] for storage in signature.storages],
            [self._needed(size) for size in signature.dims],
            self._needed(kernel.tasks),
            self._needed(_work(kernel)),
            [formula(size) for size in kernel.extents],
            [formula(size) for size in kernel.reduced],
            bool(kernel.tile or kernel.fixed),
            [(formula(x.size), x.dtype.itemsize, axes) for x, axes in accesses.items() if not x.local],
        )
