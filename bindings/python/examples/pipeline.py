"""Loaders put images in a queue, and a pool of workers measures them.

Only the import of mp differs from a program for the standard multiprocessing.
"""

from typing import Any

import numpy

import ipc_transports.multiprocessing as mp

LOADERS, IMAGES = 2, 10


def load(images: Any, first: int) -> None:
    for shade in range(first, IMAGES, LOADERS):
        images.put(numpy.full((1080, 1920), shade, "uint8"))


def brightness(image: numpy.ndarray) -> int:
    return int(image.mean())


if __name__ == "__main__":
    images = mp.Queue(4)
    loaders = [mp.Process(target=load, args=(images, first)) for first in range(LOADERS)]
    for loader in loaders:
        loader.start()
    with mp.Pool(2) as pool:
        print(sorted(pool.imap(brightness, (images.get() for _ in range(IMAGES)))))
    for loader in loaders:
        loader.join()
