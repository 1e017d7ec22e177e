"""Collectives over the cards' own links. MPI simulates those, in the stream's thread."""

import functools

import numpy as np

from oarlock_abacus.library import NUMBERS, launch

COMBINE = {"sum": np.add, "avg": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@functools.cache
def link(ranks):
    from mpi4py import MPI

    return MPI.COMM_WORLD.Create_group(MPI.COMM_WORLD.group.Incl(ranks))


def exchanged(call, xs, ranks):
    """For each operand, those of all the ranks. A card that takes a collective checks that they agree."""
    call = call, [(x.shape, x.dtype.name) for x in xs]
    calls, operands = zip(*link(ranks).allgather((call, xs)))
    if any(other != call for other in calls):
        raise RuntimeError(f"the ranks {list(ranks)} are in different calls: {calls}")
    return [np.stack(rows) for rows in zip(*operands)]


@launch("all_reduce", NUMBERS)
def all_reduce(*xs, ranks, kind):
    totals = [COMBINE[kind].reduce(rows, dtype=rows.dtype) for rows in exchanged(kind, xs, ranks)]
    totals = [total / len(ranks) for total in totals] if kind == "avg" else totals
    return totals if len(xs) > 1 else totals[0]
