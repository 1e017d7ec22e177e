import hashlib
import importlib

from kit import compare, nn, paddle
from paddle.vision import models
from paddle.vision.models._utils import IntermediateLayerGetter


def state(name, **settings):
    """The number of tensors in a model, and a checksum of their keys, generated names and shapes."""
    with paddle.utils.unique_name.guard():
        tensors = getattr(models, name)(**settings).state_dict()
    rows = [(key, tensor.name, list(tensor.shape), tensor.stop_gradient) for key, tensor in tensors.items()]
    return len(rows), hashlib.sha256(repr(rows).encode()).hexdigest()[:12]


def published(families):
    """A checksum of each family's addresses and MD5 sums."""
    tables = [importlib.import_module(f"paddle.vision.models.{name}").model_urls for name in families.split()]
    return [hashlib.sha256(repr(sorted(table.items())).encode()).hexdigest()[:12] for table in tables]


def tapped(**names):
    return IntermediateLayerGetter(
        nn.Sequential(("a", nn.ReLU()), ("b", nn.Tanh()), ("c", nn.Flatten())), names
    )


compare("""
    {name: state(name) for name in sorted(models.__all__) if name.islower()}
    state("LeNet"), state("LeNet", num_classes=0), state("alexnet", num_classes=3)
    state("vgg11", batch_norm=True, num_classes=0), state("googlenet", num_classes=0, with_pool=False)
    state("mobilenet_v1", scale=0.3), state("mobilenet_v2", scale=0.35), state("mobilenet_v2", scale=1.3)
    state("mobilenet_v3_small", scale=0.75), state("mobilenet_v3_large", scale=1.25, num_classes=7)
    state("densenet121", bn_size=2)
    state("ResNet", block=models.resnet.BottleneckBlock, depth=18, width=8, groups=2)
    published("alexnet densenet googlenet inceptionv3 mobilenetv1 mobilenetv2 mobilenetv3")
    published("resnet shufflenetv2 squeezenet vgg")
    fixed(models.LeNet(3), 0.2)(x(1, 1, 28, 28))
    tapped(b="late", a="early")(x(2, 2, 2))
""")
