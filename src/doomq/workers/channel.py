"""Messages between a trainer and its own workers, over a private socket pair. Large arrays are not copied."""

import pickle
import socket
import struct
from typing import Any

import numpy as np

_SMALL = 1 << 16  # bytes; copying such an array into the message costs less than sending it apart


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)

    def send(self, message: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []

        def goes_inside(buffer: pickle.PickleBuffer) -> bool:
            if not (small := buffer.raw().nbytes < _SMALL):
                buffers.append(buffer)
            return small

        pickled = pickle.dumps(message, 5, buffer_callback=goes_inside)
        apart = [buffer.raw() for buffer in buffers]
        sizes = struct.pack(f"<{len(apart) + 2}Q", len(apart) + 1, len(pickled), *map(len, apart))
        self.socket.sendall(sizes + pickled)  # in one piece, so that the other end wakes once
        for part in apart:
            self.socket.sendall(part)

    def receive(self) -> Any:
        (count,) = struct.unpack("<Q", self._read(8))
        message, *buffers = (self._read(size) for size in struct.unpack(f"<{count}Q", self._read(8 * count)))
        return pickle.loads(message, buffers=buffers)

    def _read(self, size: int) -> memoryview:
        view = np.empty(size, np.uint8).data
        done = 0
        while done < size:
            received = self.socket.recv_into(view[done:], 0, socket.MSG_WAITALL)
            if not received:
                raise ConnectionResetError("the other end has gone")
            done += received
        return view
