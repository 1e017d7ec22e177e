"""Data parallelism for programs whose ranks each feed plain tensors of their own."""

from __future__ import annotations

from oarlock.distributed import job
from oarlock.distributed.flights import untaped
from oarlock.distributed.sharded import Sharded
from oarlock.ops.elementwise import divide
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh, get_mesh
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor import tape
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import value_of


def _as_term_of_a_mean(parameter: TensorBase, gradient: TensorBase) -> TensorBase:
    own = value_of(parameter)
    mesh = own.layout.mesh if isinstance(own, Sharded) else (get_mesh() or ProcessMesh(job.ranks()))._mesh
    value = Sharded.taking(value_of(gradient), mesh)
    mesh, dtype = value.layout.mesh, value.type.dtype
    by = mesh.names.index("dp") if "dp" in mesh.names else 0
    if mesh.shape[by] == 1 or value.partials[by] or value.layout.splits[by] is not None:
        return gradient
    count = Scalar(mesh.shape[by], dtype)
    piece = value.piece and value_of(untaped(divide, wrap(value.piece), count)[0])
    partials = (*value.partials[:by], "sum", *value.partials[by + 1 :])
    return wrap(Sharded(value.type, value.device, value.layout, piece, partials))


def enable_auto_dp() -> None:
    """From now on, plain inputs may differ along the mesh's axis `dp`, and parameters get the mean gradient.

    A mesh without that axis uses its first, and with no mesh it is all ranks.
    """
    tape.parameter_hook = _as_term_of_a_mean
