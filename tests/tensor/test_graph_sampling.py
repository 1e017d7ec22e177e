"""Sampling a graph's neighbourhoods."""

import numpy as np

from oarlock import paddle

# The edges into nodes 0 to 3 come from [1, 2, 3], [], [3] and [0, 1].
ROW, COLPTR = paddle.to_tensor([1, 2, 3, 3, 0, 1]), paddle.to_tensor([0, 3, 3, 4, 6])


def test_a_sample_has_distinct_neighbours_and_their_edges():
    paddle.seed(0)
    nodes, ids = paddle.to_tensor([3, 1, *[0] * 300]), paddle.arange(6)
    found, counts, edges = paddle.geometric.sample_neighbors(ROW, COLPTR, nodes, 2, ids, True)
    assert counts.tolist() == [2, 0, *[2] * 300] and found.tolist() == ROW[edges].tolist()
    assert found[:2].tolist() == [0, 1] and (found[2::2] != found[3::2]).all()
    np.testing.assert_allclose(found[2:].bincount().numpy(), [0, 200, 200, 200], atol=30)


def test_heavier_edges_are_drawn_more_often():
    paddle.seed(0)
    weights, nodes = paddle.to_tensor([1.0, 0, 3, 1, 1, 1]), paddle.zeros([400], "int64")
    found, _ = paddle.geometric.weighted_sample_neighbors(ROW, COLPTR, weights, nodes, 1)
    np.testing.assert_allclose(found.bincount().numpy(), [0, 100, 0, 300], atol=30)


def test_nodes_are_numbered_as_they_first_appear():
    found = paddle.geometric.reindex_graph(*map(paddle.to_tensor, ([7, 3], [9, 3, 5, 9], [3, 1])))
    assert [x.tolist() for x in found] == [[2, 1, 3, 2], [0, 0, 0, 1], [7, 3, 9, 5]]
    sources, targets, nodes, _ = paddle.incubate.graph_khop_sampler(
        ROW, COLPTR, paddle.to_tensor([2]), [5, 5]
    )
    assert nodes[paddle.concat([sources, targets], 1)].tolist() == [[3, 2], [0, 3], [1, 3]]
