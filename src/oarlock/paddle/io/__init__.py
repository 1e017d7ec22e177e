"""Datasets, samplers and the loader that makes batches of them."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.io.dataloader.batch_sampler import BatchSampler, DistributedBatchSampler
from oarlock.paddle.io.dataloader.collate import default_collate_fn
from oarlock.paddle.io.dataloader.dataset import (
    ChainDataset,
    ComposeDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from oarlock.paddle.io.dataloader.sampler import (
    RandomSampler,
    Sampler,
    SequenceSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from oarlock.paddle.io.dataloader.worker import get_worker_info
from oarlock.paddle.io.reader import DataLoader

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ComposeDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedBatchSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequenceSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate_fn",
    "get_worker_info",
    "random_split",
]

__getattr__ = attribute_reader(__name__)
