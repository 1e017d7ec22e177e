"""Image classifiers, with the keys of Paddle's published weights.

`num_classes=0` leaves out the classifier, and `with_pool=False` the pooling before it.
"""

from oarlock.paddle._core.missing import attribute_reader, public_names
from oarlock.paddle.vision.models.alexnet import *
from oarlock.paddle.vision.models.densenet import *
from oarlock.paddle.vision.models.googlenet import *
from oarlock.paddle.vision.models.inceptionv3 import *
from oarlock.paddle.vision.models.lenet import *
from oarlock.paddle.vision.models.mobilenetv1 import *
from oarlock.paddle.vision.models.mobilenetv2 import *
from oarlock.paddle.vision.models.mobilenetv3 import *
from oarlock.paddle.vision.models.resnet import *
from oarlock.paddle.vision.models.shufflenetv2 import *
from oarlock.paddle.vision.models.squeezenet import *
from oarlock.paddle.vision.models.vgg import *

__all__ = public_names(globals())

__getattr__ = attribute_reader(__name__)
