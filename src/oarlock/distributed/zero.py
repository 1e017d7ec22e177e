"""Data parallelism without the copies (ZeRO, Rajbhandari and others, 2020).

Each rank updates a portion of every parameter, and so keeps only that portion of the optimizer's state
(stage 1), of the gradient too (stage 2), and of the parameter too (stage 3).
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from oarlock.distributed import averaging, bundles, communicator, job
from oarlock.distributed.flights import Tensors, untaped
from oarlock.distributed.portions import Home, Portion, Weight
from oarlock.distributed.sharded import Sharded, whole_on
from oarlock.graph import TensorType
from oarlock.ops.elementwise import add, multiply
from oarlock.runtime.lazy.values import Lazy, Scalar
from oarlock.runtime.tensor import state, tape, views
from oarlock.runtime.tensor.base import TensorBase, gradient_type, wrap
from oarlock.runtime.tensor.dispatch import filled, value_of
from oarlock.sharding.boxes import Ints
from oarlock.sharding.layouts import Layout, Mesh

BUCKET_ELEMENTS, SMALL_ELEMENTS = 1 << 23, 1 << 20
# A bucket is copied several times on its way, so it is a small part of the model, unless that is tiny.
_BUCKET_SHARE, _LEAST_BUCKET = 1 / 32, 1 << 14
_WHOLE_SHARE = 0.01  # of a model, that stage 3 may leave whole to save the messages of small parameters

_serials = itertools.count()
_numbers: dict[Mesh, Iterator[int]] = defaultdict(itertools.count)  # which a mesh's ranks count alike


class Axis(NamedTuple):
    """One axis of a mesh."""

    mesh: Mesh
    position: int


class _Cut(NamedTuple):
    layout: Layout
    home: Home
    split: bundles.Split | None  # of what this rank would hold without it; None outside the mesh

    @property
    def divides(self) -> bool:
        return self.layout.splits[self.home.along] is not None

    def taken(self, value: Lazy, kind: type[Portion] = Portion) -> Portion:
        """A plain value counts as equal on all ranks."""
        whole = value.bare() if isinstance(value, Portion) else Sharded.taking(value, self.layout.mesh)
        return kind.made_of(whole.laid_out(self.layout), self.home)


def _best_axis(shape: Ints, free: Iterable[int], count: int) -> int | None:
    """The first that wastes least on padding, of those that give every rank something."""
    widths = {n: -(-shape[n] // count) for n in free if 0 not in shape}
    fit = [n for n, width in widths.items() if width * (count - 1) < shape[n]]
    return min(fit, key=lambda n: widths[n] * count / shape[n], default=None)


def _cut_of(value: Any, axis: Axis, label: str) -> _Cut:
    (mesh, along), shape = axis, value.type.shape
    layout, plain = Sharded.taking(value, mesh).layout, not isinstance(value, Sharded)
    if isinstance(value, Portion):
        plain = value.home.plain
        layout = whole_on(mesh) if plain else value.home.layout(layout)
    splits = [*layout.splits]
    free = (n for n in range(len(shape)) if n not in splits)
    splits[along] = _best_axis(shape, free, mesh.shape[along])
    layout, home = Layout(mesh, (*splits,)), Home(along, plain, label)
    return _Cut(layout, home, home.split(layout, shape) if job.rank() in mesh.ranks else None)


def _hold(tensor: TensorBase, value: Lazy) -> None:
    """Unlike a write, it lets the layout change."""
    tensor._cell.value = value
    tensor._cell.version += 1


def _type(tensor: TensorBase) -> TensorType:
    return value_of(tensor).type


def _is_local(gradient: TensorBase | None) -> bool:
    return gradient is not None and not isinstance(value_of(gradient), Sharded)


class Sharding:
    """Each parameter is cut along its axis of a mesh. Those that are plain share one axis.

    A plain gradient is this rank's own, and is averaged over that axis and then over the ranks `replicas`:
    in stage 1 by `reduce_gradients`, and in the others during the backward pass. The mean is a `Portion`.
    """

    def __init__(
        self, axes: Mapping[Any, Axis], stage: int, replicas: Sequence[int] | None = None,
        equalizes: bool = False, bucket_elements: int = BUCKET_ELEMENTS, small_elements: int = SMALL_ELEMENTS,
        kept_whole: Collection[Any] = (), takes_gradients: bool = True,
    ) -> None:  # fmt: skip
        """It takes parameters over from an earlier sharding, unless that is of a higher stage.

        If it `equalizes`, all ranks start from the first one's values. Stage 3 does not cut `kept_whole`, nor
        a few parameters of at most `small_elements`.
        """
        if state.current_trace() is not None:
            raise RuntimeError("parameters can be sharded in dynamic mode only")
        self.stage, self._replicas = stage, (*(replicas or [job.rank()]),)
        self._pass: _Scattering | None = None
        self.takes_gradients, self._has_unreduced = takes_gradients, False
        axes = {x: axis for x, axis in axes.items() if x._sharding is None or x._sharding.stage <= stage}
        numbers = {mesh: next(_numbers[mesh]) for mesh in {axis.mesh for axis in axes.values()}}
        self._cuts: dict[TensorBase, _Cut] = {
            x: _cut_of(value_of(x), axis, f"parameter {n} of sharding {numbers[axis.mesh]}")
            for n, (x, axis) in enumerate(axes.items())
        }
        self._require_agreement()
        trained = [_type(x) for x in self._cuts if x._tracked]
        itemsize = max((x.dtype.itemsize for x in trained), default=1)
        share = int(_BUCKET_SHARE * sum(int(x.size) for x in trained))
        self._bucket_bytes = itemsize * min(bucket_elements, max(share, _LEAST_BUCKET))
        # A frozen vector may be a running statistic, which each rank writes for itself.
        statistics = (x for x in self._cuts if not x._tracked and _type(x).ndim < 2)
        whole = {*kept_whole, *self._small(small_elements), *statistics}
        self._weights = {
            x: None for x, cut in self._cuts.items() if stage == 3 and cut.divides and x not in whole
        }
        for bucket in self.buckets([*self._cuts]):
            self._take(bucket, equalizes)
        if self._cuts:
            tape.hands_over_early = True
            tape.listeners[key := ~next(_serials)] = self
            tape.watchers[key] = self

    def _take(self, bucket: Tensors, equalizes: bool) -> None:
        """First values are drawn at their first use, so stage 3 never needs room for a whole new model."""
        for parameter in bucket:
            if isinstance(parameter._sharding, Sharding):
                parameter._sharding._give_up(parameter)
            if parameter._view is not None:
                views.unshare(parameter)
            parameter._sharding = self
        for ranks in (self._splits(bucket)[0].ranks, self._replicas) if equalizes else ():
            averaging.equalize(bucket, communicator.among(ranks))
        self._cut_weights(bucket)

    def _require_agreement(self) -> None:
        by_line: dict[Ints, list[str]] = {}
        for parameter, cut in self._cuts.items():
            if cut.split is not None:
                by_line.setdefault(cut.split.ranks, []).append(str(_type(parameter)))
        for ranks, types in by_line.items():
            call = f"sharding's stage {self.stage} of {len(types)} parameters ({', '.join(types)})"
            communicator.among(ranks).require_agreement(call)

    def _small(self, limit: int) -> Tensors:
        """Parameters of one size are treated alike."""
        sizes = {x: int(_type(x).size) for x in self._cuts}
        room, most = _WHOLE_SHARE * sum(sizes.values()), 0
        for size, alike in itertools.groupby(sorted(sizes.values())):
            if size > limit or (room := room - sum(alike)) < 0:
                break
            most = size
        return [x for x, size in sizes.items() if size <= most]

    def _give_up(self, parameter: TensorBase) -> None:
        self._weights.pop(parameter, None)
        del self._cuts[parameter]
        if isinstance(value := value_of(parameter), Portion):
            _hold(parameter, value.gathered())

    def cut_weights(self) -> None:
        """Lets go of the whole of each parameter that stage 3 cuts."""
        self._cut_weights(self._weights)

    def _cut_weights(self, parameters: Iterable[TensorBase]) -> None:
        for x in parameters:
            if x in self._weights and not isinstance(value_of(x), Weight):
                _hold(x, self._at_once(x, value_of(x), Weight))

    def gather_weights(self) -> None:
        """Makes them whole, until the next step or `cut_weights`."""
        for bucket in self.buckets([x for x in self._weights if isinstance(value_of(x), Weight)]):
            self._gather(bucket)
            state.synchronize()

    def _at_once(self, parameter: TensorBase, value: Lazy, kind: type[Portion]) -> Portion:
        """A slice that was only recorded would keep the whole alive."""
        with state.isolated():
            portion = self._cuts[parameter].taken(value, kind)
        if portion.piece is not None:
            portion.piece.computed()
        return portion

    def place_state(self, parameter: TensorBase, tensors: Iterable[TensorBase]) -> None:
        for tensor in tensors if self._cuts[parameter].divides else ():
            if type(value := value_of(tensor)) is not Portion and value.type.shape == _type(parameter).shape:
                _hold(tensor, self._at_once(parameter, value, Portion))

    def buckets(self, parameters: Sequence[TensorBase]) -> list[Tensors]:
        by_line: dict[Ints | None, Tensors] = {}
        for parameter in parameters:
            split = self._cuts[parameter].split
            by_line.setdefault(None if split is None else split.ranks, []).append(parameter)
        limit = self._bucket_bytes
        return [x for alike in by_line.values() for x in averaging.buckets(alike, _type, limit, limit)]

    @contextlib.contextmanager
    def stepping(self, parameters: Sequence[TensorBase]) -> Iterator[None]:
        divided = [x for x in parameters if self._cuts[x].divides]
        for parameter in divided:
            _hold(parameter, self._cuts[parameter].taken(value_of(parameter)))
        try:
            yield
        finally:
            self._gather([x for x in divided if x not in self._weights])
            for parameter in divided:
                if parameter in self._weights:
                    _hold(parameter, self._cuts[parameter].taken(value_of(parameter), Weight))
        state.launch()  # so that no more than a bucket has both its old and its new state

    def for_step(self, parameter: TensorBase, gradient: TensorBase) -> TensorBase:
        if self._has_unreduced:
            raise RuntimeError(
                "step: the gradients have not been averaged; step the optimizer that shards them"
            )
        if isinstance(value := value_of(gradient), Portion) or not self._cuts[parameter].divides:
            return gradient
        return wrap(self._cuts[parameter].taken(value))

    def _gather(self, bucket: Tensors) -> None:
        portions: list[Any] = [*map(value_of, bucket)]
        wholes: Sequence[Lazy | None] = [None] * len(bucket)
        if bucket and portions[0].piece is not None:
            pieces = [wrap(x.piece) for x in portions]
            wholes = [*map(value_of, bundles.gather(pieces, self._splits(bucket), "sharded parameters"))]
        for parameter, portion, whole in zip(bucket, portions, wholes):
            _hold(parameter, portion.at_home(whole))

    def _splits(self, parameters: Tensors) -> list[Any]:
        return [self._cuts[x].split for x in parameters]

    def accumulate(self, parameter: TensorBase, gradient: TensorBase) -> None:
        cut, value = self._cuts[parameter], value_of(gradient)
        if self._pass is not None:
            self._pass.lacking.pop(parameter, None)
        if isinstance(value, Sharded) or not cut.home.plain:  # then it is that of all the ranks' data
            return self._add(parameter, wrap(cut.taken(value)))
        self._add(parameter, gradient)
        self._has_unreduced = True
        if self.stage > 1:
            self._pass = self._pass or _Scattering(self, self._averaged())
            self._pass.arrive(parameter)

    def _add(self, parameter: TensorBase, gradient: TensorBase) -> None:
        if (held := parameter._grad) is None:
            parameter._grad, parameter._grad_cleared = wrap(value_of(gradient)), False
        elif _is_local(held) or _is_local(gradient):
            _hold(
                held,
                value_of(untaped(add, self._local(parameter, held), self._local(parameter, gradient))[0]),
            )
        else:
            held._cell.write(value_of(untaped(add, held, gradient)[0]))

    def _local(self, parameter: TensorBase, gradient: TensorBase | None) -> TensorBase:
        """A plain gradient, of which that one is the mean over the ranks. Nothing is sent."""
        if gradient is None:
            return filled(0, gradient_type(parameter), parameter)
        if not isinstance(value := value_of(gradient), Sharded):
            return gradient
        cut: Any = self._cuts[parameter]
        piece = wrap(cut.taken(value).piece)
        if not cut.divides:
            return piece
        piece = untaped(multiply, piece, Scalar(len(cut.split.ranks), value.type.dtype))[0]
        return bundles.padded(piece, cut.split.shape, cut.split.own_start)

    def _averaged(self) -> Tensors:
        return [x for x, cut in self._cuts.items() if x._tracked and cut.home.plain and cut.split is not None]

    def start_scattering(self, bucket: Tensors) -> Callable[[], None]:
        """The result gives each of those parameters the mean. Meanwhile they have no gradient."""
        gradients = [self._local(x, x._grad) for x in bucket]
        finish = bundles.scatter_means(gradients, self._splits(bucket), self._replicas, "sharded gradients")
        for parameter in bucket:
            parameter._grad = None

        def give() -> None:
            for parameter, piece in zip(bucket, map(value_of, finish())):
                layout, home, _ = self._cuts[parameter]
                mean = Sharded(gradient_type(parameter), piece.device, layout, piece)
                self._add(parameter, wrap(Portion.made_of(mean, home)))

        return give

    def watch(self, reach: tape.Reach, awaited: Container[int]) -> None:
        if self._pass is not None:
            self._pass.advance(awaited)

    def __call__(self, reach: tape.Reach) -> None:
        if self._pass is not None:
            self.reduce_gradients()

    def reduce_gradients(self) -> None:
        """Averages what has not been yet. A parameter that has no gradient on any rank still has none."""
        if not (parameters := self._averaged()):
            return
        begun, self._pass, self._has_unreduced = self._pass, None, False
        if begun is not None:
            begun.complete()
        lacking = {} if begun is None else begun.lacking
        present = self._anywhere(parameters, lambda x: x._grad is not None and x not in lacking)
        for parameter in lacking.keys() - present:
            parameter._grad, parameter._grad_cleared = None, lacking[parameter]
        _Scattering(self, self._anywhere(parameters, lambda x: _is_local(x._grad))).complete()

    def _anywhere(self, parameters: Tensors, test: Callable[[TensorBase], bool]) -> Tensors:
        """Those that pass the test on any rank."""
        bits, call = sum(test(x) << n for n, x in enumerate(parameters)), "the averaging of sharded gradients"
        for ranks in self._splits(parameters[:1])[0].ranks, self._replicas:
            bits = functools.reduce(operator.or_, communicator.among(ranks).gathered_objects(bits, call))
        return [x for n, x in enumerate(parameters) if bits >> n & 1]


class _Scattering(averaging.Schedule):
    """One bucket travels at a time, since its whole gradients are held until it has arrived."""

    def __init__(self, sharding: Sharding, parameters: Tensors) -> None:
        super().__init__(parameters, sharding._bucket_bytes, sharding._bucket_bytes)
        self._sharding, self._awaited = sharding, {*map(id, parameters)}
        self._travelling: Callable[[], None] | None = None
        self.lacking: dict[TensorBase, bool] = {}  # had no gradient here; with whether that counted as zeros

    def arrive(self, parameter: TensorBase) -> None:
        """A gradient that grows after its bucket has left is left for `reduce_gradients`."""
        self._awaited.discard(id(parameter))
        self.advance(self._awaited)

    def _start(self, bucket: Tensors) -> None:
        self._land()
        self.lacking |= {x: x._grad_cleared for x in bucket if x._grad is None}
        self._travelling = self._sharding.start_scattering(bucket)

    def _land(self) -> None:
        if self._travelling is not None:
            self._travelling()
        self._travelling = None

    def complete(self) -> None:
        self.advance(())
        self._land()


def over(ranks: Sequence[int], parameters: Iterable[Any]) -> dict[Any, Axis]:
    """For plain parameters, of which those ranks hold replicas."""
    axes = dict.fromkeys(parameters, Axis(Mesh.of([len(ranks)], ranks), 0))
    if any(isinstance(value := value_of(x), Sharded) and value.is_visible for x in axes):
        raise ValueError("a parameter that lies on a mesh is sharded by shard_optimizer, not over a group")
    return axes
