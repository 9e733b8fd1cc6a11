"""Talking to the nodes, so that one node's fault stays its own."""

import time
from collections.abc import Iterable
from logging import INFO, getLogger

from flwr.app import Error, Message
from flwr.serverapp import Grid

from fedqv._internal.plugins.blame import one_line

POLL_SECONDS = 1.0

# Under Flower's logger, whose output `flwr run --stream` shows.
logger = getLogger("flwr.fedqv")
logger.setLevel(INFO)


def connected_nodes(grid: Grid, at_least: int) -> list[int]:
    """The ids of the connected nodes, in ascending order, as soon as there are enough."""
    seen = None
    while len(nodes := sorted(grid.get_node_ids())) < at_least:
        if len(nodes) != seen:
            logger.info("Waiting for %d nodes (min_nodes); %d connected", at_least, seen := len(nodes))
        time.sleep(POLL_SECONDS)
    return nodes


def exchange(grid: Grid, messages: Iterable[Message], timeout: float) -> list[Message]:
    """Send the messages, and return the replies that come in time.

    `Grid.send_and_receive` pulls replies together, so one that cannot be unpacked loses them all. Pulled singly,
    each is also known to be from the node that was asked, whatever sender it names.
    """
    requests = list(messages)
    if not requests:
        return []
    ids = list(grid.push_messages(requests))
    if not any(ids):
        raise RuntimeError("the SuperLink accepted none of the round's messages; see its log")
    pending = {id: request for id, request in zip(ids, requests, strict=True) if id}
    deadline, replies = time.monotonic() + timeout, []
    while True:
        # Read before the sweep: a reply that is slow to pull must not use up the time of those behind it.
        late = time.monotonic() >= deadline
        for id in list(pending):
            if arrived := _pull(grid, id, pending[id]):
                replies += arrived
                del pending[id]
        if late or not pending:
            return replies
        time.sleep(min(POLL_SECONDS, max(0.0, deadline - time.monotonic())))


def _pull(grid: Grid, id: str, request: Message) -> list[Message]:
    try:
        return [_from_addressee(reply, request) for reply in grid.pull_messages([id])]
    except Exception as error:
        grid.get_node_ids()  # If the fault is the SuperLink's, this raises too, and the run ends.
        return [_failure(f"the reply cannot be unpacked: {one_line(error)}", request)]


def _from_addressee(reply: Message, request: Message) -> Message:
    if reply.metadata.src_node_id == request.metadata.dst_node_id:
        return reply
    # The SuperLink answers for a dead node under its own id.
    return _failure(reply.error.reason if reply.has_error() else "the reply names another sender", request)


def _failure(reason: str | None, request: Message) -> Message:
    return Message(Error(code=0, reason=reason), reply_to=request)
