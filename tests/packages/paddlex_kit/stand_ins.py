"""Exports a small network in place of each default model of OCR and PP-StructureV3: `stand_ins.py FOLDER`.

They have the real models' inputs and outputs. Those that steer a pipeline find the tints and bars of
`page.py`, so that every later stage is reached. The others have seeded weights.
"""

import sys
from pathlib import Path

import folders
import numpy as np
import paddle
import paddle.nn.functional as F
import page
from paddle import nn
from paddle.static import InputSpec

rng = np.random.default_rng(0)


def drawn(*shape, spread=1.0):
    return paddle.to_tensor(rng.normal(0, spread, shape).astype("float32"))


class Classifier(nn.Layer):
    """Scores the mean colour."""

    def __init__(self, weight, bias):
        super().__init__()
        self.weight, self.bias = paddle.to_tensor(weight, "float32"), paddle.to_tensor(bias, "float32")

    def forward(self, x):
        return F.softmax(x.mean([2, 3]) @ self.weight + self.bias)


class Unwarper(nn.Layer):
    """Moves each pixel to the nearest one of a slightly bent grid."""

    def __init__(self):
        super().__init__()
        self.weight = drawn(2, 3, 3, 3, spread=0.0005)
        line = np.linspace(-1, 1, 8, dtype="float32")
        self.grid = paddle.to_tensor(np.stack(np.meshgrid(line, line))[None] * 0.98)

    def forward(self, x):
        grid = self.grid + F.conv2d(F.adaptive_avg_pool2d(x, 8), self.weight, padding=1)
        grid = F.interpolate(grid, paddle.shape(x)[2:], mode="bilinear", align_corners=True)
        return F.grid_sample(x, grid.transpose([0, 2, 3, 1]), mode="nearest")


class TextDetector(nn.Layer):
    def forward(self, x):
        return F.sigmoid(40 * (0.5 - F.avg_pool2d(x.mean(1, keepdim=True), 3, 1, 1)))


class TextRecognizer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = drawn(len(folders.CHARACTERS) + 2, 3, 48, 32, spread=0.1)

    def forward(self, x):
        return F.softmax(F.conv2d(x, self.weight, stride=32).squeeze(2).transpose([0, 2, 1]))


class TintDetector(nn.Layer):
    """Gives the box round each tint, with the tint's class."""

    def __init__(self, classes, tints, side):
        super().__init__()
        self.classes = paddle.to_tensor(classes, "float32").reshape([1, -1])
        self.tints = paddle.to_tensor(np.array(tints, "float32").reshape(1, -1, 3, 1, 1) / 255)
        self.side = side

    def forward(self, im_shape, image, scale_factor):
        found = ((image.unsqueeze(1) - self.tints).abs().max(2) < 0.02).astype("float32")
        counting = paddle.arange(1, self.side + 1, dtype="float32")
        lines = paddle.stack([found.max(2), found.max(3)], 2)
        starts = im_shape.flip(1).unsqueeze(1) - (lines * counting.flip(0)).max(-1)
        corners = paddle.concat([starts, (lines * counting).max(-1)], -1)
        corners /= scale_factor.flip(1).tile([1, 2]).unsqueeze(1)
        scores = found.max([2, 3]) * (0.8 + 0.2 * found.mean([2, 3]))
        heads = paddle.stack([self.classes.expand_as(scores), scores], -1)
        counts = paddle.ones_like(scores, "int32").sum(1).astype("int32")
        return paddle.concat([heads, corners], -1).reshape([-1, 6]), counts


class TableReader(nn.Layer):
    """Leans strongly to two rows of two cells."""

    def __init__(self):
        super().__init__()
        tokens = ["start", *folders.TABLE_TOKENS, "end"]
        row = ["<tr>", "<td></td>", "<td></td>", "</tr>"]
        steps = [tokens.index(token) for token in [*row, *row, "end"]]
        self.prior = paddle.to_tensor(6 * np.eye(len(tokens), dtype="float32")[steps])
        self.weight, self.corners = drawn(3, *self.prior.shape, spread=0.3), drawn(3, len(steps), 8)

    def forward(self, x):
        colour = x.mean([2, 3])
        scores = paddle.einsum("nc,cst->nst", colour, self.weight) + self.prior
        return F.sigmoid(paddle.einsum("nc,cst->nst", colour, self.corners)), F.softmax(scores)


class FormulaReader(nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = drawn(len(folders.FORMULA_TOKENS) - 4, 1, 64, 8)

    def forward(self, x):
        return F.conv2d(x, self.weight, stride=8).squeeze(2).argmax(1) + 4


def images(channels=3, height=None, width=None, name="x"):
    return [InputSpec([None, channels, height, width], name=name)]


def classifier(labels, weight=None):
    """Without a weight, the first label wins."""
    bias = np.zeros(len(labels))
    if weight is None:
        weight, bias[0] = rng.normal(0, 0.3, (3, len(labels))), 4
    return Classifier(weight, bias), images(), folders.classification(labels)


def detector(labels, targets, side=256):
    classes, tints = [labels.index(label) for label, _ in targets], [tint for _, tint in targets]
    sizes, scales = (InputSpec([None, 2], name=name) for name in ("im_shape", "scale_factor"))
    inputs = [sizes, *images(3, side, side, "image"), scales]
    return TintDetector(classes, tints, side), inputs, folders.object_detection(labels, side)


def models():
    cells = detector(["cell"], [("cell", tint) for tint in page.CELL_TINTS])
    lines = TextDetector(), images(), folders.text_detection()
    text = TextRecognizer(), images(height=48), folders.text_recognition()
    table = TableReader(), images(), folders.table_structure(64)
    return {
        "PP-LCNet_x1_0_doc_ori": classifier(["0", "90", "180", "270"]),
        "PP-LCNet_x1_0_textline_ori": classifier(["0_degree", "180_degree"]),
        # The red table is wired, and the blue one is not.
        "PP-LCNet_x1_0_table_cls": classifier(["wired_table", "wireless_table"], [[9, 0], [0, 0], [0, 9]]),
        "UVDoc": (Unwarper(), images(), {}),
        "PP-OCRv6_medium_det": lines,
        "PP-OCRv5_server_det": lines,
        "PP-OCRv4_server_seal_det": (TextDetector(), images(), folders.text_detection("poly")),
        "PP-OCRv6_medium_rec": text,
        "PP-OCRv5_server_rec": text,
        "PP-DocLayout_plus-L": detector(folders.LAYOUT_LABELS, [region[:2] for region in page.REGIONS]),
        "PP-DocBlockLayout": detector(["Region"], [("Region", (255, 255, 255))]),
        "RT-DETR-L_wired_table_cell_det": cells,
        "RT-DETR-L_wireless_table_cell_det": cells,
        "SLANeXt_wired": table,
        "SLANet_plus": table,
        "PP-FormulaNet_plus-L": (FormulaReader(), images(1, 64, 64), folders.formula(64)),
    }


if __name__ == "__main__":
    for name, (network, inputs, settings) in models().items():
        folder = Path(sys.argv[1], name)
        folders.write(folder, name, settings)
        paddle.jit.save(network, str(folder / "inference"), inputs)
