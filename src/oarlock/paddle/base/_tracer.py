"""This thread's gradient mode and mixed precision, as Paddle's tracer shows them."""

from __future__ import annotations

import enum

from oarlock.paddle._place import Place, current_place
from oarlock.paddle.amp.amp_lists import BLACK, WHITE
from oarlock.paddle.amp.auto_cast import current_policy
from oarlock.runtime.tensor import state


class AmpLevel(enum.Enum):
    """The levels of `auto_cast`."""

    O0, O1, O2, O3, OD = range(5)


class Tracer:
    @property
    def _has_grad(self) -> bool:
        return state.thread.grad_enabled

    @_has_grad.setter
    def _has_grad(self, enabled: bool) -> None:
        state.thread.grad_enabled = enabled

    @property
    def _expected_place(self) -> Place:
        return current_place()

    @property
    def _amp_level(self) -> AmpLevel:
        return AmpLevel[policy.level if (policy := current_policy()) else "O0"]

    @property
    def _amp_dtype(self) -> str:
        return policy.dtype.name if (policy := current_policy()) else "float32"

    @property
    def _use_promote(self) -> bool:
        return policy.promote if (policy := current_policy()) else True

    def _get_amp_op_list(self) -> tuple[set[str], set[str]]:
        if (policy := current_policy()) is None:
            return set(), set()
        return set(WHITE - policy.black | policy.white), set(
            BLACK[policy.level] - policy.white | policy.black
        )


def _dygraph_tracer() -> Tracer | None:
    return None if state.current_program() else Tracer()
