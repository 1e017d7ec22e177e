"""Samples of a graph's neighbourhoods, and new numbers for their nodes.

The edges into node `n` come from `row[colptr[n] : colptr[n + 1]]`. Buffers only tune Paddle's GPU kernels.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.checks import ids_below
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import arange
from oarlock.paddle.tensor.random import rand
from oarlock.runtime.tensor.placement import follows_inputs

_Optional = Tensor | None


def _owners(counts: Tensor) -> Any:
    """Each position, as many times as it has a count."""
    return arange(counts._shape[0]).repeat_interleave(counts.astype("int64"))


def _drawn_edges(
    name: str, row: Tensor, colptr: Tensor, nodes: Tensor, size: int, weights: _Optional = None
) -> tuple[Tensor, Tensor]:
    """Positions in `row`, node by node, and how many each node has."""
    if any(sizes.surely_equal(x._type.size, 0) for x in (row, colptr)):
        raise ValueError(f"{name}: the graph has no edges")
    colptr = colptr.flatten().astype("int64")
    nodes = ids_below(name, "a node", nodes.flatten(), colptr._shape[0] - 1)
    starts, degrees = colptr[nodes], colptr[nodes + 1] - colptr[nodes]
    owners = _owners(degrees)
    ranks = arange(owners._shape[0]) - (degrees.cumsum() - degrees)[owners]
    edges = starts[owners] + ranks
    if size < 0:
        return edges, degrees.astype("int32")
    # The first arrivals of exponential clocks are a weighted sample without replacement.
    times = -rand(edges.shape).log() / (1 if weights is None else weights.flatten()[edges].astype("float32"))
    order = times.masked_fill(degrees[owners] <= size, 0).argsort(stable=True)
    order = order[owners[order].argsort(stable=True)]
    return edges[order].masked_select(ranks < size), degrees.clip(max=size).astype("int32")


def _sample(name: str, row: Tensor, eids: _Optional, return_eids: bool, *drawing: Any) -> tuple[Tensor, ...]:
    if return_eids and eids is None:
        raise ValueError(f"{name}: return_eids needs eids")
    edges, counts = _drawn_edges(name, row, *drawing)
    return (
        row.flatten()[edges],
        counts,
        *([eids.flatten()[edges]] if return_eids and eids is not None else []),
    )


@follows_inputs
def sample_neighbors(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, sample_size: int = -1, eids: _Optional = None,
    return_eids: bool = False, perm_buffer: _Optional = None, name: Name = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Up to `sample_size` neighbours of each node in turn, or with -1 all; their counts; and their `eids`."""
    return _sample("sample_neighbors", row, eids, return_eids, colptr, input_nodes, sample_size)


@follows_inputs
def weighted_sample_neighbors(
    row: Tensor, colptr: Tensor, edge_weight: Tensor, input_nodes: Tensor, sample_size: int = -1,
    eids: _Optional = None, return_eids: bool = False, name: Name = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """`sample_neighbors`, which draws each edge in proportion to its weight."""
    drawing = colptr, input_nodes, sample_size, edge_weight
    return _sample("weighted_sample_neighbors", row, eids, return_eids, *drawing)


def graph_sample_neighbors(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, eids: _Optional = None, perm_buffer: _Optional = None,
    sample_size: int = -1, return_eids: bool = False, flag_perm_buffer: bool = False, name: Name = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """`geometric.sample_neighbors`, with its older order of arguments."""
    if flag_perm_buffer and perm_buffer is None:
        raise ValueError("graph_sample_neighbors: flag_perm_buffer needs a perm_buffer")
    return sample_neighbors(row, colptr, input_nodes, sample_size, eids, return_eids)


def _renumbered(*parts: Tensor) -> tuple[list[Tensor], Tensor]:
    """Each part with the nodes numbered in the order of their first appearance, and those nodes."""
    nodes = concat([x.flatten() for x in parts])
    _, firsts, groups = nodes.unique(return_index=True, return_inverse=True)
    numbers = firsts.argsort().argsort()[groups].astype(nodes.dtype)
    return numbers.split([x._type.size for x in parts]), nodes[firsts.sort()]


@follows_inputs
def reindex_graph(
    x: Tensor, neighbors: Tensor, count: Tensor, value_buffer: _Optional = None,
    index_buffer: _Optional = None, name: Name = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The sources and targets of sampled edges under new numbers, which start with `x`, and the old numbers.

    `count` says how many `neighbors` each node of `x` has, for each kind of edge in turn.
    """
    if sizes.surely_equal(x._type.size, 0):
        raise ValueError("reindex_graph: x has no nodes")
    (own, sources), nodes = _renumbered(x, neighbors)
    return sources, own[_owners(count) % x._shape[0]], nodes


def reindex_heter_graph(
    x: Tensor, neighbors: Sequence[Tensor], count: Sequence[Tensor], value_buffer: _Optional = None,
    index_buffer: _Optional = None, name: Name = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """`reindex_graph`, with a tensor for each kind of edge."""
    return reindex_graph(x, concat(neighbors), concat(count))


def graph_reindex(
    x: Tensor, neighbors: Tensor, count: Tensor, value_buffer: _Optional = None,
    index_buffer: _Optional = None, flag_buffer_hashtable: bool = False, name: Name = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """`geometric.reindex_graph`."""
    if flag_buffer_hashtable and (value_buffer is None or index_buffer is None):
        raise ValueError("graph_reindex: flag_buffer_hashtable needs both buffers")
    return reindex_graph(x, neighbors, count)


@follows_inputs
def graph_khop_sampler(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, sample_sizes: Sequence[int],
    sorted_eids: _Optional = None, return_eids: bool = False, name: Name = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Samples the neighbours of the nodes, then those of the new neighbours, and so on for each size.

    Gives columns of the edges' sources and targets under new numbers, the old numbers, the new numbers of
    `input_nodes`, and perhaps the edges' ids.
    """
    if (return_eids and sorted_eids is None) or sizes.surely_equal(input_nodes._type.size, 0):
        raise ValueError("graph_khop_sampler: needs some nodes, and with return_eids also sorted_eids")
    _, seen = _renumbered(input_nodes)
    frontier, edges, targets = seen, [], []
    for size in sample_sizes:
        drawn, counts = _drawn_edges("graph_khop_sampler", row, colptr, frontier, size)
        edges.append(drawn)
        targets.append(frontier[_owners(counts)])
        _, reached = _renumbered(seen, row.flatten()[drawn])
        frontier, seen = reached[seen._shape[0] :], reached
    (own, sources, ends), nodes = _renumbered(input_nodes, row.flatten()[concat(edges)], concat(targets))
    ids = [sorted_eids.flatten()[concat(edges)]] if return_eids and sorted_eids is not None else []
    return sources.unsqueeze(1), ends.unsqueeze(1), nodes, own, *ids
