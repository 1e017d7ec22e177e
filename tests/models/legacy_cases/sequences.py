"""The sequences of Paddle 1: three of them, of which the second is the longest."""

import itertools

import numpy as np
from scipy.special import expit, softmax

from .kit import case, normal

LENGTHS = [2, 3, 1]


def ragged(rows):
    return rows, [LENGTHS]


def parts(rows):
    return np.split(rows, np.cumsum(LENGTHS)[:-1])


def scanned(step, rows, states, way=1):
    """Each state at each row."""
    runs = [
        list(itertools.accumulate(part[::way], step, initial=first))[1:][::way]
        for part, first in zip(parts(rows), zip(*states))
    ]
    return np.concatenate(runs).swapaxes(0, 1)


x, hidden, cell = normal(6, 3), normal(3, 2), normal(3, 2)

inward, gating, proposing, bias = normal(3, 6), normal(2, 4), normal(2, 2), normal(1, 6)
weight = np.concatenate([gating.ravel(), proposing.ravel()]).reshape(2, 6)


def gru(state, row, origin=False):
    (before,), row = state, row + bias[0]
    update, reset = np.split(expit(row[..., :4] + before @ gating), 2, -1)
    candidate = np.tanh(row[..., 4:] + reset * before @ proposing)
    return [candidate + update * (before - candidate) if origin else before + update * (candidate - before)]


unit = {"Input": x[:3] @ inward, "HiddenPrev": hidden, "Weight": weight, "Bias": bias}
case("gru_unit", unit, {"Hidden": gru([hidden], unit["Input"], True)[0]}, origin_mode=True)
(wanted,) = scanned(gru, x @ inward, [hidden], -1)
given = {"Input": ragged(x @ inward), "H0": hidden, "Weight": weight, "Bias": bias}
case("gru", given, {"Hidden": wanted, "BatchHidden": wanted[[4, 1, 5, 3, 0, 2]]}, is_reverse=True)
given = {"X": ragged(x), "WeightX": inward, "WeightH": weight, "Bias": bias}
case("fusion_gru", given, {"Hidden": scanned(gru, x @ inward, [hidden * 0])[0]})

inward, weight, bias, peepholes = normal(3, 8), normal(2, 8), normal(1, 8), normal(3, 2)


def lstm(state, row):
    (g, i, f, o), before = (row + state[0] @ weight + bias).reshape(4, 2), state[1]
    after = expit(f + peepholes[1] * before) * before + expit(i + peepholes[0] * before) * np.tanh(g)
    return expit(o + peepholes[2] * after) * np.tanh(after), after


wanted = dict(zip(("Hidden", "Cell"), scanned(lstm, x @ inward, [hidden, cell])))
shared = {"H0": hidden, "C0": cell, "Bias": np.hstack([bias, peepholes.reshape(1, 6)])}
case("lstm", {"Input": ragged(x @ inward), "Weight": weight} | shared, wanted)
shared["WeightH"] = weight
case("fusion_lstm", {"X": ragged(x), "WeightX": inward} | shared, wanted)
table = {"Ids": ragged(np.arange(6)[::-1, None].copy()), "Embeddings": (x @ inward + bias)[::-1].copy()}
case("fused_embedding_fc_lstm", table | shared, wanted)

i, f, g, o = np.split(x[:3] @ inward + hidden @ weight + 2 * bias, 4, 1)
after = expit(f) * cell + expit(i) * np.tanh(g)
listed = [("inward", inward.T), ("weight", weight.T), ("first", bias[0]), ("second", bias[0])]
given = {"Input": x[None, :3], "InitH": hidden[None], "InitC": cell[None], "WeightList": listed}
case("cudnn_lstm", given, {"Out": (expit(o) * np.tanh(after))[None], "LastC": after[None]}, gone=True)

scoring, weight, states = abs(normal(5, 1)), normal(5, 8), []
for rows, h, c in zip(parts(x), hidden, cell):
    for _ in rows:
        read = softmax((rows @ scoring[:3, 0] + c @ scoring[3:, 0]).clip(0)) @ rows
        f, i, o, g = (h @ weight[:2] + read @ weight[2:] + bias).reshape(4, 2)
        c = expit(f) * c + expit(i) * np.tanh(g)
        states.append([h := expit(o) * np.tanh(c), c])
given = {"X": ragged(x), "H0": hidden, "C0": cell, "AttentionWeight": scoring}
wanted = dict(zip(("Hidden", "Cell"), np.swapaxes(states, 0, 1)))
case("attention_lstm", given | {"LSTMWeight": weight, "LSTMBias": bias}, wanted)

ahead = normal(2, 3)
following = np.vstack([np.vstack([rows[1:], rows[:1] * 0]) for rows in parts(x)])
case("row_conv", {"X": ragged(x), "Filter": ahead}, x * ahead[0] + following * ahead[1])
mixing = normal(6, 2)
given, window = {"X": ragged(x), "Filter": mixing}, {"contextLength": 2, "contextStart": 0}
case("sequence_conv", given, np.hstack([x, following]) @ mixing, **window)
earlier = np.vstack([np.vstack([ahead[:1], rows[:-1]]) for rows in parts(x)])
window |= {"contextStart": -1, "paddingTrainable": True}
case("sequence_conv", given | {"PaddingData": ahead[:1]}, np.hstack([earlier, x]) @ mixing, **window)
wide, angles = normal(6, 4), np.outer([0, 1, 0, 1, 2, 0], [1, 1e-4])
waves = np.hstack([np.sin(angles), np.cos(angles)])
case("add_position_encoding", {"X": ragged(wide)}, 2 * wide + 3 * waves, alpha=2.0, beta=3.0)
case("add_position_encoding", wide[None, 2:5], (wide + waves)[None, 2:5])
forms, other = normal(3, 2, 3), normal(6, 3)
matches = [a @ forms[:, n] @ b.T for a, b in zip(parts(x), parts(other)) for n in range(2)]
given = {"X": ragged(x), "Y": ragged(other), "W": forms}
case("match_matrix_tensor", given, np.vstack([m.reshape(-1, 1) for m in matches]), dim_t=2)

images = normal(2, 1, 2, 3)
windows = np.stack([image[0, :, n : n + 2].ravel() for image in images for n in (0, 1)])
case("im2sequence", images, windows, kernels=[2, 2])
case(
    "im2sequence",
    {"X": images, "Y": np.float32([[4, 5], [3, 4]])},
    windows[:3],
    kernels=[2, 2],
    out_stride=[2, 2],
)

beyond = np.vstack([windows[:2], [images[0, 0, 0, 2], 0, images[0, 0, 1, 2], 0], windows[2]])
case("im2sequence", {"X": images, "Y": np.float32([[2, 4], [2, 2]])}, beyond, kernels=[2, 2])

moves = normal(5, 3)


def best_path(scores, first=moves[0], last=moves[1]):
    def score(tags):
        inside = scores[range(len(tags)), tags].sum() + moves[2:][tags[:-1], tags[1:]].sum()
        return first[tags[0]] + inside + last[tags[-1]]

    return max((score(list(tags)), tags) for tags in itertools.product(range(3), repeat=len(scores)))


paths = [best_path(rows)[1] for rows in parts(x)]
case("crf_decoding", {"Emission": ragged(x), "Transition": moves}, {"ViterbiPath": np.hstack(paths)[:, None]})
batch, lengths = np.stack([np.resize(rows, (3, 3)) for rows in parts(x)]), np.int64(LENGTHS)
given = {"Emission": batch, "Transition": moves, "Length": lengths, "Label": np.ones((3, 3), "int64")}
case("crf_decoding", given, {"ViterbiPath": np.int64([[*path, 0, 0][:3] for path in paths]) == 1})
scores, paths = zip(*(best_path(rows, [0] * 3, [0] * 3) for rows in parts(x)))
wanted = {"Scores": np.array(scores), "Path": np.int64([[*path, 0, 0][:3] for path in paths])}
case(
    "viterbi_decode",
    {"Input": batch, "Transition": moves[2:], "Length": lengths},
    wanted,
    include_bos_eos_tag=False,
)

# With as many different labels as steps, there is one alignment.
spelt = np.int32([[1], [2], [2], [1], [2], [1]])
losses = [[rows.sum()] for rows in parts(-np.log(np.take_along_axis(softmax(x, 1), spelt, 1)))]
case("warpctc", {"Logits": ragged(x), "Label": ragged(spelt)}, {"Loss": np.float32(losses)})

tokens = np.int32([[4, 4, 4], [0, 4, 4]])
case("ctc_align", {"Input": ragged(tokens.reshape(6, 1))}, {"Output": np.int32([[4]] * 4)})
case("ctc_align", {"Input": ragged(tokens.reshape(6, 1) * 0)}, {"Output": np.int32([[-1]])})
wanted = {"Output": np.int32([[4, 4, 9], [4, 9, 9]]), "OutputLength": np.int32([[2], [1]])}
given = {"Input": tokens, "InputLength": np.int32([[2], [2]])}
case("ctc_align", given, wanted, merge_repeated=False, padding_value=9)

alike = np.float32([[0.9, 0.8, 0.6], [0.85, 0.1, 0.2], [0.3, 0.4, 0]]), [[2, 1]]
wanted = {"ColToRowMatchIndices": np.int32([[0, -1, 1], [-1, 0, -1]])}
case(
    "bipartite_match",
    {"DistMat": alike},
    wanted | {"ColToRowMatchDist": np.float32([[0.9, 0, 0.2], [0, 0.4, 0]])},
)
wanted = {"ColToRowMatchIndices": np.int32([[0, 0, 1], [-1, 0, -1]])}
case("bipartite_match", {"DistMat": alike}, wanted, match_type="per_prediction")
