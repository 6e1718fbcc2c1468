"""Receives the frames of camera.cpp as NumPy arrays, without a copy."""

import struct

import numpy as np

import ipc_transports as ipc

HEADER = struct.Struct("=III")

with ipc.Topic("frames").subscriber() as frames:
    for _ in range(30):
        frame = frames.recv_owned(timeout=60)
        number, width, height = HEADER.unpack_from(frame)
        pixels = np.frombuffer(frame, np.uint8, offset=HEADER.size).reshape(height, width)
        print(f"frame {number}: {width} x {height}, from {pixels.min()} to {pixels.max()}")
