"""Streams, events and graphs: what runs when.

An operation runs as soon as it may, which is mostly within the call that asks for it. Only a
callback, a wait for a value or a kernel that spins holds a stream up, and those that wait for it.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

Condition = Callable[[], bool]
Operation = Callable[[], Condition | None]  # its stream then waits for the condition
NON_BLOCKING = 1  # a stream's flag
_handles = count(0x1000, 0x10)


@dataclass(eq=False)
class Object:
    """What a program knows by a handle."""

    handle: int = field(default_factory=lambda: next(_handles), kw_only=True)


@dataclass(eq=False)
class Node(Object):
    operation: Operation
    dependencies: "list[Node]"


@dataclass(eq=False)
class Graph(Object):
    nodes: list[Node] = field(default_factory=list)
    origin: "Stream | None" = None  # while it is being captured


@dataclass(eq=False)
class Stream(Object):
    flags: int = 0
    priority: int = 0
    capture: Graph | None = None
    waiting: deque[Operation] = field(default_factory=deque)
    held_by: Condition | None = None
    issued: int = 0
    finished: int = 0

    @property
    def is_captured(self) -> bool:
        return self.capture is not None and self.capture.origin is not None

    def reached(self) -> Condition:
        """That all which it has now is finished."""
        issued = self.issued
        return lambda: self.finished >= issued


@dataclass(eq=False)
class Event(Object):
    flags: int = 0
    has_come: Condition | None = None  # once it has been recorded
    time: int = 0
    capture: Graph | None = None


class Queues:
    def __init__(self) -> None:
        self.null = Stream(handle=0)
        self._busy: dict[Stream, None] = {}

    @property
    def is_idle(self) -> bool:
        return not self._busy

    def all_reached(self, only_blocking: bool = False) -> Condition:
        chosen = [each for each in self._busy if not (only_blocking and each.flags & NON_BLOCKING)]
        conditions = [each.reached() for each in chosen]
        return lambda: all(each() for each in conditions)

    def enqueue(self, stream: Stream, operation: Operation) -> None:
        """The null stream and the blocking ones wait for what the other has already."""
        if stream.capture and stream.is_captured:
            nodes = stream.capture.nodes
            nodes.append(Node(operation, nodes[-1:]))
            return
        if self._busy and not stream.flags & NON_BLOCKING:
            earlier = self.all_reached(True) if stream is self.null else self.null.reached()
            self._append(stream, lambda: earlier)
        self._append(stream, operation)
        self.advance()

    def _append(self, stream: Stream, operation: Operation) -> None:
        stream.waiting.append(operation)
        stream.issued += 1
        self._busy[stream] = None

    def advance(self) -> None:
        while any([self._step(stream) for stream in [*self._busy]]):  # noqa: C419 (each gets a turn)
            pass

    def _step(self, stream: Stream) -> bool:
        """Returns whether it got any further."""
        if has_started := stream.held_by is None:
            stream.held_by = stream.waiting.popleft()()
        if stream.held_by and not stream.held_by():
            return has_started
        stream.held_by = None
        stream.finished += 1
        if not stream.waiting:
            del self._busy[stream]
        return True
