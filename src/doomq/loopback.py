"""A network with only loopback in it. `python -m doomq.loopback COMMAND...` runs a command there."""

import ctypes
import fcntl
import functools
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

PREFIX = [sys.executable, "-P", "-m", "doomq.loopback"]
_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_FLAGS, _UP = 0x8914, 1


def confine() -> None:
    """Move this process, which must have one thread, and all that it later starts. Raises OSError where it cannot."""
    if sys.platform != "linux":
        raise OSError("only Linux has network namespaces")
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.getuid(), os.getgid()
    if libc.unshare(_NEW_NETWORK):  # anyone but root needs a user namespace first
        if libc.unshare(_NEW_USER | _NEW_NETWORK):
            raise OSError(ctypes.get_errno(), "the system allows no network namespace")
        for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
            Path("/proc/self", name).write_text(text)
    with socket.socket(type=socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


@functools.cache
def is_possible() -> bool:
    return not subprocess.run([*PREFIX, "true"], capture_output=True).returncode


if __name__ == "__main__":
    confine()
    os.execvp(sys.argv[1], sys.argv[1:])
