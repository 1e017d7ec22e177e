"""Small legacy models with branches, loops, quantisation and regions, and the results that NumPy gives."""

from typing import NamedTuple

import numpy as np

from ..formats import other_tools
from ..formats.other_tools import Body

rng = np.random.default_rng(0)
BOOL, INT32, INT64, FLOAT32, LIST = 0, 2, 3, 5, 13


class Case(NamedTuple):
    operations: list
    runs: list  # pairs of inputs and outputs, by name
    parameters: dict
    others: dict
    exact: bool

    def write(self, prefix):
        inputs, outputs = ({k: (x.dtype, [-1] * x.ndim) for k, x in side.items()} for side in self.runs[0])
        other_tools.legacy_model(prefix, inputs, self.operations, self.parameters, outputs, self.others)
        return prefix


CASES = {}


def case(name, operations, *runs, parameters=(), others=(), exact=False):
    CASES[name] = Case(operations, runs, dict(parameters), dict(others), exact)


def op(kind, out, attrs=None, **operands):
    return kind, operands, out if isinstance(out, dict) else {"Out": out}, attrs or {}


def constant(name, value, dtype=INT64):
    return op("fill_constant", name, {"shape": [1], "value": float(value), "dtype": dtype})


def when(condition, reads, writes, *operations):
    attrs = {"sub_block": Body(operations), "is_scalar_condition": True}
    return op("conditional_block", {"Out": writes, "Scope": "scope"}, attrs, Cond=condition, Input=reads)


def counting_to(limit, reads, writes, *operations):
    """A loop in which `i` counts from 0."""
    test = op("less_than", "going", X="i", Y=limit)
    body = Body([*operations, op("increment", "i", {"step": 1.0}, X="i"), test])
    results = {"Out": f"i going {writes}", "StepScopes": "scope"}
    attrs = {"sub_block": body, "is_test": True}
    return [constant("i", 0), test, op("while", results, attrs, Condition="going", X=f"i {limit} {reads}")]


def normal(*shape):
    return rng.standard_normal(shape, "float32")


def add_control():
    x, counts = normal(2, 3), [np.int64([n]) for n in (3, 1, 0)]
    types = {"i": ("int64", [1]), "two": ("int64", [1]), "mask": ("int32", [1])}
    types |= dict.fromkeys(["going", "few", "many"], ("bool", [1]))
    start, doubled = op("assign", "y", X="x"), op("scale", "y", {"scale": 2.0}, X="y")
    runs = [({"x": x, "n": n}, {"y": x * 2 ** int(n[0])}) for n in counts]
    case("loop", [start, *counting_to("n", "y", "y", doubled)], *runs, others=types)

    spare = [constant("spare", 0, FLOAT32), start]
    body = doubled, op("assign", "spare", X="y")
    case("unread state", [*spare, *counting_to("n", "y", "y spare", *body)], *runs, others=types)

    body = doubled, op("relu", "last", X="y")
    runs = [({"x": x, "n": n}, {"last": np.maximum(x, 0) * 2 ** int(n[0])}) for n in counts[:2]]
    case("state from the loop", [start, *counting_to("n", "y", "y last", *body)], *runs, others=types)

    grown = op("concat", "longer", {"axis": 0}, X="y x"), op("assign", "y", X="longer")
    runs = [({"x": x, "n": n}, {"y": np.tile(x, (n[0] + 1, 1))}) for n in counts]
    case("growing state", [start, *counting_to("n", "x y", "y", *grown)], *runs, others=types)

    early = [constant("two", 2), op("less_than", "few", X="i", Y="two"), when("few", "y", "y", doubled)]
    runs = [({"x": x, "n": n}, {"y": x * 2 ** min(int(n[0]), 2)}) for n in counts]
    case("branch in a loop", [start, *counting_to("n", "y", "y", *early)], *runs, others=types)

    for name, other, wanted in [
        ("two branches", op("relu", "b", X="x"), np.maximum(x, 0)),
        ("branches of two sizes", op("concat", "b", {"axis": 0}, X="x x"), np.tile(x, (2, 1))),
    ]:
        operations = [
            constant("two", 2),
            op("less_than", "few", X="n", Y="two"),
            op("logical_not", "many", X="few"),
            when("many", "x", "a", op("scale", "a", {"scale": -1.0}, X="x")),
            when("few", "x", "b", other),
            op("cast", "mask", {"in_dtype": BOOL, "out_dtype": INT32}, X="few"),
            op("select_input", "y", X="a b", Mask="mask"),
        ]
        runs = [({"x": x, "n": n}, {"y": wanted if n < 2 else -x}) for n in counts]
        case(name, operations, *runs, others=types)

    appended = doubled, op("lod_array_length", "end", X="all"), op("write_to_array", "all", X="y", I="end")
    operations = [
        start,
        *counting_to("n", "y all", "y all", *appended),
        op("tensor_array_to_tensor", {"Out": "stacked", "OutIndex": "a"}, {"use_stack": True}, X="all"),
        op("tensor_array_to_tensor", {"Out": "joined", "OutIndex": "b"}, {"axis": 1}, X="all"),
        constant("zero", 0),
        op("read_from_array", "first", X="all", I="zero"),
        op("slice", "last", {"axes": [0], "starts": [-1], "ends": [99], "decrease_axis": [0]}, Input="all"),
    ]
    runs = []
    for n in counts[:2]:
        items = [x * 2**k for k in range(1, n[0] + 1)]
        wanted = {"stacked": np.stack(items), "joined": np.hstack(items)}
        runs.append(({"x": x, "n": n}, wanted | {"first": items[0], "last": items[-1]}))
    case("list", operations, *runs, others=types | {"all": LIST})


def whole(x, scale, greatest=127, round_type=1):
    steps = (
        greatest
        * (1 / np.where(scale > 0, scale, np.float32(1e-6)))
        * (x.clip(-scale, scale) if round_type else x)
    )
    if round_type:
        return np.trunc(steps.astype(float) + np.copysign(0.5, steps)).astype("float32")
    return steps.round().clip(-greatest - 1, greatest)


def add_quantization():
    # Halves, their neighbours, numbers beyond the scale, and a row and a column of zeros.
    scale, halves = np.float32([127 / 64]), np.arange(-140, 140, dtype="float32") / 64 + 1 / 128
    x = np.stack([halves, np.nextafter(halves, 0), np.nextafter(halves, 9), normal(280), halves * 0])
    x[:, 3] = 0
    both = {"Out": "y", "OutScale": "found"}
    for restores, round_type, bits in [(0, 0, 8), (0, 1, 8), (1, 0, 8), (1, 1, 8), (1, 1, 4)]:
        family, greatest = "quantize" + "_dequantize" * restores, 2 ** (bits - 1) - 1
        attrs = {"bit_length": bits, "round_type": round_type}
        operations, wanted = [], {}
        for n, (kind, more, operands, used) in enumerate([
            (f"fake_{family}_abs_max", {}, {}, abs(x).max(keepdims=True)),
            (f"fake_channel_wise_{family}_abs_max", {"quant_axis": 0}, {}, abs(x).max(1, keepdims=True)),
            (f"fake_channel_wise_{family}_abs_max", {"quant_axis": 1}, {}, abs(x).max(0, keepdims=True)),
            (f"fake_{family}_moving_average_abs_max", {"is_test": True}, {"InScale": "s"}, scale),
            ("fake_quantize_range_abs_max", {"is_test": True}, {"InScale": "s"}, scale),
        ][: 5 - restores]):  # fmt: skip
            results = {slot: f"{name}{n}" for slot, name in both.items()}
            operations.append(op(kind, results, attrs | more, X="x", **operands))
            steps = whole(x, used, greatest, round_type)
            wanted[f"y{n}"] = steps * used / greatest if restores else steps
            wanted |= {} if operands else {f"found{n}": used.ravel()}
        name = f"{family} to {bits} bits, rounding {round_type}"
        case(name, operations, ({"x": x}, wanted), parameters={"s": scale}, exact=True)

    rows, weight = np.float32([1, 2, 0.3, 4, 5]), rng.integers(-127, 128, (5, 280), "int8")
    stored = {"s": scale, "rows": rows, "zero": np.int32([0]), "w": weight}
    for name, attrs, greatest in [
        ("by default", {}, 127),
        ("away from zero", {"round_type": 1}, 127),
        ("to 4 bits", {"bit_length": 4, "qmin": -8, "qmax": 7}, 7),
    ]:
        operations, wanted = [], {}
        for source, axis, used in ("s", -1, scale), ("rows", 0, rows[:, None]):
            given, operands = attrs | {"quant_axis": axis}, {"Scale": source, "ZeroPoint": "zero"}
            steps = wanted[f"q{source}"] = whole(x, used, greatest, attrs.get("round_type", 0))
            wanted |= {f"y{source}": steps * used / greatest, f"w{source}": weight * used / greatest}
            operations += [
                op("quantize_linear", {"Y": f"q{source}"}, given, X="x", **operands),
                op("dequantize_linear", {"Y": f"y{source}"}, given, X=f"q{source}", **operands),
                op("dequantize_linear", {"Y": f"w{source}"}, given, X="w", **operands),
            ]
        declared = {"w": ("float32", weight.shape), "rows": ("float32", [1])}  # as before it was quantised
        case(f"linear {name}", operations, ({"x": x}, wanted), parameters=stored, others=declared, exact=True)

    watching, operands = {"quant_axis": -1, "only_observer": True}, {"Scale": "s", "ZeroPoint": "zero"}
    operations = [
        op("quantize_linear", {"Y": "a"}, watching, X="x", **operands),
        op("dequantize_linear", {"Y": "b"}, watching, X="a", **operands),
        op("moving_average_abs_max_scale", both, {"is_test": True}, X="b"),
    ]
    case("observers", operations, ({"x": x}, {"y": x}), parameters=stored, exact=True)

    x, by_channel = weight.astype("float32"), "fake_channel_wise_dequantize_max_abs"
    operations = [
        op("fake_dequantize_max_abs", "a", {"max_range": 127.0}, X="x", Scale="s"),
        op("dequantize_abs_max", "b", {"max_range": 127.0}, X="w", Scale="s"),
        op(by_channel, "c", {"quant_bits": [8]}, X="x", Scales="rows"),
        op("transpose2", {"Out": "t", "XShape": "unused"}, {"axis": [1, 0]}, X="x"),
        op(by_channel, "d", {"quant_bits": [8], "quant_axis": 1}, X="t", Scales="rows"),
        op(by_channel, "e", {"quant_bits": [8, 4]}, X="t", Scales="rows s"),
    ]
    wanted = {"a": x * scale / 127, "b": x * scale / 127, "c": x * rows[:, None] / 127, "d": x.T * rows / 127}
    wanted["e"] = x.T * rows * scale / (127 * 7)
    case("frozen", operations, ({"x": x}, wanted), parameters=stored, exact=True)


def add_detection():
    attrs = {"anchor_sizes": [32.0, 48.0], "aspect_ratios": [0.5, 2.0], "variances": [0.1, 0.1, 0.2, 0.2]}
    results = {"Anchors": "anchors", "Variances": "variances"}
    centres = np.float32([[[4 * column + 1.5, 8 * row + 3.5] for column in range(3)] for row in range(2)])
    reaches = (np.float32([(64, 16), (96, 24), (32, 32), (48, 48)]) - 1) / 2
    anchors = np.concatenate([centres[:, :, None] - reaches, centres[:, :, None] + reaches], -1)
    wanted = {"anchors": anchors, "variances": np.broadcast_to(np.float32(attrs["variances"]), anchors.shape)}
    operations = [op("anchor_generator", results, attrs | {"stride": [4.0, 8.0]}, Input="x")]
    case("anchors", operations, ({"x": normal(1, 1, 2, 3)}, wanted))

    # Two levels of two anchors each, which overlap nothing. The second image was enlarged so much that the
    # smallest anchor is too small for it.
    anchors = np.float32([[0, 0, 5, 5], [10, 0, 29, 19], [0, 30, 39, 69], [50, 50, 99, 99]])
    stored = {"a0": anchors[:2].reshape(1, 1, 2, 4), "a1": anchors[2:].reshape(1, 1, 2, 4)}
    stored |= {"ones": np.ones((1, 1, 2, 4), "float32"), "deltas": np.zeros((2, 8, 1, 1), "float32")}
    scores = np.float32([[0.9, 0.1, 0.8, 0.2], [0.95, 0.7, 0.3, 0.6]])[..., None, None]
    info = np.float32([[100, 100, 1], [90, 80, 2]])
    features = np.float32([3, 5]).reshape(2, 1, 1, 1) * np.ones((25, 25), "float32")
    inputs = {"s0": scores[:, :2], "s1": scores[:, 2:], "info": info, "features": features}
    limits = {"pre_nms_topN": 9, "post_nms_topN": 9, "nms_thresh": 0.7, "min_size": 4.0, "eta": 1.0}
    pyramid = {"min_level": 2, "max_level": 3, "refer_level": 3, "refer_scale": 30}
    pooling = {"pooled_height": 1, "pooled_width": 1, "spatial_scale": 0.25, "sampling_ratio": 2}
    thinning = {"score_threshold": 4.0, "nms_top_k": -1, "keep_top_k": 9, "background_label": -1}
    operations = [
        *(
            op(
                "generate_proposals", {"RpnRois": f"r{n}", "RpnRoiProbs": f"p{n}"}, limits, Scores=f"s{n}",
                BboxDeltas="deltas", ImInfo="info", Anchors=f"a{n}", Variances="ones",
            )
            for n in (0, 1)
        ),
        op("collect_fpn_proposals", {"FpnRois": "rois"}, {"post_nms_topN": 5},
           MultiLevelRois="r0 r1", MultiLevelScores="p0 p1"),
        op("distribute_fpn_proposals", {"MultiFpnRois": "l0 l1", "RestoreIndex": "order"}, pyramid,
           FpnRois="rois"),
        *(op("roi_align", f"f{n}", pooling, X="features", ROIs=f"l{n}") for n in (0, 1)),
        op("concat", "mixed", {"axis": 0}, X="f0 f1"),
        op("gather", "sorted", X="mixed", Index="order"),
        op("lod_reset", "pooled", X="sorted", Y="rois"),
        op("reshape2", {"Out": "likely", "XShape": "unused"}, {"shape": [-1, 1]}, X="pooled"),
        op("slice", "factor", {"axes": [1], "starts": [2], "ends": [3]}, Input="info"),
        op("concat", "joined", {"axis": 1}, X="rois rois"),
        op("sequence_expand", "factors", X="factor", Y="joined"),
        op("elementwise_div", "boxes", X="rois", Y="factors"),
        op("scale", "moved", {"scale": 1.0, "bias": 5.0}, X="boxes"),
        op("reshape2", {"Out": "by_class", "XShape": "unused"}, {"shape": [-1, 1, 4]}, X="moved"),
        op("box_clip", {"Output": "clipped"}, Input="by_class", ImInfo="info"),
        op("multiclass_nms", "found", thinning | {"normalized": False}, BBoxes="clipped", Scores="likely"),
    ]  # fmt: skip
    rois = np.float32([anchors[0], anchors[2], anchors[1], [50, 50, 79, 89], anchors[2]])
    clipped = np.minimum(rois / np.float32([1, 1, 2, 2, 2])[:, None] + 5, [[99] * 4] * 2 + [[39, 44] * 2] * 3)
    wanted = {
        "rois": rois,
        "likely": np.float32([[3], [3], [5], [5], [5]]),
        "clipped": np.float32(clipped[:, None]),
    }
    wanted["found"] = np.float32(np.hstack([[[0, 5]] * 3, clipped[2:]]))
    case(
        "two stages",
        operations,
        (inputs, wanted),
        parameters=stored,
        others={"order": ("int32", [-1, 1])},
    )

    inputs = {"boxes": anchors[None], "scores": scores[:1].reshape(1, 1, 4)}
    operations = [op("multiclass_nms", "found", thinning, BBoxes="boxes", Scores="scores")]
    case("nothing found", operations, (inputs, {"found": np.float32([[-1]])}))


for add in add_control, add_quantization, add_detection:
    add()
