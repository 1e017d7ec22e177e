"""What a vendor's driver would give: streams, events and memory. Threads and NumPy simulate them."""

import os
import queue
import threading
import time

import numpy as np

from oarlock import plugin


class Event(plugin.Event):
    def __init__(self):
        self.time = self.error = None
        self.passed = threading.Lock()
        self.passed.acquire()

    def done(self):
        return self.time is not None

    def wait(self):
        while self.time is None:  # in turns, since a waiter that is interrupted could keep the lock
            if self.passed.acquire(timeout=0.1):
                self.passed.release()

    def synchronize(self):
        self.wait()
        if self.error:
            raise self.error

    def seconds_since(self, earlier):
        return self.time - earlier.time


def work_through(commands):
    """A command's error goes to the next event."""
    error = None
    with np.errstate(all="ignore"):
        while (command := commands.get()) is not None:
            if isinstance(command, Event):
                command.error, error = error, None
                command.time = time.perf_counter()
                command.passed.release()
                continue
            try:
                command()
            except Exception as failure:
                error = error or failure


class Stream(plugin.Stream):
    """It has a thread of its own, so the host really does run ahead of it."""

    def __init__(self):
        self.start()

    def start(self):
        self.commands, self.process = queue.SimpleQueue(), os.getpid()
        threading.Thread(target=work_through, args=[self.commands], daemon=True).start()

    def call(self, function):
        if self.process != os.getpid():  # a fork leaves the threads behind
            self.start()
        self.commands.put(function)

    def record(self):
        self.call(event := Event())
        return event

    def wait(self, event):
        self.call(event.wait)

    def __del__(self):
        self.commands.put(None)


class Allocation:
    """A block of the card's memory. It is freed when Oarlock and the queued commands have let go of it."""

    def __init__(self, card, shape, dtype):
        self.card, self.error, self.bytes = card, None, 0
        self.cells = np.empty(shape, dtype)
        self.bytes = self.cells.nbytes
        card.allocated += self.bytes
        card.peak = max(card.peak, card.allocated)

    def read(self):
        """The cells, unless the command that was to fill them has failed."""
        if self.error:
            raise self.error
        return self.cells

    def __del__(self):
        self.card.allocated -= self.bytes


def enqueue(card, routine, operands, results):
    """Queues `results = routine(*operands)` on the card's current stream, and returns at once."""

    def command():
        try:
            found = routine(*[x.read() if isinstance(x, Allocation) else x for x in operands])
            for memory, elements in zip(results, found if len(results) > 1 else [found]):
                np.copyto(memory.cells, elements, casting="unsafe")
        except Exception as error:
            for memory in results:
                memory.error = error
            raise

    card.current_stream().call(command)
