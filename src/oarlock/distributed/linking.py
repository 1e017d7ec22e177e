"""Links the ranks' XLA cards when the whole job first meets, and lets collectives take turns on that link."""

from __future__ import annotations

import concurrent.futures
import socket
import time
import warnings
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from oarlock import settings
from oarlock.devices import Device
from oarlock.devices.xla.device import Xla
from oarlock.distributed import job
from oarlock.distributed.progress import Steps
from oarlock.runtime.tensor import state

if TYPE_CHECKING:
    from oarlock.devices.xla.link import Link
    from oarlock.distributed.communicator import Communicator

T = TypeVar("T")

_NAP = 0.0002
_WITHDRAWN = -1  # in place of a ticket

_links: dict[Device, Link] = {}  # one at most
_tickets: dict[Hashable, int] = {}  # by channel, of the collectives that await their turn
_last_ticket = 0
_is_closing = False


def link_of(device: Device) -> Link | None:
    return _links.get(device)


def link_cards(everyone: Communicator) -> None:
    """If each rank has a card of its own, and all are of one kind."""
    card = next((x for x in (state.current_device(), state.start_up_device) if isinstance(x, Xla)), None)
    seat = card and card.seat()
    if not everyone.all_say(seat is not None, "linking the cards"):
        return
    assert card is not None
    kinds, places = zip(*everyone.gathered_objects(seat, "linking the cards"))
    if len(set(kinds)) > 1 or len(set(places)) < len(places):  # NCCL refuses ranks that share a card
        return
    try:
        _links[card] = _linked(card, everyone)
    except Exception as error:
        text = f"Oarlock: collectives go through the host, since the cards could not be linked: {error}"
        warnings.warn(text, RuntimeWarning, stacklevel=1)


def _linked(card: Xla, everyone: Communicator) -> Link:
    """No rank takes a step that waits for the others until all have come through the one before."""

    def each(step: Callable[[], T]) -> T:
        own: list[T] = []
        everyone.together(lambda: own.append(step()))
        return own[0]

    def own_address() -> str:
        alone = settings.count("PADDLE_NNODES", 1) == 1
        return "127.0.0.1" if alone else socket.gethostbyname(socket.gethostname())

    link = each(lambda: card.new_link(job.rank(), job.size(), own_address()))
    job.at_end.append(lambda: _close(link))
    address = everyone.together(lambda: None if job.rank() else link.serve())[0]
    assert address is not None
    for step in lambda: link.reach(address), link.connect, link.open:
        each(step)
    each(each(link.trial))
    return link


def _close(link: Link) -> None:
    """Every rank has ended. A collective that one of them may already have launched is still run."""
    global _is_closing
    with job.polling:
        _is_closing = True
    while _tickets:
        time.sleep(_NAP)
    link.close()


def in_turn(peers: Communicator, link: Link, is_ready: Callable[[], bool], work: Callable[[], T]) -> Steps[T]:
    """Runs the work on the link, once it `is_ready` on all those ranks, which have agreed on the call.

    Ranks may begin the collectives of different queues in different orders, but a card runs one at a time.
    So each rank draws a ticket, the highest counts, and all ranks launch in the order of those.
    """
    global _last_ticket
    failure: Exception | None = None
    try:
        while not is_ready():
            yield
    except Exception as error:
        failure = error
    drawn, channel = np.full(len(peers.ranks), _WITHDRAWN), peers.channel
    try:
        if not (failure or _is_closing):
            drawn[peers.position] = _tickets[channel] = _last_ticket = _last_ticket + 1
        yield from peers.gathering(drawn)
        if drawn.min() == _WITHDRAWN:
            raise failure or RuntimeError(
                f"rank {peers.ranks[drawn.argmin()]} could not compute its operands"
            )
        _tickets[channel] = int(drawn.max())
        _last_ticket = max(_last_ticket, _tickets[channel])
        while min((ticket, other) for other, ticket in _tickets.items())[1] != channel:
            yield
        outcome = link.submit(work)
    finally:
        _tickets.pop(channel, None)
    while not concurrent.futures.wait([outcome], _NAP).done:  # a bare loop would starve the link's thread
        yield
    return outcome.result()  # type: ignore[no-any-return]
