"""The native loop that runs a table of steps and shares their tasks among threads.

Each thread starts on its own share of a step's tasks, so it meets the same data from one step to the next,
and then helps with the others' shares. The leader waits only for tasks that have been taken, so a worker that
is asleep holds nothing up. All that a worker needs lies in one cache line, since a short step's time goes
mostly into moving such lines between cores. A caller that finds the pool busy runs alone.

The caller leads a run, unless it only *starts* it. Then the first worker leads, and the caller may join in.
"""

from __future__ import annotations

from typing import Any

from oarlock.devices.cpu.codegen.builder import I32, I64, PTR, Builder, Int, Val
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native.jit import ENTRY

# entry(state, command, a, b, frame)
RUN, SERVE, DISMISS = 1, 2, 3  # b steps from address a; serve as thread a; make the workers return
START, JOIN = 4, 5  # as `RUN`, but the first worker does it; take part in that run for a moment

# A step is its kernel, its tasks, how many a thread takes at once, and the distance to its arguments.
# The last step of a loop also has the loop's length in steps, and its iterations.
# A step with no kernel has cache tiles for tasks, and each runs that length of the steps that follow. Its
# arguments are where the threads' scratch memory lies in the arena, and the size of each one's.
STEP_WORDS = 6

# A run's frame holds the addresses of its arena, its inputs and its new outputs, then its numbers,
# and then the addresses of its derived forms.
ARENA, FIRST_INPUT = 0, 1

# Words of the shared state. Those that change apart lie in separate cache lines.
_LINE = 16
THREADS, ACQUIRE, RELEASE, YIELD, QUIT = range(5)
STARTED, _STARTED_RUN = _LINE, range(_LINE + 1, _LINE + 4)  # a state, and the run's table, count and frame
GOING, _ENDED = 1, 2  # the state is 0 again, and the pool free, once a caller has seen the end
_BUSY = 2 * _LINE
# Of each thread's share: the grains of tasks that are not taken and not done, and where those begin and end.
# Whoever takes a grain may read the rest, since the step cannot end without that grain.
_UNTAKEN, _UNDONE, _STEP, _FRAME, _TOP, _END = range(6)
_ASLEEP, LOCK = _LINE, _LINE + 1

# How long a worker looks for a step before it sleeps. A spin takes some tens of nanoseconds.
_SPINS_IN_A_RUN = 80_000
_SPINS_BETWEEN_RUNS = 2_000  # about as long as waking it takes, which is all that sleeping can cost
_SPINS_PER_YIELD = 256  # the system may wake a worker on the very core of the thread that it waits for
_STEPS_PER_JOIN = 8  # after these, or a worker's spins, the caller returns to Python to notice Ctrl-C


def thread_word(thread: Any, word: int) -> Any:
    return thread * (2 * _LINE) + (3 * _LINE + word)


def state_words(threads: int) -> int:
    return (3 + 2 * threads) * _LINE


class _Runner:
    def __init__(self, b: Builder, state: Val, target: Target) -> None:
        self.b, self._state, self._target = b, state, target
        self._threads = self.get(THREADS)

    def _word(self, word: Int) -> Val:
        return self.b.offset(self._state, "i64", word)

    def get(self, word: Int) -> Val:
        return self.b.effect(f"load atomic i64, {self._word(word)} seq_cst, align 8", I64)

    def put(self, word: Int, value: Int, order: str = "seq_cst") -> None:
        self.b.statement(f"store atomic {self.b.value(value)}, {self._word(word)} {order}, align 8")

    def change(self, op: str, word: Int, value: Int) -> Val:
        """Gives the old value."""
        return self.b.effect(f"atomicrmw {op} {self._word(word)}, {self.b.value(value)} seq_cst", I64)

    def _call(self, function: Val, *arguments: Val) -> None:
        self.b.statement(
            f"call void {self.b.convert('inttoptr', function, 'ptr').text}({', '.join(map(str, arguments))})"
        )

    def _refetch(self) -> None:
        """An Arm core is sure to see code that another has just loaded only after this barrier."""
        if self._target.name == "neon":
            self.b.perform("llvm.aarch64.isb", self.b.const(15, I32))

    def _pause(self) -> None:
        if self._target.name == "neon":
            self._refetch()  # Arm's `yield` takes no time on most cores, so the spins would run out at once
        else:
            self.b.perform("llvm.x86.sse2.pause")

    def _field(self, step: Val, word: int) -> Val:
        return self.b.load(self.b.offset(self.b.convert("inttoptr", step, "ptr"), "i64", word), I64)

    def _arguments(self, step: Val) -> Val:
        return step + self._field(step, 3) * 8

    def _run_kernel(self, step: Val, frame: Val, *rest: Int) -> None:
        self._call(self._field(step, 0), self._arguments(step), frame, *map(self.b.value, rest))

    def _run_tasks(self, step: Val, frame: Val, first: Int, end: Int, me: Int) -> None:
        b, tiled = self.b, self._field(step, 0).equals(0)
        with b.when(~tiled):
            self._run_kernel(step, frame, first, end, 0)
        with b.when(tiled):
            start, size = (self._field(self._arguments(step), word) for word in (0, 1))
            scratch = self._field(frame, ARENA) + start + size * me
            with b.loop(first, end) as tile:
                b.store(b.convert("inttoptr", scratch, "ptr"), tile.index)
                with b.loop(1, self._field(step, 4) + 1) as later:
                    member = step + later.index * (8 * STEP_WORDS)
                    self._run_kernel(member, frame, 0, self._field(member, 1), scratch)

    def _has_grains(self, thread: Int) -> Val:
        return self.get(thread_word(thread, _UNTAKEN)) > 0

    def _work(self, me: Int) -> None:
        """Takes grains while there are any. New ones of its own mean that the next step has begun."""
        b = self.b
        with b.loop(0, self._threads) as visit:
            owner = (visit.index + me) % self._threads
            with b.forever() as leave_if:
                leave_if(~self._has_grains(owner))
                leave_if((visit.index > 0) & self._has_grains(me))
                untaken = self.change("sub", thread_word(owner, _UNTAKEN), 1)
                leave_if(untaken <= 0)
                self._refetch()
                step, frame, top, end = (self.get(thread_word(owner, x)) for x in (_STEP, _FRAME, _TOP, _END))
                grain = self._field(step, 2)
                first = top - untaken * grain
                self._run_tasks(step, frame, first, b.minimum(first + grain, end), me)
                self.change("sub", thread_word(owner, _UNDONE), 1)

    def wake(self) -> None:
        with self.b.loop(1, self._threads) as thread:
            asleep = thread_word(thread.index, _ASLEEP)
            with (
                self.b.when(self.get(asleep).equals(1)),
                self.b.when(self.change("xchg", asleep, 0).equals(1)),
            ):
                self._call(self.get(RELEASE), self.get(thread_word(thread.index, LOCK)))

    def _share(self, step: Val, frame: Val, tasks: Val, me: Int) -> None:
        b, grain = self.b, self._field(step, 2)
        with b.loop(1, self._threads + 1) as visit:
            thread = (visit.index + me) % self._threads
            first, end = tasks * thread // self._threads, tasks * (thread + 1) // self._threads
            grains = (end - first + grain - 1) // grain
            words = {_STEP: step, _FRAME: frame, _TOP: first + grains * grain, _END: end, _UNDONE: grains}
            for word, value in words.items():
                self.put(thread_word(thread, word), value, "monotonic")
            self.put(thread_word(thread, _UNTAKEN), grains, "release")
        self.wake()  # it may miss one that is just falling asleep, until the next step
        self._work(me)
        with b.loop(0, self._threads) as awaited, b.forever() as leave_if:
            leave_if(self.get(thread_word(awaited.index, _UNDONE)).equals(0))
            self._pause()

    def call(self, starts: Val, *run: Val) -> None:
        ours = self.change("xchg", _BUSY, 1).equals(0)
        with self.b.when(ours & starts):
            for word, value in zip(_STARTED_RUN, run):
                self.put(word, value, "monotonic")
            self.put(STARTED, GOING)
            self.wake()
        with self.b.when(~(ours & starts)):
            self._lead(ours, 0, *run)
            with self.b.when(ours):
                self.put(_BUSY, 0, "release")

    def _lead(self, ours: Val, me: Int, table: Val, count: Val, frame: Val) -> None:
        b = self.b
        position, iteration = b.scratch("i64", 1), b.scratch("i64", 1)
        b.store(position, b.const(0))
        b.store(iteration, b.const(1))
        with b.forever() as leave_if:
            number = b.load(position, I64)
            leave_if(number >= count)
            step = table + number * (8 * STEP_WORDS)
            tasks = self._field(step, 1)
            shared = ours & (self._field(step, 2) < tasks)
            with b.when(shared):
                self._share(step, frame, tasks, me)
            with b.when(~shared):
                self._run_tasks(step, frame, 0, tasks, me)
            length, tiled = self._field(step, 4), self._field(step, 0).equals(0)
            b.store(position, number + 1 + b.select(tiled, length, 0))
            start = number + 1 - length
            with b.when(~tiled & (start >= 0) & (start <= number)):  # a loop repeats only if it is run whole
                done = b.load(iteration, I64)
                again = done < self._field(step, 5)
                b.store(position, b.select(again, start, number + 1))
                b.store(iteration, b.select(again, done + 1, 1))

    def _is_to_lead(self, me: Val) -> Val:
        return self.get(STARTED).equals(GOING) & me.equals(1)

    def _spin(self, spins: Val) -> Val:
        """Gives the count so far."""
        self._pause()
        waited = self.b.load(spins, I64) + 1
        self.b.store(spins, waited)
        with self.b.when((waited % _SPINS_PER_YIELD).equals(0)):
            self._call(self.get(YIELD))
        return waited

    def _counter(self) -> Val:
        self.b.store(counter := self.b.scratch("i64", 1), self.b.const(0))
        return counter

    def join(self) -> None:
        b = self.b
        spins, steps = self._counter(), self._counter()
        with b.forever() as leave_if:
            leave_if(self.get(STARTED).differs(GOING) | (b.load(steps, I64) >= _STEPS_PER_JOIN))
            with b.when(self._has_grains(0)):
                self._work(0)
                b.store(steps, b.load(steps, I64) + 1)
            leave_if(self._spin(spins) > _SPINS_IN_A_RUN)
        with b.when(self.get(STARTED).equals(_ENDED)):
            self.put(STARTED, 0)
            self.put(_BUSY, 0)

    def serve(self, me: Val) -> None:
        b, spins = self.b, self._counter()
        idle = self._counter()  # how many looks in a row have found the pool free
        with b.forever() as leave_if:
            with b.when(leads := self._is_to_lead(me)):
                self._refetch()
                self._lead(leads, me, *map(self.get, _STARTED_RUN))
                self.put(STARTED, _ENDED)
                b.store(spins, b.const(0))
            leave_if(self.get(QUIT).equals(1))
            with b.when(self._has_grains(me)):
                self._work(me)
                b.store(spins, b.const(0))
            # The pool is busy until a started run has been joined, and then the next part tends to follow.
            waited = self._spin(spins)
            with b.when((waited % (_SPINS_BETWEEN_RUNS // 2)).equals(0)):
                looks = b.select(waited < _SPINS_BETWEEN_RUNS, 0, b.load(idle, I64)) + 1
                b.store(idle, b.select(self.get(_BUSY).equals(0), looks, 0))
                with b.when((b.load(idle, I64) >= 2) | (waited >= _SPINS_IN_A_RUN)):
                    self._sleep(me)
                    b.store(spins, b.const(0))

    def _sleep(self, me: Val) -> None:
        b, asleep = self.b, thread_word(me, _ASLEEP)
        self.put(asleep, 1)
        # With news, the thread takes its flag back. If a waker took it first, the lock is being released.
        stays = self._counter()
        with b.when(self._has_grains(me) | self.get(QUIT).equals(1) | self._is_to_lead(me)):
            b.store(stays, self.change("xchg", asleep, 0))
        with b.when(b.load(stays, I64).equals(0)):
            self._call(self.get(ACQUIRE), self.get(thread_word(me, LOCK)), b.const(1, I32))


def generate(target: Target) -> str:
    b = Builder()
    with b.function(ENTRY, [PTR, I64, I64, I64, I64]) as (state, command, first, second, frame):
        runner = _Runner(b, state, target)
        with b.when(command.equals(RUN) | command.equals(START)):
            runner.call(command.equals(START), first, second, frame)
        with b.when(command.equals(JOIN)):
            runner.join()
        with b.when(command.equals(SERVE)):
            runner.serve(first)
        with b.when(command.equals(DISMISS)):
            runner.put(QUIT, 1)
            runner.wake()
    return b.module()
