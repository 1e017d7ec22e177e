"""Two ranks whose XLA cards cannot be linked, for several reasons. At last they can, and one fails."""

import sys

import paddle
import paddle.distributed as dist
import pytest

from oarlock.devices.xla.device import Xla
from oarlock.distributed import communicator, linking

rank = dist.get_rank()


def goes_over_mpi():
    sent = communicator.bytes_sent()
    dist.all_reduce(x := paddle.ones([1000]), sync_op=False)
    assert x.tolist() == [2] * 1000
    return communicator.bytes_sent() - sent > 1000


def refuse(link):
    raise RuntimeError("no NCCL")


if rank:
    paddle.set_device("xla")
everyone = dist.init_parallel_env()._peers
assert goes_over_mpi() and ("jax" in sys.modules) == bool(rank)

paddle.set_device("xla")
with pytest.MonkeyPatch.context() as patch:
    patch.setattr(Xla, "seat", lambda card: ("cuda", "the same card"))
    linking.link_cards(everyone)
assert goes_over_mpi()

with pytest.MonkeyPatch.context() as patch, pytest.warns(RuntimeWarning, match="through the host.*no NCCL"):
    if rank:
        patch.setattr("oarlock.devices.xla.link.Link.trial", refuse)
    linking.link_cards(everyone)
assert goes_over_mpi()

linking.link_cards(everyone)
assert not goes_over_mpi()
if rank == 0:
    sys.exit(3)
goes_over_mpi()
