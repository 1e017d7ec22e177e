"""Each operator's samples, forward and backward, on operands in random layouts."""

import random

import numpy as np

from oarlock import devices
from oarlock.conformance import judging, running
from oarlock.conformance.samples import RECORDS
from oarlock.conformance.trials import full_trial
from oarlock.distributed.sharded import resharded
from oarlock.graph.dtypes import float64
from oarlock.runtime.capture.replay import replay
from oarlock.runtime.tensor.dispatch import from_array, value_of
from oarlock.sharding.layouts import Layout, Mesh

MESHES = [Mesh.of([4]), Mesh.of([2, 2]), Mesh.of([2, 2], [3, 0, 2, 1])]
chance, compared, kept = random.Random(0), 0, 0


def scattered(array, operand, mesh):
    tensor = from_array(array)
    if operand.scalar or chance.random() < 0.15:
        return tensor
    mesh = mesh if chance.random() < 0.9 else chance.choice(MESHES)
    splits = tuple(chance.choice([None, *range(array.ndim), *range(array.ndim)]) for _ in mesh.shape)
    partial = array.dtype.kind == "f" and chance.random() < 0.3
    return resharded(
        tensor, Layout(mesh, splits), tuple("sum" if partial and x is None else None for x in splits)
    )


for name, record in RECORDS.items():
    small = [x for x in record.cases if x.tame and all(np.prod(y.shape) < 5000 for y in x.present)]
    for case in chance.sample(small, min(len(small), 6)) * 2 if not record.op.effect else ():
        trial = full_trial(record, case, float64 if float64 in record.dtypes else record.main_dtype)
        mesh = chance.choice(MESHES)
        inputs = [scattered(array, operand, mesh) for array, operand in zip(trial.arrays, trial.operands)]
        wanted = running.run(trial, devices.find("reference"))
        for label, result, right in zip(trial.labels, replay(trial.graph, inputs), wanted, strict=True):
            found = value_of(result)
            judging.assert_agree(f"{name} {case.attrs}: {label}", found.to_numpy(), right, 100, scaled=True)
            compared += 1
            kept += hasattr(found, "layout") and any(axis is not None for axis in found.layout.splits)
assert compared > 1000 and kept > compared / 4, (compared, kept)
print("finished", compared, kept)
