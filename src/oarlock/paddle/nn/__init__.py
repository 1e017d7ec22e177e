"""Layers, and the functions and initialisers that go with them."""

from oarlock.paddle._core.missing import attribute_reader, public_names, share_names
from oarlock.paddle.nn import functional, initializer, layer
from oarlock.paddle.nn.clip import *
from oarlock.paddle.nn.decode import *
from oarlock.paddle.nn.layer._adaptive_pooling import *
from oarlock.paddle.nn.layer._attention import *
from oarlock.paddle.nn.layer._padding import *
from oarlock.paddle.nn.layer._resize import *
from oarlock.paddle.nn.layer._sequence_loss import *
from oarlock.paddle.nn.layer._spectral_norm import *
from oarlock.paddle.nn.layer._sync_norm import *
from oarlock.paddle.nn.layer.activation import *
from oarlock.paddle.nn.layer.common import *
from oarlock.paddle.nn.layer.container import *
from oarlock.paddle.nn.layer.conv import *
from oarlock.paddle.nn.layer.distance import *
from oarlock.paddle.nn.layer.layers import *
from oarlock.paddle.nn.layer.loss import *
from oarlock.paddle.nn.layer.norm import *
from oarlock.paddle.nn.layer.pooling import *
from oarlock.paddle.nn.layer.rnn import *
from oarlock.paddle.nn.layer.transformer import *
from oarlock.paddle.nn.layer.vision import *

_members = {name: globals()[name] for name in public_names(globals())}
share_names(layer.__name__, _members)
vars(layer).update(_members)

__all__ = [*_members, "functional", "initializer"]

__getattr__ = attribute_reader(__name__)
