"""Loaders with and without workers, samplers, and readers."""

import random

from kit import compare, np, paddle

io, R = paddle.io, paddle.reader
offset = 0


class Table(io.Dataset):
    def __len__(self):
        return 5

    def __getitem__(self, n):
        return np.float32([n + offset]), n, f"s{n}", {"half": n / 2}


class Stream(io.IterableDataset):
    def __iter__(self):
        worker = io.get_worker_info()
        own = range(7) if worker is None else range(worker.id, 7, worker.num_workers)
        return (np.int64([n + offset]) for n in own)


def shift(worker):
    global offset
    offset = 100 * (worker + 1)


def loaded(*arguments, passes=1, **settings):
    np.random.seed(0)
    loader = io.DataLoader(*arguments, **settings)
    return [[batch for batch in loader] for _ in range(passes)]  # noqa: C416


def drawn(sampler):
    np.random.seed(0)
    return len(sampler), [np.array(x, "int64").tolist() for _ in range(2) for x in sampler]


def read(reader):
    random.seed(0)
    return [str(list(reader())) for _ in range(2)]


def upto(n):
    return lambda: iter(range(n))


compare("""
    loaded(Table(), batch_size=2, shuffle=True, drop_last=True, return_list=False, places=paddle.CPUPlace())
    loaded(Table(), batch_size=2, num_workers=2, worker_init_fn=shift, timeout=60, use_shared_memory=False)
    loaded(Table(), batch_size=3, num_workers=1, persistent_workers=True, prefetch_factor=1, passes=2)
    loaded(Table(), batch_size=None, num_workers=2, use_buffer_reader=False)
    loaded(Table(), batch_size=None, collate_fn=lambda sample: sample[0] * 2)
    loaded(Table(), batch_sampler=io.BatchSampler(sampler=[4, 0, 2], batch_size=2),
        collate_fn=lambda samples: (np.stack([x[0] for x in samples]), len(samples)))
    loaded(Stream(), batch_size=3, drop_last=True), loaded(Stream(), batch_size=None)
    loaded(Stream(), batch_size=2, num_workers=2, worker_init_fn=shift)
    isinstance(iter(io.DataLoader(Table())), io.dataloader.dataloader_iter._DataLoaderIterBase)
    io.reader.use_pinned_memory(False), io.reader.use_pinned_memory()
    io.dataloader.collate.default_convert_fn(({"a": (1, "b")}, np.ones(2)))
    drawn(io.RandomSampler(Table())), drawn(io.RandomSampler(Table(), True, 7))
    drawn(io.RandomSampler(Table(), num_samples=3))
    drawn(io.RandomSampler(Table(), generator=iter([4, 4, 3, 2, 1, 0, 0])))
    drawn(io.WeightedRandomSampler(np.array([1.0, 2, 3, 0]), 5))
    drawn(io.WeightedRandomSampler(np.array([1.0, 2, 3, 0]), 2, False))
    sorted(drawn(io.SubsetRandomSampler([7, 3, 5]))[1])
    drawn(io.DistributedBatchSampler(Table(), 2, 2, 1, shuffle=True))
    drawn(io.DistributedBatchSampler(range(11), 2, 3, 2, drop_last=True))
    read(paddle.batch(upto(5), 2)), read(paddle.batch(upto(5), 2, drop_last=True))
    read(R.cache(upto(3))), read(R.firstn(upto(5), 2)), read(R.chain(upto(2), upto(3)))
    read(R.shuffle(upto(8), 3)), read(R.map_readers(pow, upto(4), upto(3))), read(R.buffered(upto(5), 2))
    read(R.compose(lambda: [(1, 2), [3]], upto(3), check_alignment=False))
    raises(lambda: read(R.compose(upto(2), upto(3))))
    read(R.xmap_readers(str, upto(9), 3, 2, order=True))
    sorted(R.multiprocess_reader([lambda: [(1, 2)], lambda: [(3,), (4,)]], use_pipe=False)())
""")
