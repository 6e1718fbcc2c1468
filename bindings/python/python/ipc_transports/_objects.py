"""What the native module needs to pickle and unpickle."""

import _pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

# NumPy's numbers for bool, and for its integer, real and complex types.
PLAIN_TYPES = frozenset([*range(17), 23])


def new_pickler(
    reducers: Any,
) -> tuple[Callable[[object], None], Callable[[], None], list[object], list[object]]:
    """Return a pickler's dump and clear_memo, and the lists that get its bytes and its buffers."""
    chunks: list[object] = []
    buffers: list[object] = []
    file = SimpleNamespace(write=chunks.append)
    pickler = _pickle.Pickler(file, 5, buffer_callback=buffers.append)
    pickler.dispatch_table = reducers
    return pickler.dump, pickler.clear_memo, chunks, buffers


def loads_with(pickled: bytes, buffers: list[memoryview]) -> object:
    return _pickle.loads(pickled, buffers=buffers)


def reduce_array(array: Any) -> object:
    """Reduce a NumPy array so that its copy can be writable, even if the array itself is not.

    For plain numbers this also avoids pickling the dtype object, as NumPy's own reducer would.
    """
    dtype, flags = array.dtype, array.flags
    if dtype.num not in PLAIN_TYPES or not dtype.isnative or dtype.metadata or dtype.names:
        return (array if flags.writeable else array.copy("A")).__reduce_ex__(5)
    if not flags.forc:
        return reduce_array(array.copy())
    buffer = _pickle.PickleBuffer(array)
    if not flags.writeable:
        from ._native import as_if_writable

        buffer = type(buffer)(as_if_writable(buffer.raw()))
    order = () if flags.c_contiguous else (0, None, "F")
    return type(array), (array.shape, dtype.char, buffer, *order)
