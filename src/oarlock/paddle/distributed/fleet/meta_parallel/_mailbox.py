"""Labelled messages between the stages of a pipeline."""

from __future__ import annotations

import pickle
from collections.abc import Hashable
from typing import Any

import numpy as np

from oarlock.distributed import communicator
from oarlock.distributed.progress import Operation
from oarlock.graph import Array
from oarlock.paddle._core.nests import leaves, map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication._messages import irecv, isend
from oarlock.paddle.distributed.communication._task import Task
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.tensor.creation import zeros
from oarlock.runtime.tensor import state

_TAG = 16000  # above the id of any group, in which the layers may send messages of their own


class _Blank:
    """Stands for a tensor in the description of a message."""

    def __init__(self, tensor: Tensor) -> None:
        self.shape, self.dtype, self.stop_gradient = tensor._shape, tensor.dtype.name, tensor.stop_gradient


class Mailbox:
    """A message is any nest of tensors and other values. It describes itself, so each may have new shapes.

    Sending does not wait, and messages may be taken in any order.
    """

    def __init__(self, stages: Group) -> None:
        self._group = Group(stages.rank, _TAG, stages.ranks)
        self._descriptions: list[Operation[Any]] = []
        self._tensors: list[Task] = []
        self._arrived: dict[Hashable, Any] = {}

    def send(self, stage: int, label: Hashable, message: Any) -> None:
        peer = self._group.ranks[stage]
        nest = map_leaves(lambda x: _Blank(x) if isinstance(x, Tensor) else x, message)
        description = np.frombuffer(pickle.dumps((label, nest)), np.uint8)
        for array in np.array(description.size, np.int64), description:
            self._descriptions.append(operation := communicator.message(array, peer, _TAG, sending=True))
            operation.go_on_alone()
        self._tensors += [isend(x, peer, self._group) for x in leaves(message) if isinstance(x, Tensor)]
        state.synchronize()  # the other stage is waiting
        self._tensors = [task for task in self._tensors if not task.is_completed()]

    def take(self, stage: int, label: Hashable) -> Any:
        """The message with that label. Its tensors are new leaves, with the sender's `stop_gradient`."""
        peer = self._group.ranks[stage]

        def read(array: Array) -> Array:
            return communicator.message(array, peer, _TAG, sending=False).wait()[0]

        def filled(leaf: Any) -> Any:
            if not isinstance(leaf, _Blank):
                return leaf
            irecv(tensor := zeros(leaf.shape, leaf.dtype), peer, self._group).wait()
            tensor.stop_gradient = leaf.stop_gradient
            return tensor

        while label not in self._arrived:
            size = int(read(np.empty((), np.int64)))
            found, nest = pickle.loads(read(np.empty(size, np.uint8)).data)
            self._arrived[found] = map_leaves(filled, nest)
        return self._arrived.pop(label)

    def finish(self) -> None:
        """Returns once all that was sent has left."""
        for operation in self._descriptions:
            operation.wait()
        for task in self._tensors:
            task.wait()
