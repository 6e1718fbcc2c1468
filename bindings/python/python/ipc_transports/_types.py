"""The types of arguments and results."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias, TypedDict

if TYPE_CHECKING:
    from typing_extensions import Buffer

    # Before Python 3.12, NumPy's stubs do not declare that an array is a buffer.
    class Array(Protocol):
        def __array__(self) -> object: ...

    Data: TypeAlias = Buffer | Array
else:
    Data = object


class HasFileno(Protocol):
    def fileno(self) -> int: ...


File: TypeAlias = int | HasFileno
Fill: TypeAlias = Callable[[memoryview], object]
Path: TypeAlias = str | os.PathLike[str]


class Credentials(NamedTuple):
    """The peer's effective user and group when it connected, and its process where that is known."""

    uid: int
    gid: int
    pid: int | None


class Options(TypedDict, total=False):
    """The keywords of every call that listens or connects. A transport ignores those it cannot use.

    wait: "adaptive" (the default) spins only when a message is likely, "spin" never sleeps, and
        "block" sleeps at once.
    spin_limit: the most seconds that "adaptive" spins for a message, on average: 100e-6 by default.
    capacity: how many bytes can wait in each direction of shm_ring: 4 MiB by default, and at most
        1 GiB. One side can set it for both; if both do, the smaller counts.
    max_message: the longest message in bytes: 64 MiB by default, and at most 1 GiB.
    connect_timeout: how many seconds connecting may take: 5 by default, or None for no limit.
    wait_for_listener: whether connecting keeps trying while nobody listens.
    at_is_abstract: whether the address @NAME is in Linux's abstract namespace, and not a file.
    group: the id of a Unix group that may connect to a path, besides its owner.
    trust_peer: whether to trust a peer of another user as one of this user: to leave its messages
        in memory that it can still write to, and to use a transport that it could crash.
    socket_buffer: the size of the kernel's socket or pipe buffers in bytes.
    certificates: the folder with the certificates of a transport that uses TLS.
    on_refusal: a function that hears why a listener or a publisher has refused a client and gone on
        waiting. It is called with a str, on a daemon thread of the process that passed it.
    """

    wait: Literal["adaptive", "spin", "block"]
    spin_limit: float
    capacity: int | None
    max_message: int
    connect_timeout: float | None
    wait_for_listener: bool
    at_is_abstract: bool
    group: int | None
    trust_peer: bool
    socket_buffer: int | None
    certificates: Path | None
    on_refusal: Callable[[str], object] | None
