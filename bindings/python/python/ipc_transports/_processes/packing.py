"""Pickling as multiprocessing does it, so that connections, sockets and tensors can be sent."""

import copyreg
from multiprocessing.reduction import ForkingPickler

from .. import _native

pack = _native.Packer([vars(ForkingPickler)["_extra_reducers"], copyreg.dispatch_table]).pack
