"""Connections and topics for asyncio, driven by the event loop with no thread.

The methods take the same arguments and raise the same exceptions as those of the blocking classes,
but there are no try_ methods. QUIC and D-Bus are not supported. A cancelled receive loses nothing,
and a cancelled send is never delivered.

Any number of tasks may use one object: one can send while another receives, and tasks that both
send or both receive are served in order. They may belong to different event loops, one after
another or in threads. A loan from reserve() is the exception: other tasks do not queue behind it,
so commit it before another task sends.

A waiting receive spins by polling shared memory between the loop's other work, as the keywords wait
and spin_limit allow. Unlike a blocking call, it does not forecast when the next message is due.
When several tasks have messages waiting, they receive one each in turn.
"""

import asyncio
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import partial
from typing import Any, Generic, Self, TypeVar, Unpack

from . import _native
from ._types import Credentials, Data, File, Fill, Options, Path
from ._waiting import POLL_SECONDS, Direction, time_limit

__all__ = [
    "Connection",
    "Listener",
    "Publisher",
    "Subscriber",
    "Topic",
    "connect",
    "listen",
    "subscribe",
]

# A message of up to this many bytes is sent in one step.
SHORT = 16 << 10

_Native = TypeVar(
    "_Native", bound=_native.Connection | _native.Listener | _native.Publisher | _native.Subscriber
)
_Sender = TypeVar("_Sender", bound=_native.Connection | _native.Publisher)
_Receiver = TypeVar("_Receiver", bound=_native.Connection | _native.Subscriber)


class _Resource(Generic[_Native]):
    """Works with `with` and `async with`. It is open already, so awaiting it gives itself."""

    def __init__(self, native: _Native) -> None:
        self._native = native
        self._directions: list[Direction] = []

    def _direction(self, waiting_for: str, sending: bool = False) -> Direction:
        self._directions.append(Direction(self._native, waiting_for, sending))
        return self._directions[-1]

    def _wake(self) -> None:
        for direction in self._directions:
            direction.wake()

    def close(self) -> None:
        """Close without waiting. What was sent still arrives, and waiting tasks get ClosedError."""
        self._close_native()
        self._wake()

    def _close_native(self) -> None:
        self._native.close()

    @property
    def closed(self) -> bool:
        """Whether this object was closed on this side."""
        return self._native.closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if any(exception[:1]):
                self._native.__exit__(*exception)
        finally:
            self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__(*exception)

    def __await__(self) -> Generator[object, None, Self]:
        return self.__aenter__().__await__()


class _Sends(_Resource[_Sender]):
    def __init__(self, native: _Sender) -> None:
        super().__init__(native)
        self._sending = self._direction("room to send", sending=True)

    async def send(self, data: Data, timeout: float | None = None) -> None:
        """Send any buffer as one message. Leave it unchanged until this returns."""
        native, sending = self._native, self._sending
        may_try = timeout is None and sending.calls_left > 0 and not sending.queue
        if may_try and type(data) is bytes and len(data) <= SHORT and native.try_send(data):
            sending.calls_left -= 1
            return
        data = _native.in_order(data, native.max_message)
        await sending.run(
            lambda: native._send_step(data, not sending.continues),
            timeout,
            partial(native._abandon, data),
        )

    async def send_object(self, obj: object, timeout: float | None = None) -> None:
        """Pickle obj and send it as one message. Leave its arrays unchanged until this returns."""
        await self.send_parts(_native.pack(obj), timeout)

    async def send_parts(self, parts: Iterable[Data], timeout: float | None = None) -> None:
        """Send several buffers as one message. Leave them unchanged until this returns."""
        native, parts = self._native, list(parts)
        if len(parts) == 1:
            await self.send(parts[0], timeout)
        elif native._gathers(parts):
            await self._sending.run(partial(native._try_send_parts, parts), timeout)
        else:
            await self.send(_native.join(parts, native.max_message), timeout)

    async def reserve(self, size: int, timeout: float | None = None) -> _native.Loan:
        """Return a Loan of size bytes to write a message in. Send it with `await commit(loan)`."""
        return await self._sending.run(partial(self._native._try_reserve, size), timeout)

    async def commit(
        self, loan: _native.Loan, size: int | None = None, timeout: float | None = None
    ) -> None:
        """Do what loan.commit() does, without holding the loop up if it has to wait for room."""
        if (data := loan._commit_in_place(size)) is not None:
            await self.send(data, timeout)
            loan.close()

    async def send_with(self, size: int, fill: Fill, timeout: float | None = None) -> None:
        """Send what fill(view) writes into size bytes, which saves a copy on shared memory."""
        if self._native._is_in_place(size):
            await self._sending.run(partial(self._native._try_send_with, size, fill), timeout)
        else:
            await self.send(self._native._filled(size, fill), timeout)

    @property
    def messages_sent(self) -> int:
        """How many messages this object has sent."""
        return self._native.messages_sent


class _Receives(_Resource[_Receiver]):
    def __init__(self, native: _Receiver) -> None:
        super().__init__(native)
        self._receiving = self._direction("a message")

    async def recv(self, timeout: float | None = None) -> bytes:
        """Wait for the next message, and return a copy of it."""
        message: bytes = await self._receiving.take("recv", timeout)
        return message

    async def recv_owned(self, timeout: float | None = None) -> memoryview:
        """Wait for the next message, and return a read-only view that stays valid."""
        view: memoryview = await self._receiving.take("recv_owned", timeout)
        return view

    async def recv_object(self, timeout: float | None = None) -> Any:
        """Wait for the next message, and unpickle it if its sender is trusted."""
        return await self._receiving.take("recv_object", timeout)

    async def recv_into(self, buffer: Data, timeout: float | None = None) -> int:
        """Wait for the next message, copy it to the start of buffer, and return its length."""
        length: int = await self._receiving.take("recv_into", timeout, buffer)
        return length

    async def poll(self, timeout: float | None = 0.0) -> bool:
        """Wait up to timeout seconds, and return whether a message or the end has arrived."""
        try:
            return await self._receiving.run(partial(_native.fetch, self._native, "poll"), timeout)
        except TimeoutError:
            return False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        message: bytes = await self._receiving.take("next", None)
        return message


class Connection(_Sends[_native.Connection], _Receives[_native.Connection]):
    """A connection to one other process, from connect() or Listener.accept()."""

    def _close_native(self) -> None:
        self._native._close_now()

    async def send_with_fds(
        self, data: Data, fds: Iterable[File], timeout: float | None = None
    ) -> None:
        """Send data together with copies of fds, which are numbers or objects with fileno()."""
        data = _native.in_order(data, self.max_message)
        await self._sending.run(partial(self._native._try_send_with_fds, data, list(fds)), timeout)

    async def recv_with_fds(self, timeout: float | None = None) -> tuple[bytes, list[int]]:
        """Wait for the next message, and return it with descriptors that the caller must close."""
        result: tuple[bytes, list[int]] = await self._receiving.take("recv_with_fds", timeout)
        return result

    def peer_credentials(self) -> Credentials:
        """Return who the peer is, as the kernel reports it."""
        return self._native.peer_credentials()

    @property
    def max_message(self) -> int:
        """The longest message in bytes."""
        return self._native.max_message

    @property
    def transport(self) -> str:
        """The transport's name."""
        return self._native.transport


class Listener(_Resource[_native.Listener]):
    """A bound address, from listen(). `async for` gives its clients."""

    def __init__(self, native: _native.Listener) -> None:
        super().__init__(native)
        self._accepting = self._direction("a client")

    async def accept(self, timeout: float | None = None) -> Connection:
        """Wait for the next client."""
        client = await self._accepting.take("accept", timeout)
        try:
            return Connection(client)
        except BaseException:  # A signal's handler can raise here too.
            self._native._put_back(client)
            raise

    @property
    def endpoint(self) -> str:
        """The endpoint that clients connect to, with the port that was bound."""
        return self._native.endpoint

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Connection:
        return await self.accept()


class Publisher(_Sends[_native.Publisher]):
    """Binds a path, and sends each message to all of its subscribers.

    A send waits for the subscribers that want every message. The keywords are those of
    ipc_transports.Publisher.
    """

    def __init__(
        self,
        path: Path,
        *,
        max_subscribers: int | None = None,
        backlog: int | None = None,
        backlog_bytes: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(
            _native.Publisher(
                path,
                max_subscribers=max_subscribers,
                backlog=backlog,
                backlog_bytes=backlog_bytes,
                **options,
            )
        )

    async def wait_for_subscribers(self, count: int, timeout: float | None = None) -> None:
        """Wait until there are at least count subscribers."""
        async with time_limit(timeout, "subscribers"):
            while len(self.subscribers()) < count:
                await asyncio.sleep(POLL_SECONDS)

    def subscribers(self) -> list[_native.SubscriberInfo]:
        """Return the present subscribers."""
        # Any call on the publisher can change the descriptors that a waiting send must poll.
        self._wake()
        return self._native.subscribers()

    def disconnect(self, id: int) -> bool:
        """Disconnect the subscriber with this id, and return whether it was still connected."""
        self._wake()
        return self._native.disconnect(id)


class Subscriber(_Receives[_native.Subscriber]):
    """Receives a publisher's messages, from subscribe()."""

    def __init__(self, native: _native.Subscriber) -> None:
        if not isinstance(native, _native.Subscriber):
            raise TypeError("subscribing can wait, so write `await aio.subscribe(path)`")
        super().__init__(native)

    def missed(self) -> int:
        """Return how many messages this subscriber has skipped since it joined."""
        return self._native.missed()

    def was_dropped(self) -> bool:
        """After the last message, return whether the publisher disconnected this subscriber."""
        return self._native.was_dropped()


class Topic:
    """A folder in which any number of publishers and subscribers meet, as for ipc_transports.Topic."""

    def __init__(
        self,
        path: Path,
        *,
        retain: int | None = None,
        message_type: tuple[str, int, int] | None = None,
        max_subscribers: int | None = None,
        backlog: int | None = None,
        backlog_bytes: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._native = _native.Topic(
            path,
            retain=retain,
            message_type=message_type,
            max_subscribers=max_subscribers,
            backlog=backlog,
            backlog_bytes=backlog_bytes,
            **options,
        )

    def publisher(self) -> Publisher:
        """Add a publisher. It does not wait, so `await` is optional."""
        publisher = Publisher.__new__(Publisher)
        _Sends.__init__(publisher, self._native.publisher())
        return publisher

    def subscriber(self, *, latest: bool = False, recent: int | None = None) -> Subscriber:
        """Add a subscriber. `await` is optional.

        If a publisher's process is stopped, as by SIGSTOP, this blocks the event loop for 50 ms.
        """
        return Subscriber(self._native.subscriber(latest=latest, recent=recent))


def listen(endpoint: str, **options: Unpack[Options]) -> Listener:
    """Listen at an endpoint written NAME:ADDRESS. It does not wait, so `await` is optional."""
    return Listener(_native.listen(endpoint, **options))


async def connect(endpoint: str, **options: Unpack[Options]) -> Connection:
    """Connect to an endpoint written NAME:ADDRESS, and wait for the listener to accept."""
    with closing(_native.Connecting(endpoint, **options)) as handshake:
        connecting = Direction(handshake, "the listener")
        return Connection(await connecting.run(handshake.try_finish, None))


async def subscribe(
    path: Path, *, latest: bool = False, recent: int | None = None, **options: Unpack[Options]
) -> Subscriber:
    """Subscribe to the publisher at path, as ipc_transports.Subscriber does.

    If the publisher's process is stopped, as by SIGSTOP, this blocks the event loop for 50 ms.
    """
    clock, timeout = asyncio.get_running_loop().time, options.get("connect_timeout", 5)
    start = clock()
    options["connect_timeout"] = 0
    while True:
        try:
            return Subscriber(_native.Subscriber(path, latest=latest, recent=recent, **options))
        except ConnectionRefusedError:
            is_late = timeout is not None and clock() - start >= timeout
            if is_late or not options.get("wait_for_listener"):
                raise
        await asyncio.sleep(POLL_SECONDS)
