"""Messages along edges, segments, and tokens that go to experts."""

import numpy as np

from .kit import case, normal, one

nodes, edges = normal(4, 2), normal(5, 1)
sources, targets = np.int64([0, 1, 2, 3, 0]), np.int64([1, 1, 3, 3, 3])
ends = {"Src_index": sources, "Dst_index": targets}


def received(rows, reduce, count=4):
    return np.stack([reduce(rows[targets == n], 0) if n in targets else rows[0] * 0 for n in range(count)])


for name, reduce in {"SUM": np.sum, "MEAN": np.mean, "MAX": np.max, "MIN": np.min}.items():
    counts = {"Dst_count": np.int32([0, 2, 0, 3])} if name == "MEAN" else {}
    case(
        "graph_send_recv",
        {"X": nodes} | ends,
        {"Out": received(nodes[sources], reduce)} | counts,
        reduce_op=name,
    )
    wanted = received(nodes[sources] * edges, reduce)
    case("graph_send_ue_recv", {"X": nodes, "Y": edges} | ends, wanted, message_op="MUL", reduce_op=name)
    case("segment_pool", {"X": edges, "SegmentIds": targets}, received(edges, reduce), pooltype=name)
case("graph_send_recv", {"X": nodes} | ends, received(nodes[sources], np.sum, 6), out_size=[6])
pairs = {"x": nodes, "y": nodes[:, :1] * 2, "src_index": sources, "dst_index": targets}
case("graph_send_uv", pairs, {"out": nodes[sources] + nodes[targets, :1] * 2})

experts = np.int64([2, 0, -1, 2, 2, 0])
case("number_count", {"numbers": experts}, np.int64([2, 0, 3]), gone=True, upper_range=3)
places = {"X": experts, "cum_count": np.int64([2, 2, 5]), "eff_num_len": one(5, "int64")}
case("assign_pos", places, np.int64([1, 5, 0, 3, 4]), gone=True)
gates = {"GateIdx": experts, "ExpertCount": np.int64([1, 4, 2])}
case("prune_gate_by_capacity", gates, {"NewGateIdx": np.int64([2, 0, -1, 2, -1, -1])}, gone=True)
