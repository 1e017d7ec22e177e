"""Records blocks of Python as a graph's branches and loops.

Each block runs between a snapshot of the objects around it and the undoing of what it changed there. The
places that it changed are what the graph carries.
"""

from __future__ import annotations

import contextlib
import re
import threading
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, TracebackType
from typing import Any, NamedTuple

from oarlock.graph import Dim, sizes
from oarlock.graph.location import user_line
from oarlock.ops import control
from oarlock.paddle._core.call import call_sizing
from oarlock.paddle.jit._rewrite import forms, heap, numbers
from oarlock.paddle.jit._rewrite.aliases import Aliases
from oarlock.paddle.jit._rewrite.forms import Form, Joiner, Known
from oarlock.paddle.jit._rewrite.numbers import Number
from oarlock.paddle.jit._rewrite.unusable import ABSENT, Moved, Unusable, UnusableError, followed
from oarlock.paddle.tensor.search import where
from oarlock.runtime.capture import control_flow
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.tracing import UntraceableError

Block = Callable[[], Any]
Truth = bool | Number
Place = tuple[int, heap.Key]  # an object's id, and one of its parts

_MOST_PEELED = 2
_MOST_WIDENINGS = 32  # each lets a change spread one step further through the variables
_FOLDERS = re.compile(r"\S*[/\\](?=[^\s/\\]+:\d)")


class _Export(threading.local):
    def __init__(self) -> None:
        self.snapshots: list[heap.Snapshot] = []  # the export's own, and then those of the open regions
        self.guards: list[Guard] = []
        self.aliases = Aliases()
        self.raised: tuple[BaseException | None, str] = None, ""  # by the user's last `raise`, and where
        self.escaped: BaseException | None = None  # the last exception that left a region
        self.asks_for_unknowns = True  # by `== -1`; the condition of a `while` never does
        self.computed: dict[int, Dim] = {}  # sizes that are no tensor's, and may truly be -1
        self.not_rewritten: dict[CodeType, str] = {}  # the user's functions that run as they are, and why
        self.failure: BaseException | None = None  # one that the user's code must not get to swallow


export = _Export()


class _Grows(BaseException):
    """A block changed the length of this list, which must first become a `TensorList`."""


class _Raises(BaseException):
    """A block raises this exception whenever it runs."""


class _Unsettled(BaseException):
    """A loop's body changed more than its state has room for."""


def _as_unbound(error: BaseException | None) -> BaseException | None:
    """In a block, the function's own variables are free ones, for which Python has another exception."""
    if type(error) is not NameError or "free variable" not in str(error):
        return error
    return UnboundLocalError(
        f"cannot access local variable {error.name!r} where it is not associated with a value"
    )


class Guard:
    """Surrounds the body of the user's `try` or `with`, which may swallow exceptions."""

    def __init__(self, caught: Callable[[], Any]) -> None:
        self.caught = caught

    def __enter__(self) -> None:
        export.guards.append(self)

    def __exit__(self, kind: object, error: BaseException | None, trail: TracebackType | None) -> None:
        with contextlib.suppress(ValueError):  # a generator may outlive the export
            export.guards.remove(self)
        if error and (
            error is export.escaped or isinstance(error, UntraceableError | sizes.UnknownSizeError)
        ):
            export.failure = export.failure or error
        if (unbound := _as_unbound(error)) and unbound is not error:
            raise unbound.with_traceback(trail) from None


def _raise_swallowed() -> None:
    failure, export.failure = export.failure, None
    if failure is not None:
        raise failure


@contextlib.contextmanager
def exporting(*roots: object) -> Iterator[None]:
    """Afterwards, the objects that can be reached from the roots hold nothing of the trace."""
    outer, snapshot = dict(vars(export)), heap.Snapshot(*roots)
    _Export.__init__(export)
    export.snapshots.append(snapshot)
    try:
        with Guard(tuple):
            yield
        _raise_swallowed()
    except (UntraceableError, sizes.UnknownSizeError) as error:
        for code in {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)} & {
            *export.not_rewritten
        }:
            error.add_note(f"{code.co_qualname} ran as plain Python: {export.not_rewritten[code]}")
        raise
    finally:
        vars(export).update(outer)
        snapshot.undo_where(_is_of_a_trace)


def _is_of_a_trace(value: Any) -> bool:
    things = heap.Snapshot(value).things.values()
    return any(isinstance(x, Unusable | TensorList) or numbers.is_unknown(x) for x in things)


def check(holds: Truth, message: str) -> None:
    """Makes the graph fail where the condition does not hold. A model file names no folders."""
    if holds is not True:
        call_sizing(control.assert_, numbers.alone(holds), message=_FOLDERS.sub("", message))


def select(condition: Number, a: Any, b: Any) -> Any:
    """`a if condition else b`, of numbers or tensors, without a branch."""
    joiner, values = Joiner(f"the choice at {user_line()}", None), [Known(a, {}), Known(b, {})]
    form = [joiner.join(values[0], values[1], "the result")]
    sides = [forms.flattened(form, [value], lambda _: True) for value in values]
    return forms.rebuilt(
        form, (where(numbers.alone(condition), *pair) for pair in zip(*sides)), export.aliases
    )[0]


def exception(make: Block) -> Any:
    """What a `raise` raises. In a branch or a loop, that becomes a check."""
    line = user_line()
    try:
        made = make()
    except (UntraceableError, sizes.UnknownSizeError):
        if len(export.snapshots) < 2:
            raise
        made, export.failure = ValueError("its message depends on the data"), None
    made = made() if isinstance(made, type) and issubclass(made, BaseException) else made
    export.raised = made, line
    return made


def not_(truth: Truth) -> Truth:
    return truth ^ True if isinstance(truth, Number) else not truth  # type: ignore[return-value]


class _Path(NamedTuple):
    changes: forms.Changes
    aliases: Aliases


class _Region:
    """One attempt at a branch or a loop. Nothing reads the variables in the closure of `dead` afterwards."""

    def __init__(self, kind: str, blocks: list[Block], dead: Block | None) -> None:
        self.line, self.snapshot = user_line(), heap.Snapshot(*blocks)
        self.where, self.aliases = f"the {kind} at {self.line}", export.aliases
        self._dead = {id(cell) for cell in getattr(dead, "__closure__", None) or ()}
        trace = state.current_trace()
        self._symbols = set(trace.sizes.data_symbols if trace else ())

    def joiner(self, token: object) -> Joiner:
        lists = {id(followed(thing)) for thing in self.snapshot.things.values() if type(thing) is list}
        return Joiner(self.where, token, self.snapshot.things.keys() | lists)

    def _exists(self, size: Dim) -> bool:
        return sizes.data_symbols([size]) <= self._symbols

    def run(self, block: Block) -> _Path:
        """Raises `_Raises` for an exception that eager code would raise on this path too."""
        export.snapshots.append(self.snapshot)
        export.aliases = Aliases(self.aliases)
        try:
            with Guard(tuple):
                block()
            _raise_swallowed()
        except BaseException as error:
            _raise_instead(error, self.where)
            export.escaped = error
            raise
        finally:
            export.snapshots.pop()
            path, export.aliases = _Path(self.snapshot.undo(), export.aliases), self.aliases
        for key in self.snapshot.spoiled():
            raise self._refusal(key)
        return path

    def _refusal(self, key: int) -> UntraceableError:
        kind, name = type(self.snapshot.things[key]).__name__, self.snapshot.names.get(key)
        return UntraceableError(
            f"{self.line}: the {kind} `{name}` is changed in a branch or a loop that depends on the data."
            " A graph can hold changes to variables, attributes, items, and lists of tensors of one type"
        )

    def places(self, *paths: _Path) -> dict[Place, None]:
        """Those that any of the paths changed."""
        found: dict[Place, None] = {}
        for key in {key: None for path in paths for key in path.changes}:
            thing, before = self.snapshot.things[key], self.snapshot.before[key]
            ends = [path.changes.get(key, before) for path in paths]
            if isinstance(thing, list) and len({len(end) for end in ends}) > 1:
                items = [Known(x, {}) for end in (before, *ends) for x in end.values()]
                raise _Grows(thing) if type(thing) is list and forms.can_grow(*items) else self._refusal(key)
            for part in {part: None for end in (before, *ends) for part in end}:
                if any(end.get(part, ABSENT) is not before.get(part, ABSENT) for end in ends):
                    found[key, part] = None
        return found

    def value(self, place: Place, path: _Path) -> Known:
        key, part = place
        return Known(
            followed(path.changes.get(key, self.snapshot.before[key]).get(part, ABSENT)), path.changes
        )

    def joined(self, joiner: Joiner, place: Place, form: Form, path: _Path) -> Form:
        name = f"`{forms.named(self.snapshot.names.get(place[0], ''), place[1])}`"
        if place[0] in self._dead:
            return joiner.lost(name, "was taken to be unused after")
        return joiner.join(form, self.value(place, path), name)

    def flattened(self, carried: dict[Place, Form], path: _Path) -> list[Any]:
        return forms.flattened([*carried.values()], [self.value(x, path) for x in carried], self._exists)

    def assign(self, carried: dict[Place, Form], tensors: Any) -> None:
        new: dict[int, heap.Contents] = {}
        for (key, part), value in zip(
            carried, forms.rebuilt([*carried.values()], iter(tensors), export.aliases)
        ):
            held = new.setdefault(key, dict(self.snapshot.before[key]))
            held[part] = value
            if value is ABSENT:
                del held[part]
        for key, held in new.items():
            heap.refill(self.snapshot.things[key], held)


def _raise_instead(error: BaseException, where: str) -> None:
    _raise_swallowed()
    raised, line = export.raised
    if error is not raised and not isinstance(error, UnboundLocalError):
        return
    line = line if error is raised else where.rpartition(" at ")[2]
    if any(isinstance(error, guard.caught()) for guard in export.guards):
        raise UntraceableError(
            f"{line}: whether this exception is raised depends on the data, and a graph cannot catch it"
        ) from error
    raise _Raises(f"{line}: {type(error).__name__}: {error}")


def _attempted(attempt: Block) -> Any:
    while True:
        try:
            return attempt()
        except _Grows as growing:
            (items,) = growing.args
            # It must become one where it was made, outside all the regions that can reach it.
            if any(id(items) in snapshot.before for snapshot in export.snapshots[1:]):
                export.escaped = growing
                raise
            export.failure = None
            items[:] = [Moved(TensorList(list(map(numbers.alone, items))))]


def branch(condition: Truth, then: Block, otherwise: Block, dead: Block | None = None) -> Any:
    """The result of the block that the condition picks."""
    if not isinstance(condition, Number):
        return then() if condition else otherwise()
    return _attempted(lambda: _branch(condition, then, otherwise, dead))


def _branch(condition: Number, then: Block, otherwise: Block, dead: Block | None) -> Any:
    result = None

    def keeping(block: Block) -> Block:
        def run() -> None:
            nonlocal result
            result = block()

        return run

    blocks = [keeping(then), keeping(otherwise)]
    region, negated = _Region("branch", blocks, dead), not_(condition)
    joiner, paths, carried = region.joiner(region), list[_Path](), dict[Place, Form]()
    joiner.preset(True, False, condition)
    joiner.preset(False, True, negated)

    def side(block: Block) -> Block:
        paths.append(path := region.run(block))
        if len(paths) == 2:
            for place in region.places(*paths):
                carried[place] = region.joined(joiner, place, region.value(place, paths[0]), path)
        return lambda: region.flattened(carried, path)

    try:
        tensors = control_flow.branch(
            numbers.alone(condition), lambda: side(blocks[0]), lambda: side(blocks[1])
        )
    except _Raises as raises:
        (message,) = raises.args
    else:
        export.aliases = Aliases(*(path.aliases for path in paths))
        region.assign(carried, tensors)
        return result
    check(condition if paths else negated, message)
    return then() if paths else otherwise()


def loop(condition: Truth, turn: Callable[[], Truth], dead: Block | None, peeled: int = 0) -> None:
    """Runs `turn`, which gives the next condition, for as long as that holds."""
    if condition is False:
        return None
    token = object()
    try:
        return _attempted(lambda: _loop(condition, turn, dead, token))  # type: ignore[no-any-return]
    except _Raises as raises:
        if peeled == _MOST_PEELED:
            return check(not_(condition), *raises.args)
    except UnusableError as error:
        if error.region is not token or peeled == _MOST_PEELED:
            raise
    # The first iteration raises, or differs in kind from later ones, as when a cache starts as None.
    export.failure = None
    branch(condition, lambda: loop(turn(), turn, dead, peeled + 1), lambda: None, dead)


def _loop(condition: Truth, turn: Callable[[], Truth], dead: Block | None, token: object) -> None:
    region, carried = _Region("loop", [turn], dead), dict[Place, Form]()
    start = last = _Path({}, region.aliases)

    def body(_: Any, *tensors: Any) -> list[Any]:
        nonlocal carried, last
        going: list[Truth] = []

        def iteration() -> None:
            region.assign(carried, tensors)
            going.append(turn())

        last = region.run(iteration)
        joiner, before = region.joiner(token), forms.outline([*carried.values()])
        carried = {
            place: region.joined(joiner, place, carried.get(place) or region.value(place, start), last)
            for place in dict.fromkeys(carried) | region.places(start, last)
        }
        if forms.outline([*carried.values()]) != before:
            raise _Unsettled
        return [numbers.alone(going[0]), *region.flattened(carried, last)]

    for _ in range(_MOST_WIDENINGS):
        with contextlib.suppress(_Unsettled):
            first = [numbers.alone(condition), *region.flattened(carried, start)]
            _, *tensors = control_flow.loop(lambda going, *_: going, body, first)
            export.aliases = last.aliases
            return region.assign(carried, tensors)
    raise UntraceableError(
        f"{region.line}: each iteration of this loop adds to its state, as to a dict's keys"
    )
