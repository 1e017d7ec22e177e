"""The parts of `paddle.io`, under the module names that programs import them from."""

from oarlock.paddle._core.missing import attribute_reader

_NAMES = """BatchSampler ChainDataset ComposeDataset ConcatDataset Dataset DistributedBatchSampler
    IterableDataset RandomSampler Sampler SequenceSampler Subset SubsetRandomSampler TensorDataset
    WeightedRandomSampler get_worker_info random_split"""

__getattr__ = attribute_reader(__name__, **dict.fromkeys(_NAMES.split(), "io"))
