"""Named streams of random numbers, beside the default one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

from oarlock.paddle._core.generator_state import GeneratorState
from oarlock.runtime.tensor import generator

MODEL_PARALLEL_RNG = "model_parallel_rng"


class RNGStatesTracker:
    """Streams of random numbers by name, so that ranks can share some numbers and differ in others.

    They serve eager code. A `Program` or a traced function draws from the default stream when it runs.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forgets every stream."""
        self.states_: dict[str, list[GeneratorState]] = {}
        self.seeds_: set[int] = set()

    def add(self, name: str, seed: int) -> None:
        """Starts a stream. Both its name and its seed must be new."""
        if seed in self.seeds_:
            raise ValueError(f"RNGStatesTracker: another stream has the seed {seed}")
        if name in self.states_:
            raise ValueError(f"RNGStatesTracker: there is already a stream named {name!r}")
        self.seeds_.add(seed)
        self.states_[name] = [GeneratorState(int(seed), 0)]

    def get_states_tracker(self) -> dict[str, list[GeneratorState]]:
        """Where each stream has got to, in the form of `paddle.get_rng_state`."""
        return {name: list(states) for name, states in self.states_.items()}

    def set_states_tracker(self, states: Mapping[str, list[GeneratorState]]) -> None:
        """Goes back to what `get_states_tracker` gave."""
        self.states_ = {name: list(saved) for name, saved in states.items()}

    @contextlib.contextmanager
    def rng_state(self, name: str = MODEL_PARALLEL_RNG) -> Iterator[None]:
        """The block draws from that stream, and leaves the default one where it was."""
        if name not in self.states_:
            raise ValueError(f"rng_state: there is no stream named {name!r}, only {list(self.states_)}")
        (start,) = self.states_[name]
        with generator.default.borrowed(start):
            try:
                yield
            finally:
                self.states_[name] = [GeneratorState(*generator.default.state)]


tracker = RNGStatesTracker()


class RandomPosition:
    """Where the default stream and all the named ones are now."""

    def __init__(self) -> None:
        self._default, self._named = generator.default.state, tracker.get_states_tracker()

    @contextlib.contextmanager
    def revisited(self) -> Iterator[None]:
        """The block draws the numbers that followed, and each stream then goes on from where it was."""
        now = tracker.get_states_tracker()
        tracker.set_states_tracker(self._named)
        try:
            with generator.default.borrowed(self._default):
                yield
        finally:
            tracker.set_states_tracker(now)
