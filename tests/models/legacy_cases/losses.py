"""Losses and metrics."""

import numpy as np
from scipy import special

from .kit import case, normal, one, positive

x, shares, label = normal(3, 4), special.softmax(normal(3, 4), 1), np.int64([[3], [1], [0]])
own, signs = np.take_along_axis(shares, label, 1), np.float32([[1], [0], [1]])

case("hinge_loss", {"Logits": x[:, :1], "Labels": signs}, {"Loss": (1 - x[:, :1] * (2 * signs - 1)).clip(0)})
for reduction, wanted in enumerate([x.sum(), x.mean(), x]):
    case("identity_loss", x, wanted, reduction=reduction)
case("cross_entropy", {"X": shares, "Label": label}, {"Y": -np.log(own) * signs}, ignore_index=1)
soft = -(shares[::-1] * np.log(shares)).sum(1, keepdims=True)
case("cross_entropy", {"X": shares, "Label": shares[::-1].copy()}, {"Y": soft}, soft_label=True)
case("cross_entropy2", {"X": shares, "Label": label}, {"Y": -np.log(own), "MatchX": own})

cosines = positive(3, 4)
scores = 2 * np.where(np.arange(4) == label, np.cos(np.arccos(cosines) + 0.5) - 0.1, cosines)
wanted = {"Softmax": special.softmax(scores, 1)}
wanted["Loss"] = -np.log(np.take_along_axis(wanted["Softmax"], label, 1))
case("margin_cross_entropy", {"Logits": cosines, "Label": label}, wanted, gone=True, margin3=0.1, scale=2.0)
wanted = {"RemappedLabel": np.int64([2, 0, 1, 2]), "SampledLocalClassCenter": np.int64([1, 4, 7])}
case("class_center_sample", {"Label": np.int64([7, 1, 4, 7])}, wanted, num_classes=9, num_samples=2)

weight, bias = normal(5, 4), normal(5, 1)
logits = x @ weight.T + bias.T
table, code = np.int64([[0, 2], [0, 4], [1, -1]]), np.int64([[1, 0], [0, 1], [1, 0]])
on_path = np.take_along_axis(logits, table, 1) * (table >= 0)
tree = {"X": x, "W": weight, "Bias": bias, "Label": label, "PathTable": table, "PathCode": code}
wanted = {"PreOut": np.logaddexp(0, on_path)}
wanted["Out"] = (wanted["PreOut"] - on_path * code).sum(1, keepdims=True)
case("hierarchical_sigmoid", tree, wanted, num_classes=6)

classes = np.hstack([label, [[2, 4]] * 3])
likely = special.expit(np.take_along_axis(logits, classes, 1))
told = np.where([True, False, False], likely, 2 / 5) / (likely + 2 / 5)
wanted = {"Cost": -np.log(told).sum(1, keepdims=True), "SampleLogits": likely, "SampleLabels": classes}
settings = {"num_total_classes": 5, "num_neg_samples": 2, "custom_neg_classes": [2, 4]}
case("nce", {"Input": x, "Label": label, "Weight": weight, "Bias": bias}, wanted, **settings)

# Of the four pairs of a positive and a negative, two are in order and one is tied.
batch = {"Predict": np.float32([[0.9], [0.3], [0.6], [0.3]]), "Label": np.int64([[1], [1], [0], [0]])}
hits, alarms = np.int64([0, 1, 0, 1, 0]), np.int64([0, 1, 1, 0, 0])
empty = {name: np.zeros((1, 5), "int64") for name in ("StatPos", "StatNeg")}
wanted = {"AUC": np.array(2.5 / 4), "StatPosOut": hits[None], "StatNegOut": alarms[None]}
case("auc", batch | empty, wanted, num_thresholds=4, slide_steps=0)
stale = {name: np.int64([*alarms, *alarms, 1]) for name in empty}
wanted = wanted | {"StatPosOut": np.int64([*hits, *hits, 2]), "StatNegOut": np.int64([*alarms, *alarms, 2])}
case("auc", batch | stale, wanted, num_thresholds=4, slide_steps=1)


def tagged(*tags):
    return np.int64(tags)[:, None], [[4, 2]]


for scheme, guessed, true, counts in [
    ("IOB", tagged(0, 1, 4, 3, 3, 2), tagged(0, 0, 4, 2, 2, 3), (4, 4, 1)),
    ("IOE", tagged(0, 1, 1, 4, 2, 3), tagged(0, 1, 4, 4, 2, 2), (3, 2, 2)),
    ("IOBES", tagged(0, 2, 3, 7, 8, 3), tagged(0, 1, 2, 7, 8, 3), (4, 3, 2)),
    ("plain", tagged(0, 0, 1, 2, 1, 1), tagged(0, 0, 1, 1, 1, 1), (3, 3, 2)),
]:
    names = "NumInferChunks", "NumLabelChunks", "NumCorrectChunks", "Precision", "Recall", "F1-Score"
    figures = *counts, counts[2] / counts[0], counts[2] / counts[1], 2 * counts[2] / sum(counts[:2])
    pair = {"Inference": guessed, "Label": true}
    case("chunk_eval", pair, dict(zip(names, map(one, figures))), num_chunk_types=2, chunk_scheme=scheme)

pair = {"Hyps": tagged(1, 2, 3, 4, 5, 6), "Refs": (np.int64([[2], [3], [9], [5], [7], [7], [6]]), [[3, 4]])}
case("edit_distance", pair, {"Out": np.float32([[2], [2]]), "SequenceNum": one(2)})
pair = {"Hyps": np.int64([[1, 2, 0], [4, 4, 4]]), "Refs": np.int64([[2, 1], [4, 0]])}
pair |= {"HypsLength": np.int64([0, 3]), "RefsLength": np.int64([2, 1])}
case("edit_distance", pair, {"Out": np.float32([[1], [2]])}, normalized=True)

# One object in the second of two cells, which is most like the second anchor, and a box that is filling.
objects = {"GTBox": np.float32([[[0.7, 0.3, 0.4, 0.5], [0, 0, 0, 0]]]), "GTLabel": np.int32([[0, 0]])}
objects |= {"X": np.zeros((1, 12, 2, 2), "float32"), "GTScore": np.float32([[0.5, 1]])}
head = {"anchors": [2, 2, 20, 30], "anchor_mask": [0, 1], "class_num": 1, "ignore_thresh": 0.99}
wanted = {"ObjectnessMask": np.eye(8)[5].reshape(1, 2, 2, 2) / 2, "GTMatchMask": np.int32([[1, -1]])}
case("yolov3_loss", objects, wanted, **head)
