"""Keeps an interpreter that is killed while it builds an extension from blocking every later build.

`torch.utils.cpp_extension` locks a build by making a file, and others wait for as long as that exists. Here the file
also has a lock of the system's, which ends with its process.
"""

from __future__ import annotations

import fcntl
import os
import stat
from contextlib import suppress

from torch.utils.file_baton import FileBaton

# PyTorch's own file has other permissions, so these show that its maker took the system's lock.
MARK = 0o640

make_file = FileBaton.try_acquire


def try_acquire(baton: FileBaton) -> bool:
    while not make_file(baton):
        with suppress(FileNotFoundError), open(baton.lock_file_path) as held:
            if stat.S_IMODE(os.fstat(held.fileno()).st_mode) != MARK:
                return False
            fcntl.flock(held, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(held.fileno()), os.stat(baton.lock_file_path)):
                os.remove(baton.lock_file_path)
    fcntl.flock(baton.fd, fcntl.LOCK_EX)
    os.fchmod(baton.fd, MARK)
    return True


def release(baton: FileBaton) -> None:
    """The file goes first, or else another process could take it as abandoned."""
    os.remove(baton.lock_file_path)
    os.close(baton.fd)


def install() -> None:
    FileBaton.try_acquire, FileBaton.release = try_acquire, release
