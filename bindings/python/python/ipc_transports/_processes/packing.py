"""Pickling as multiprocessing does it, so that connections, sockets and tensors can be sent."""

import copyreg
from multiprocessing.reduction import ForkingPickler

from .. import _native

pack = _native.Packer([vars(ForkingPickler)["_extra_reducers"], copyreg.dispatch_table]).pack


def is_picklable(obj: object) -> bool:
    """Return whether obj can be pickled.

    If it can, an error from an earlier attempt came from a signal handler, and must be re-raised.
    """
    try:
        pack(obj)
    except Exception:  # noqa: BLE001
        return False
    return True
