"""The operators of object detectors, and the reading of image files."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.vision.ops._boxes import box_coder, prior_box
from oarlock.paddle.vision.ops._convolutions import ConvNormActivation, DeformConv2D, deform_conv2d
from oarlock.paddle.vision.ops._files import decode_jpeg, read_file
from oarlock.paddle.vision.ops._proposals import distribute_fpn_proposals, generate_proposals
from oarlock.paddle.vision.ops._regions import PSRoIPool, RoIAlign, RoIPool, psroi_pool, roi_align, roi_pool
from oarlock.paddle.vision.ops._suppression import matrix_nms, nms
from oarlock.paddle.vision.ops._yolo import yolo_box, yolo_loss

__all__ = [
    "ConvNormActivation", "DeformConv2D", "PSRoIPool", "RoIAlign", "RoIPool", "box_coder", "decode_jpeg",
    "deform_conv2d", "distribute_fpn_proposals", "generate_proposals", "matrix_nms", "nms", "prior_box",
    "psroi_pool", "read_file", "roi_align", "roi_pool", "yolo_box", "yolo_loss",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
